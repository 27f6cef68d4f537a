#pragma once
#include "schedule/axis_maps.h"
#include "viz/focus.h"
#include "viz/graph.h"

namespace fusescope::viz {

struct DomainOptions {
  MapKind mapping = MapKind::Exact;
  bool collapse = true;  ///< Tensors whose axes are transformed alike share a card.
  Focus focus;

  bool operator==(const DomainOptions&) const = default;
};

/// Each card has a tree from root axes down to loop axes, and below it a row for each tensor that says
/// how those loops run. Mapped axes have the same tag and tone. What differs from `before`, the
/// schedule without its last step, is marked; it may be null.
Graph domain_graph(const Schedule& schedule, const DomainOptions& options = {},
                   const Schedule* before = nullptr);

}  // namespace fusescope::viz
