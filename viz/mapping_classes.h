// The classes of axes that a kind of mapping ties together, across the whole fusion.
#pragma once
#include <string>
#include <vector>

#include "schedule/axis_maps.h"

namespace fusescope::viz {

class MappingClasses {
 public:
  MappingClasses(const Schedule& schedule, MapKind kind);

  /// -1 for an axis that is mapped to none. Older axes have lower classes, so a step that only adds
  /// axes renumbers none. `tensor` names its stage.
  [[nodiscard]] int of(TensorId tensor, AxisId axis) const;
  [[nodiscard]] const std::vector<std::pair<TensorId, AxisId>>& members(int number) const {
    return members_[number];
  }
  [[nodiscard]] const std::vector<AxisLink>& links() const { return links_; }

 private:
  std::vector<AxisLink> links_;
  Table<TensorId, Table<AxisId, int>> classes_;
  std::vector<std::vector<std::pair<TensorId, AxisId>>> members_;
};

/// `a` to `z`, then `aa`.
std::string class_tag(int number);

}  // namespace fusescope::viz
