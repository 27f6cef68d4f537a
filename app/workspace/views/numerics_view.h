// What the Numerics tab shows.
#pragma once
#include <memory>
#include <optional>

#include "debug/numerics/heat_map.h"

namespace fusescope {

/// With neither a study nor a failure, it is being worked out.
struct NumericsView {
  std::shared_ptr<const Numerics> study;
  std::optional<Diagnostic> failure;
  HeatKind kind = HeatKind::Value;
  std::shared_ptr<const HeatMap> heat;        ///< Null if there is nothing to draw.
  std::shared_ptr<const ElementTrace> trace;  ///< Null until an element is chosen.
};

struct Session;
struct Command;

/// Action::Numerics to Action::Trace.
Result<void> run_numerics_command(Session& session, const Command& command);
/// Drops the numerics once the code or the data has changed.
void refresh_numerics(Session& session);
void cancel_numerics(Session& session);

}  // namespace fusescope
