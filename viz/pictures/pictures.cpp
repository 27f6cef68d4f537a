#include "viz/pictures/pictures.h"

#include "base/text.h"
#include "kernel/what_if.h"
#include "viz/export.h"
#include "viz/pictures/kernels_picture.h"
#include "viz/pictures/memory_picture.h"
#include "viz/pictures/tiles_picture.h"
#include "viz/pictures/timeline_picture.h"
#include "viz/writers.h"

namespace fusescope::viz {
namespace {

int kernel_to_draw(const PictureFacts& facts) {
  const PictureChoice& choice = facts.choice;
  if (facts.graph.kernels.empty()) return -1;
  if (choice.kernel >= 0) return choice.kernel;
  const int own = choice.tensor ? kernels_of_tensors(*facts.schedule, *facts.lowered)[choice.tensor] : -1;
  return own >= 0 ? own : facts.graph.slowest();
}

Result<tiles::Scene> find_scene(PictureFacts& facts) {
  if (!facts.tiles || facts.tiles->kernel != facts.kernel) {
    Result<tiles::Tiles> made = tiles::tiles_of(*facts.schedule, *facts.lowered, facts.target, facts.kernel);
    if (!made) return std::unexpected(std::move(made.error()));
    facts.tiles = std::make_shared<const tiles::Tiles>(*std::move(made));
  }
  return tiles::scene_of(facts.tiles, *facts.schedule, facts.choice.tensor, facts.choice.element);
}

Result<Drawing> drawing_of(const PictureFacts& facts) {
  const TimePictureOptions over_time{{1100, 560}};
  switch (facts.choice.picture) {
    case Picture::Kernels:
      return kernels_picture(facts.graph, {{900, 0}, facts.choice.kernel, most_kernel_detail}).drawing;
    case Picture::Tiles:
      return facts.scene.transform([&](const tiles::Scene& scene) {
        return tiles_picture(scene, *facts.schedule, {{1100, 660}}).drawing;
      });
    case Picture::Memory:
      return memory_picture(*facts.timeline, *facts.lowered, facts.sizes, facts.target, over_time).drawing;
    case Picture::Timeline: break;
  }
  return timeline_picture(facts.drawn_timeline(), facts.lowered->program, facts.sizes,
                          {{over_time.size.x, 0}})
      .drawing;
}

}  // namespace

const timeline::Timeline& PictureFacts::drawn_timeline() const {
  const bool is_measured = choice.picture == Picture::Timeline && measured &&
                           measured->kernel == timeline->kernel && measured->block == timeline->block;
  return is_measured ? *measured : *timeline;
}

timeline::TimelineOptions PictureFacts::timeline_options(int64_t block) const {
  const std::optional<KernelEstimate>& estimate = graph.kernels[kernel].estimate;
  return {kernel, block, estimate ? &*estimate : nullptr};
}

PictureFacts with_picture(PictureFacts facts) {
  const PictureChoice& choice = facts.choice;
  facts.kernel = kernel_to_draw(facts);
  if (facts.kernel < 0 || choice.picture == Picture::Kernels) return facts;
  if (choice.picture == Picture::Tiles || choice.element) facts.scene = find_scene(facts);
  if (choice.picture == Picture::Tiles) return facts;
  const int64_t block =
      choice.element && facts.scene ? facts.tiles->block_number(facts.scene->chosen.point) : 0;
  if (facts.timeline && facts.timeline->kernel == facts.kernel && facts.timeline->block == block)
    return facts;
  facts.timeline = std::make_shared<const timeline::Timeline>(timeline::predict_timeline(
      *facts.schedule, facts.lowered->program, facts.target, facts.timeline_options(block)));
  return facts;
}

Result<std::string> picture_file(const PictureFacts& facts, std::string_view path, Theme theme) {
  if (facts.kernel < 0)
    return std::unexpected(Diagnostic{.code = "no-kernels", .message = "there is no kernel to draw"});
  if (facts.choice.picture == Picture::Timeline && lower_case(path).ends_with(".json"))
    return perfetto_trace(facts.drawn_timeline(), facts.lowered->program, facts.sizes);
  const Result<ImageFormat> format = image_format_of(path);
  Result<Drawing> drawing = format ? drawing_of(facts) : std::unexpected(format.error());
  if (!drawing) {
    if (drawing.error().severity == Severity::Note) drawing.error().severity = Severity::Error;
    return std::unexpected(std::move(drawing.error()));
  }
  drawing->caption = broken_mark(facts.lowered->program);
  add_caption(*drawing);
  return export_picture(*drawing, *format, theme);
}

}  // namespace fusescope::viz
