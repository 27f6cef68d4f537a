#pragma once
#include <optional>
#include <string>
#include <vector>

#include "workspace/snapshot.h"

namespace fusescope {

struct Explanation {
  int begin = 0;  ///< The bytes of the line that it is about.
  int end = 0;
  std::string title;
  std::vector<std::string> lines;
};

/// Where the index, predicate or loop extent at byte `column` of `line` (from 1) came from; elsewhere on
/// the line, where its statement did. Cheap enough for every frame of a hover.
std::optional<Explanation> explain(const Snapshot& snapshot, CodeKind view, int line, int column);

}  // namespace fusescope
