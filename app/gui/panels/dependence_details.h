// What the selection means for the dependences.
#pragma once
#include "gui/ui.h"
#include "workspace/views/dependence_view.h"

namespace fusescope::gui {

bool is_statement_lit(const Snapshot& snapshot, const DependenceView& view, deps::StatementId statement);
bool is_edge_lit(const Snapshot& snapshot, const DependenceView& view, size_t position);

/// Explains the selected edge or statement. With neither, it sums up and lists what is amiss.
void draw_dependence_details(Ui& ui, const DependenceView& view);

}  // namespace fusescope::gui
