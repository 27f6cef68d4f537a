#include "gui/window.h"

#include <algorithm>

#include <imgui_internal.h>
#include <implot.h>

#include "base/overloaded.h"
#include "gui/actions.h"
#include "gui/panels/model_bar.h"
#include "gui/panels/panels.h"
#include "gui/widgets/data_menu.h"

namespace fusescope::gui {
namespace {

/// ImGui sizes pop-ups and scroll bars from the frame before, so one change takes this many to show.
constexpr int frames_to_rest = 3;
constexpr std::string_view layout_setting = "layout";

/// Whether the next frame would differ even with no further input.
bool imgui_is_moving() {
  const ImGuiContext& context = *ImGui::GetCurrentContext();
  const bool fading = context.DimBgRatio > 0 && context.DimBgRatio < 1;
  // A field that is given the keyboard says so only some frames later.
  const bool focusing =
      context.NavNextActivateId != 0 || context.NavActivateId != 0 || context.ActiveIdIsJustActivated;
  return fading || focusing || !context.InputEventsQueue.empty();
}

}  // namespace

Window::Window() : status_bar_(make_status_bar()) {
  ImGui::CreateContext();
  ImPlot::CreateContext();
  ImGuiIO& io = ImGui::GetIO();
  io.IniFilename = nullptr;
  io.ConfigInputTextCursorBlink = false;  // An idle window draws nothing.
  io.ConfigDebugHighlightIdConflicts = false;
  ImGui::GetCurrentContext()->ConfigNavWindowingKeyNext = 0;
  ImGui::GetCurrentContext()->ConfigNavWindowingKeyPrev = 0;
  look_.fonts = load_fonts();
  for (const auto make : {make_step_menu, make_palette, make_file_dialog, make_prompt_dialog}) {
    overlays_.push_back(make());
  }
  shell_.focus_console = true;
}

Window::~Window() {
  workspace_.reset();
  surface_.reset();
  ImPlot::DestroyContext();
  ImGui::DestroyContext();
}

Result<std::unique_ptr<Window>> Window::open(WindowOptions options) {
  std::unique_ptr<Window> window(new Window);
  if (options.headless) {
    window->surface_ = make_offscreen_surface(options.size.width > 0 ? options.size : PixelSize{1600, 900});
  } else {
    Result<std::unique_ptr<Surface>> surface = open_desktop_window(options.size);
    if (!surface) return std::unexpected(surface.error());
    window->surface_ = std::move(*surface);
  }
  window->fixed_scale_ = options.scale;
  if (options.ranking) window->model_bar_ = make_model_bar(options.ranking);
  options.workspace.wake = [surface = window->surface_.get()] { surface->wake(); };
  window->workspace_ = std::make_unique<Workspace>(std::move(options.workspace));
  window->snapshot_ = window->workspace_->snapshot();
  const auto& settings = window->snapshot_->settings->values;
  if (const auto saved = settings.find(layout_setting); saved != settings.end()) {
    window->shell_.layout = parse_layout(saved->second);
  }
  window->told_layout_ = to_string(window->shell_.layout);
  return window;
}

bool Window::frame() {
  snapshot_ = workspace_->snapshot();
  surface_->begin_frame();
  const float scale = (fixed_scale_ > 0 ? fixed_scale_ : surface_->scale()) * shell_.layout.zoom;
  if (const Theme theme = snapshot_->settings->theme; theme != look_.theme || scale != look_.scale) {
    look_ = apply_look(theme, scale, look_.fonts);
  }
  cover_names();
  type_ahead_.new_frame();
  probe_.begin_frame();
  Ui ui{*snapshot_, look_, probe_, shell_};
  for (std::string& line : take(lines_)) ui.submit(std::move(line));
  serve_desktop(ui);
  draw(ui);
  keep_workspace_informed(ui);
  ImGui::Render();

  for (auto& message : ui.outbox) {
    std::visit(Overloaded{[&](Command& asked) { workspace_->post(std::move(asked)); },
                          [&](std::string& line) { workspace_->submit(std::move(line)); }},
               message);
  }
  surface_->present();
  return !ui.outbox.empty();
}

void Window::cover_names() {
  const auto cover = [&](std::string_view text) { system_fonts_.cover(look_.fonts, text); };
  for (const ImGuiInputEvent& event : ImGui::GetCurrentContext()->InputEventsQueue) {
    if (event.Type == ImGuiInputEventType_Text) system_fonts_.cover(look_.fonts, event.Text.Char);
  }
  if (std::exchange(covered_version_, snapshot_->version) == snapshot_->version) return;
  const DocumentInfo& document = snapshot_->document;
  for (const std::string* text :
       {&document.title, &document.path, &document.description, document.loops.get()}) {
    if (text != nullptr) cover(*text);
  }
  for (const OutlineRow& row : *snapshot_->outline) cover(row.line);
  for (const HistoryRow& row : *snapshot_->history) {
    for (const std::string* text : {&row.step, &row.name, &row.note}) cover(*text);
  }
  if (!snapshot_->console->empty()) cover(snapshot_->console->back().text);
}

void Window::draw(Ui& ui) {
  ImGui::SetNextWindowPos({0, 0});
  ImGui::SetNextWindowSize(ImGui::GetIO().DisplaySize);
  ImGui::PushStyleVar(ImGuiStyleVar_WindowRounding, 0);
  ImGui::PushStyleVar(ImGuiStyleVar_WindowBorderSize, 0);
  ImGui::PushStyleVar(ImGuiStyleVar_WindowPadding, {ui.px(5), 0});
  ImGui::PushStyleVarY(ImGuiStyleVar_FramePadding, ui.px(8));
  ImGui::Begin("window", nullptr,
               ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoMove | ImGuiWindowFlags_MenuBar |
                   ImGuiWindowFlags_NoBringToFrontOnFocus | ImGuiWindowFlags_NoScrollWithMouse);
  ImGui::PopStyleVar(4);
  handle_shortcuts(ui);
  shell_.console_is_idle = shell_.is_playing = false;
  draw_menu_bar(ui);
  if (model_bar_) model_bar_->draw(ui);
  draw_what_if_banner(ui);
  panes_.draw(ui, ImGui::GetFrameHeight() + ui.px(6));
  status_bar_->draw(ui);
  for (const std::unique_ptr<Panel>& overlay : overlays_) overlay->draw(ui);
  draw_gallery(ui);
  draw_keys(ui);
  draw_question(ui);
  ImGui::End();
}

void Window::serve_desktop(Ui& ui) {
  const DocumentInfo& document = ui.snapshot.document;
  surface_->set_title(cat(document.dirty ? "• " : "", document.title, ui.snapshot.what_if ? " (broken)" : "",
                          " — fusescope"));
  if (take(surface_->requests.close)) ui.emit({Action::Quit});
  const std::vector<std::string> dropped = take(surface_->requests.dropped_files);
  for (const std::string& path : dropped) {
    if (path.ends_with(".npy")) {
      load_dropped_data(ui, path);
    } else if (&path == dropped.data()) {
      ui.submit(to_string(command(Action::Open, path)));
    }
  }
}

void Window::keep_workspace_informed(Ui& ui) {
  if (ui.preview != std::exchange(told_preview_, ui.preview)) {
    ui.emit(ui.preview.empty() ? Command{Action::Preview} : command(Action::Preview, ui.preview));
  }
  Command view = command(Action::Show, shell_.layout.tab_of(Pane::Code));
  if (view.arguments.front() == "pass" && std::ranges::contains(ui.snapshot.analysis->passes, shell_.pass)) {
    view.arguments.push_back(shell_.pass);
  }
  if (view != std::exchange(told_view_, view)) ui.emit(view);
  const bool shows_dependences = shell_.layout.tab_of(Pane::Graphs) == "deps";
  if (shows_dependences != std::exchange(told_dependences_, shows_dependences))
    ui.emit(command(Action::Deps, "live", shows_dependences ? "on" : "off"));
  if (const bool wanted = shell_.layout.tab_of(Pane::Graphs) == "access";
      wanted != (ui.snapshot.access != nullptr))
    ui.emit(command(Action::Access, wanted ? "on" : "off"));
  if (const std::string_view picture = shell_.layout.picture();
      picture != std::exchange(told_picture_, picture))
    ui.emit(command(Action::Picture, picture.empty() ? "off" : picture));
  if (const bool wanted = shell_.layout.tab_of(Pane::Tensors) == "knobs";
      wanted != std::exchange(told_knobs_, wanted))
    ui.emit(command(Action::Knobs, wanted ? "on" : "off"));
  if (ImGui::IsAnyMouseDown()) return;
  if (const std::string layout = to_string(shell_.layout); layout != std::exchange(told_layout_, layout)) {
    ui.emit(command(Action::Set, layout_setting, layout));
  }
}

bool Window::frame_when_needed(double seconds) {
  if (frames_owed_ == 0) {
    constexpr double tooltip_wait = 0.2;
    constexpr double progress_tick = 0.1;
    const bool shows_progress =
        shell_.is_playing || std::ranges::contains(snapshot_->jobs, false, &JobInfo::background);
    const bool timed = shows_progress || tooltip_due_;
    const bool woken = surface_->wait(shows_progress ? progress_tick : tooltip_due_ ? tooltip_wait : seconds);
    if (!woken && !timed) return false;
    frames_owed_ = woken || tooltip_due_ ? frames_to_rest : 1;
  }
  const uint64_t shown = snapshot_->version;
  const bool had_input = !ImGui::GetCurrentContext()->InputEventsQueue.empty();
  frame();
  // Polling for input within a frame also swallows the workspace's wake-up call, hence the versions.
  const ImGuiContext& context = *ImGui::GetCurrentContext();
  const bool changed =
      had_input || !context.InputEventsTrail.empty() || shown != workspace_->snapshot()->version;
  frames_owed_ = changed || imgui_is_moving() ? frames_to_rest : frames_owed_ - 1;
  tooltip_due_ = context.HoverItemDelayId != 0 && context.HoverItemDelayTimer < context.Style.HoverDelayShort;
  return true;
}

void Window::settle(Workspace::Wait wait) {
  for (int quiet = 0; quiet < frames_to_rest;) {
    const uint64_t shown = snapshot_->version;
    const bool answered = workspace_->wait_idle(wait)->version != shown;
    const bool asked = frame();
    // Background checks publish all the time, so only a wait for everything starts over for an answer.
    const bool restless = asked || imgui_is_moving() || (answered && wait == Workspace::Wait::Everything);
    quiet = restless ? 0 : quiet + 1;
  }
}

}  // namespace fusescope::gui
