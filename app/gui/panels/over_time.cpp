// Memory and Timeline, which show the same stretch of one block's time. Scroll to zoom, and drag to pan.
#include <cmath>

#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/picture_page.h"
#include "viz/pictures/memory_picture.h"
#include "viz/pictures/timeline_picture.h"

namespace fusescope::gui {
namespace {

class OverTimePanel final : public Panel {
 public:
  explicit OverTimePanel(viz::Picture kind) : kind_(kind), name_(cat(viz::picture_names[kind], "_picture")) {}

  void draw(Ui& ui) override {
    const viz::PictureFacts* const facts = facts_for(ui, kind_);
    if (facts == nullptr) return;
    const timeline::Timeline& timeline = facts->drawn_timeline();
    auto& window = ui.shell.time_window;
    const std::tuple subject(ui.snapshot.document.generation, timeline.kernel, timeline.block);
    if (std::exchange(ui.shell.timed_block, subject) != subject) window.reset();
    draw_toolbar(ui, *facts);
    page_.begin(
        ui, std::exchange(drawn_, window) != window, true, [&](viz::Point size) -> const viz::Drawing& {
          const viz::TimePictureOptions options{size, window.transform([](const auto& ends) {
                                                  return viz::TimeWindow{ends.first, ends.second};
                                                })};
          picture_ =
              kind_ == viz::Picture::Memory
                  ? viz::memory_picture(timeline, *facts->lowered, facts->sizes, facts->target, options)
                  : viz::timeline_picture(timeline, facts->lowered->program, facts->sizes, options);
          return picture_.drawing;
        });
    page_.paint(ui, name_, picture_.summary);
    const viz::TimeWindow& shown = picture_.axis.window;
    ui.probe.item(name_ + "/window", cat(fixed(shown.begin, 2), " to ", fixed(shown.end, 2),
                                         shown.length() >= timeline.duration ? ", all" : ""));
    follow_mouse(ui, timeline.duration);
    if (page_.is_clicked() && PicturePage::is_current(ui) && !picture_.overview.contains(*page_.pointer()))
      select(ui, timeline, page_.hovered());
    PicturePage::end();
  }

 private:
  void draw_toolbar(Ui& ui, const viz::PictureFacts& facts) const {
    draw_kernel_choice(ui, facts);
    if (button(ui, name_ + "/fit", "All of it",
               {.tip = "Show the whole block (Alt+0). Scroll to zoom, drag to pan."}) ||
        take(ui.shell.fit_graph))
      ui.shell.time_window = {0, facts.drawn_timeline().duration};
    same_line_if_fits(button_width("A few turns"));
    if (button(ui, name_ + "/turns", "A few turns", {.tip = "Show as much as can be read"}))
      ui.shell.time_window.reset();
    if (kind_ == viz::Picture::Timeline) {
      const bool has_gpu = ui.snapshot.gpu.state == GpuStatus::State::Present;
      const bool is_measured = facts.drawn_timeline().measured.has_value();
      same_line_if_fits(button_width("Measure"));
      if (button(ui, name_ + "/measure", "Measure",
                 {.enabled = has_gpu && ui.snapshot.analysis->problems.empty(),
                  .on = is_measured,
                  .tip = has_gpu ? "Run a copy of the kernel that reads the clock at each wait"
                                 : "Measuring needs a GPU"}))
        ui.submit(is_measured ? "picture timeline predicted" : "picture timeline measured");
    }
    draw_picture_export(ui, kind_);
  }

  void follow_mouse(Ui& ui, double duration) const {
    const ImGuiIO& io = ImGui::GetIO();
    const viz::TimeAxis& axis = picture_.axis;
    const float x = page_.canvas().from_screen(io.MousePos).x;
    viz::TimeWindow window = axis.window;
    const auto move = [&](double by) { window = {window.begin + by, window.end + by}; };
    if (ImGui::IsItemActive() &&
        picture_.overview.contains(page_.canvas().from_screen(io.MouseClickedPos[0]))) {
      move((duration * (x - axis.left) / (axis.right - axis.left)) - ((window.begin + window.end) / 2));
    } else if (ImGui::IsItemActive() && ImGui::IsMouseDragging(ImGuiMouseButton_Left)) {
      move(axis.time_at(x - (io.MouseDelta.x / ui.look.scale)) - axis.time_at(x));
      ImGui::SetMouseCursor(ImGuiMouseCursor_ResizeEW);
    } else if (page_.pointer() && io.MouseWheel != 0) {
      const double fixed_time = axis.time_at(std::clamp(x, axis.left, axis.right));
      const double factor = std::pow(0.8, io.MouseWheel);
      window = {std::lerp(fixed_time, window.begin, factor), std::lerp(fixed_time, window.end, factor)};
    }
    if (window == axis.window) return;
    window = window.within(duration);
    ui.shell.time_window = {window.begin, window.end};
  }

  /// A span is a line of CUDA, and a buffer a tensor.
  static void select(Ui& ui, const timeline::Timeline& timeline, const viz::Element* element) {
    if (element == nullptr) return ui.select({});
    const int line =
        element->item < 0
            ? 0
            : ui.snapshot.code_view(CodeKind::Cuda)->listing.line_of(timeline.spans[element->item].statement);
    if (line > 0) return ui.select({.kind = Selection::Kind::Line, .view = CodeKind::Cuda, .line = line});
    if (!element->origins.empty()) ui.select(Selection::of(element->origins.front()));
  }

  viz::Picture kind_;
  std::string name_;
  PicturePage page_;
  viz::TimePicture picture_;
  std::optional<std::pair<double, double>> drawn_;
};

}  // namespace

std::unique_ptr<Panel> make_memory_panel() { return std::make_unique<OverTimePanel>(viz::Picture::Memory); }
std::unique_ptr<Panel> make_timeline_panel() {
  return std::make_unique<OverTimePanel>(viz::Picture::Timeline);
}

}  // namespace fusescope::gui
