// Every panel. Each keeps its own state, such as a search or a zoom, private to its file.
#pragma once
#include <memory>

#include "gui/ui.h"

namespace fusescope::gui {

enum class GraphKind : uint8_t { Fusion, Domains };

// The tabs.
std::unique_ptr<Panel> make_history_panel();
std::unique_ptr<Panel> make_tensors_panel();
std::unique_ptr<Panel> make_ops_panel();
std::unique_ptr<Panel> make_graph_panel(GraphKind kind);
std::unique_ptr<Panel> make_knobs_panel();
std::unique_ptr<Panel> make_kernel_graph_panel();
std::unique_ptr<Panel> make_tiles_panel();
std::unique_ptr<Panel> make_memory_panel();
std::unique_ptr<Panel> make_timeline_panel();
std::unique_ptr<Panel> make_dependences_panel();
std::unique_ptr<Panel> make_access_panel();
std::unique_ptr<Panel> make_console_panel();
std::unique_ptr<Panel> make_problems_panel();
std::unique_ptr<Panel> make_debugger_panel();
std::unique_ptr<Panel> make_numerics_panel();
std::unique_ptr<Panel> make_matrix_panel();
std::unique_ptr<Panel> make_code_panel(CodeKind kind);
/// The generated CUDA, or at a hand edit its editor.
std::unique_ptr<Panel> make_cuda_panel();
std::unique_ptr<Panel> make_result_panel();
std::unique_ptr<Panel> make_by_step_panel();
std::unique_ptr<Panel> make_kernels_panel();
std::unique_ptr<Panel> make_tune_panel();
std::unique_ptr<Panel> make_sweep_panel();
std::unique_ptr<Panel> make_roofline_panel();

/// Covers the graphs and the code while `Snapshot::comparison` is there.
std::unique_ptr<Panel> make_compare_panel();

/// Takes the place of most panes while the document is a `.loops` file.
std::unique_ptr<Panel> make_loops_editor();

// Drawn every frame; each shows itself when the shell or the snapshot asks for it.
std::unique_ptr<Panel> make_step_menu();
std::unique_ptr<Panel> make_palette();
std::unique_ptr<Panel> make_file_dialog();
std::unique_ptr<Panel> make_prompt_dialog();
void draw_question(Ui& ui);
void draw_gallery(Ui& ui);
void draw_keys(Ui& ui);

void draw_menu_bar(Ui& ui);
void draw_what_if_banner(Ui& ui);
std::unique_ptr<Panel> make_status_bar();

}  // namespace fusescope::gui
