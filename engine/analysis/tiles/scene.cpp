#include "analysis/tiles/scene.h"

#include <algorithm>

#include "base/text.h"
#include "tensor/slice.h"

namespace fusescope::tiles {

Result<Scene> scene_of(std::shared_ptr<const Tiles> tiles, const Schedule& schedule, TensorId tensor,
                       const std::optional<Element>& element) {
  const bool is_own = !tiles->accesses_of(tensor).empty();
  Scene scene{std::move(tiles)};
  scene.tensor = is_own ? tensor : main_tensor(*scene.tiles, schedule);
  scene.accesses = scene.tiles->accesses_of(scene.tensor);
  const bool is_asked = is_own && element;
  const std::optional<Holder> holder = is_asked ? holder_of(*scene.tiles, scene.accesses, *element)
                                                : first_holder(*scene.tiles, scene.accesses);
  if (!holder) {
    return std::unexpected(Diagnostic{Severity::Note, "no-holder",
                                      cat("no thread of kernel ", scene.tiles->kernel + 1, " has ",
                                          is_asked ? element_text(schedule, tensor, *element)
                                                   : "any of " + schedule.tensors[scene.tensor].name)});
  }
  scene.chosen = *holder;
  scene.plane = plane_of(*scene.tiles, *holder->access);
  scene.grid = tile_grid(*scene.tiles, scene.accesses, scene.plane, *holder);
  return scene;
}

Result<std::pair<TensorId, std::optional<Element>>> parse_element(const Schedule& schedule,
                                                                  std::string_view text) {
  const TensorId called = schedule.find(text);
  Subscripted written = called ? Subscripted{text} : split_subscripts(text);
  const TensorId tensor = schedule.find(written.name);
  if (!tensor) {
    std::vector<std::string> names;
    for (const ScheduledTensor& other : schedule.tensors) names.push_back(other.name);
    return std::unexpected(Diagnostic{
        .code = "unknown-tensor",
        .message = cat("there is no tensor `", written.name, "`", did_you_mean(written.name, names))});
  }
  if (written.entries.empty()) return std::pair(tensor, std::optional<Element>());
  const SizeValues sizes = schedule.fusion->size_values();
  Element shape;
  // An extent that follows the launch is known only to the kernel, which then says if it has the element.
  for (const Expr& extent : schedule.tensors[tensor].shape) {
    const bool is_known =
        !mentions(extent, [](const Symbol& symbol) { return symbol.kind != SymbolKind::Size; });
    shape.push_back(is_known ? evaluate(extent, sizes) : int64_t{1} << 31);
  }
  while (written.entries.size() < shape.size()) written.entries.insert(written.entries.begin(), "0");
  const Result<Slice> slice = read_slice(written, shape);
  if (!slice) return std::unexpected(slice.error());
  if (!std::ranges::all_of(*slice, &AxisSlice::is_index))
    return std::unexpected(
        Diagnostic{.code = "not-an-element", .message = cat("`", text, "` is not one element")});
  Element element;
  for (const AxisSlice& axis : *slice) element.push_back(axis.begin);
  return std::pair(tensor, std::optional(element));
}

std::string element_text(const Schedule& schedule, TensorId tensor, const Element& element) {
  return cat(schedule.tensors[tensor].name, element.empty() ? "" : cat('[', join(element, ", "), ']'));
}

}  // namespace fusescope::tiles
