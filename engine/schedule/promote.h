// Builds the domain in which a stage runs from its own and from that of a reader it is inlined in.
#pragma once
#include "base/diagnostic.h"
#include "schedule/match.h"
#include "schedule/nest.h"

namespace fusescope {

/// The stage's own domain, without its axes of size 1, with its first `depth` loops taken as shared.
RunDomain plain_domain(const Schedule& schedule, StageId stage, int depth);

/// The places of an axis that one iteration of the shared loops reads.
struct Extent {
  Expr origin;
  Expr size;
};

struct Promotion {
  StageId stage;
  const RunDomain* reader = nullptr;
  const AxisMatch* match = nullptr;  ///< From the reader's own domain to the stage's.
  int depth = 0;
  /// For each axis of the result, the root of `reader` that always has the same index, if any.
  std::vector<AxisId> same_root;
  /// What the readers need of one axis of the result; nothing if that is no simple range.
  std::function<std::optional<Extent>(size_t axis)> needed;
};

/// The stage's own axis that an axis of the reader's running domain stands for.
AxisId counterpart(const RunDomain& reader, const AxisMatch& match, AxisId axis);
/// Whether the stage has none of the roots behind that axis.
bool is_lacking(const RunDomain& reader, const AxisMatch& match, AxisId axis);

/// The first `depth` loops of the reader must be the stage's first ones, or be lacking in it. Fails with
/// the stage's axis for which no tile can be found.
std::expected<RunDomain, AxisId> promote(const Schedule& schedule, const Promotion& promotion);

}  // namespace fusescope
