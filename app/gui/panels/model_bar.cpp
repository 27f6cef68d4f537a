#include "gui/panels/model_bar.h"

#include <algorithm>
#include <ranges>

#include "base/files.h"
#include "gui/widgets/controls.h"

namespace fusescope::gui {
namespace {

std::string figures_of(const RankedKernel& kernel) {
  return cat(fixed(kernel.gain_us(), 0), " µs to win: ", count_of(kernel.calls, "call"), " of ",
             fixed(kernel.time_us, 1), kernel.is_measured ? " µs" : " µs (estimated)", ", floor ",
             fixed(kernel.floor_us, 1));
}

/// The text at `FILE:LINE`, if that is Python on this machine.
std::string python_at(const std::string& source) {
  const size_t colon = source.rfind(':');
  const std::string path = source.substr(0, colon);
  if (!path.ends_with(".py") || !file_exists(path)) return {};
  const std::string text = plain_text(read_file(path).value_or(""));
  const std::vector<std::string_view> lines = lines_of(text);
  const int64_t number = parse_integer(source.substr(colon + 1)).value_or(0);
  if (number < 1 || number > std::ssize(lines)) return {};
  const std::string_view line = lines[number - 1];
  return std::string(line.substr(std::min(line.find_first_not_of(" \t"), line.size())));
}

class ModelBar final : public Panel {
 public:
  explicit ModelBar(std::shared_ptr<const KernelRanking> ranking) : ranking_(std::move(ranking)) {}

  void draw(Ui& ui) override {
    select_result_once_open(ui);
    ImGui::PushStyleColor(ImGuiCol_ChildBg, ui.look.pane);
    ImGui::PushStyleVar(ImGuiStyleVar_WindowPadding, {ui.px(10), ui.px(5)});
    ImGui::BeginChild("model", {0, 0}, ImGuiChildFlags_AlwaysUseWindowPadding | ImGuiChildFlags_AutoResizeY);
    ImGui::PopStyleVar();
    ImGui::PopStyleColor();
    draw_choice(ui);
    draw_origin(ui);
    ImGui::EndChild();
  }

 private:
  [[nodiscard]] const RankedKernel& chosen() const { return ranking_->kernels[chosen_]; }

  void choose(Ui& ui, size_t place) {
    chosen_ = place;
    awaits_file_ = true;
    if (ui.snapshot.document.path != chosen().path)
      ui.submit(to_string(command(Action::Open, chosen().path)));
  }

  void select_result_once_open(Ui& ui) {
    if (!awaits_file_ || ui.snapshot.document.path != chosen().path) return;
    awaits_file_ = false;
    if (const TensorId result = ui.snapshot.fusion->find(chosen().result))
      ui.emit(select_command(ui.snapshot, {.kind = Selection::Kind::Tensor, .tensor = result}));
  }

  void draw_choice(Ui& ui) {
    const std::vector<RankedKernel>& kernels = ranking_->kernels;
    if (button(ui, "model/previous", "‹", {.enabled = chosen_ > 0, .tip = "The kernel with more to win"}))
      choose(ui, chosen_ - 1);
    ImGui::SameLine(0, ui.px(2));
    if (button(ui, "model/next", "›", {.enabled = chosen_ + 1 < kernels.size(), .tip = "The next kernel"}))
      choose(ui, chosen_ + 1);
    ImGui::SameLine(0, ui.px(2));
    const bool is_open = ui.snapshot.document.path == chosen().path;
    const std::string label =
        is_open ? cat(chosen_ + 1, " of ", kernels.size(), ": ", chosen().name) : "The model's kernels";
    if (begin_dropdown(ui, "model/kernels", label,
                       "Ranked by the time that could be won, when the window opened")) {
      for (size_t k = 0; k < kernels.size(); ++k) {
        if (menu_item(ui, cat("model/kernel/", k + 1), cat(k + 1, ". ", kernels[k].name),
                      figures_of(kernels[k]), {.selected = is_open && k == chosen_}))
          choose(ui, k);
      }
      ImGui::EndPopup();
    }
    if (!is_open) return;
    same_line_if_fits(text_extent(figures_of(chosen())).x);
    ImGui::AlignTextToFramePadding();
    paragraph(ui, figures_of(chosen()), ui.look.quiet, "model/figures");
  }

  /// Of the selected tensor, or else of the last that lights up.
  [[nodiscard]] const ModelOrigin* selected_origin(const Snapshot& snapshot) const {
    const auto origins = ranking_->origins.find(snapshot.document.path);
    if (origins == ranking_->origins.end()) return nullptr;
    std::vector<TensorId> tensors = snapshot.highlight->tensors;
    if (snapshot.selection.tensor) tensors.push_back(snapshot.selection.tensor);
    for (const TensorId tensor : tensors | std::views::reverse) {
      // A schedule's own tensors, such as caches, come after the fusion's.
      if (std::cmp_greater_equal(tensor.value, snapshot.fusion->tensors.size())) continue;
      const auto found = origins->second.find(snapshot.fusion->tensors[tensor].name);
      if (found != origins->second.end()) return &found->second;
    }
    return nullptr;
  }

  void draw_origin(Ui& ui) {
    const ModelOrigin* const origin = selected_origin(ui.snapshot);
    if (origin == nullptr)
      return paragraph(ui, "Select an op's result to see its line of Python.", ui.look.quiet, "model/origin");
    if (origin->source != std::exchange(read_source_, origin->source)) python_ = python_at(origin->source);
    if (!python_.empty()) {
      {
        const UseFace face(ui.look, Face::Code);
        paragraph(ui, python_, ui.look.text, "model/python");
      }
      same_line_if_fits(text_extent(origin->text()).x);
    }
    paragraph(ui, origin->text(), ui.look.quiet, "model/origin");
  }

  std::shared_ptr<const KernelRanking> ranking_;
  size_t chosen_ = 0;
  bool awaits_file_ = true;
  std::string read_source_;
  std::string python_;  ///< The text there.
};

}  // namespace

std::unique_ptr<Panel> make_model_bar(std::shared_ptr<const KernelRanking> ranking) {
  return std::make_unique<ModelBar>(std::move(ranking));
}

}  // namespace fusescope::gui
