#include "gui/widgets/data_menu.h"

#include <algorithm>
#include <filesystem>

#include "gui/widgets/controls.h"
#include "workspace/document/given_inputs.h"

namespace fusescope::gui {
namespace {

std::vector<std::string> tensor_input_names(const Fusion& fusion) {
  std::vector<std::string> names;
  for (const TensorId input : fusion.inputs) {
    if (!fusion.tensors[input].is_scalar()) names.push_back(fusion.tensors[input].name);
  }
  return names;
}

}  // namespace

void draw_data_items(Ui& ui) {
  const std::vector<std::string> names = tensor_input_names(*ui.snapshot.fusion);
  if (names.empty()) text("The fusion has no tensor input", ui.look.quiet);
  for (const std::string& name : names) {
    if (menu_item(ui, cat("data/load/", name), cat("Read ", name, " from a .npy file…")))
      ui.shell.file = {cat("Data for ", name), "", command(Action::Load, name)};
    const GivenInputs* const given = ui.snapshot.inputs.get();
    if (given == nullptr || !given->files.contains(name)) continue;
    const std::string file = std::filesystem::path(given->files.at(name).path).filename();
    if (menu_item(ui, cat("data/unload/", name), cat("Generate ", name, " instead of using ", file)))
      ui.submit(to_string(command(Action::Unload, name)));
  }
}

void load_dropped_data(Ui& ui, const std::string& path) {
  const std::vector<std::string> names = tensor_input_names(*ui.snapshot.fusion);
  const std::string stem = std::filesystem::path(path).stem();
  if (names.size() == 1 || std::ranges::contains(names, stem))
    return ui.submit(to_string(command(Action::Load, names.size() == 1 ? names.front() : stem, path)));
  ui.draft(to_string(command(Action::Load, "INPUT", path)));
}

}  // namespace fusescope::gui
