// Which tensors a graph shows.
#pragma once
#include <string>
#include <vector>

#include "schedule/schedule.h"

namespace fusescope::viz {

struct Focus {
  static constexpr int automatic = -1;  ///< Everything in a small fusion, a neighbourhood in a large one.
  static constexpr int everything = 0;

  TensorId centre;               ///< None for the first output.
  int radius = automatic;        ///< Otherwise, how many ops away from the centre a tensor may be.
  Table<TensorId, bool> within;  ///< If it is not empty, no other tensor is shown: those of one kernel.

  bool operator==(const Focus&) const = default;
};

struct Neighbourhood {
  Table<TensorId, bool> shown;
  Table<TensorId, int> hidden_neighbours;
  std::string caption;  ///< Empty when everything is shown.
};

Neighbourhood neighbourhood(const Schedule& schedule, const Focus& focus);

}  // namespace fusescope::viz
