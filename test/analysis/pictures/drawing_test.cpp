// At any size, a picture's text can be read: it lies inside the picture, and no label covers another.
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "viz/pictures/kernels_picture.h"
#include "viz/pictures/memory_picture.h"
#include "viz/pictures/pictures.h"
#include "viz/pictures/tiles_picture.h"
#include "viz/pictures/timeline_picture.h"
#include "watched.h"

namespace fusescope {
namespace {

viz::PictureFacts facts_of(const Drawn& drawn, const viz::PictureChoice& choice) {
  const SizeValues sizes = drawn.fusion().size_values();
  const TimeEstimate estimate = estimate_time(drawn.program(), sizes, default_target());
  return viz::with_picture({drawn.schedule, drawn.lowered, default_target(), sizes,
                            kernel_graph(*drawn.schedule, *drawn.lowered, &estimate), choice});
}

void expect_readable(const viz::Drawing& drawing) {
  const auto letters_of = [](const viz::Label& label) {
    return viz::Rect{label.at.x, label.at.y - (0.4F * label.size), viz::text_width(label.text, label.size),
                     0.8F * label.size};
  };
  EXPECT_FALSE(drawing.labels.empty());
  for (const viz::Label& label : drawing.labels) {
    const viz::Rect own = letters_of(label);
    ASSERT_GE(label.size, 10);
    ASSERT_TRUE(drawing.bounds.contains({own.x, own.y}) &&
                drawing.bounds.contains({own.right(), own.bottom()}))
        << label.text;
    for (const viz::Label& other : std::span(drawing.labels.data(), &label)) {
      const viz::Rect rect = letters_of(other);
      ASSERT_FALSE(own.x < rect.right() && rect.x < own.right() && own.y < rect.bottom() &&
                   rect.y < own.bottom())
          << label.text << " covers " << other.text;
    }
  }
}

TEST(Pictures, CanBeReadAtAnySize) {
  for (const char* file :
       {"samples/attention.json", "docs/tutorial/matmul.json", "samples/stencil.json",
        "samples/grid_sum.json", "samples/sgemm.json", "test/workloads/layer_norm_backward.json"}) {
    const Drawn kernels = drawn_file(file);
    const viz::PictureFacts tiled = facts_of(kernels, {viz::Picture::Tiles});
    const viz::PictureFacts timed = facts_of(kernels, {viz::Picture::Timeline});
    for (const viz::Point size : {viz::Point{340, 300}, {680, 480}, {1290, 1080}, {2540, 1330}}) {
      SCOPED_TRACE(cat(file, " at ", size.x));
      expect_readable(viz::kernels_picture(tiled.graph, {size, 0}).drawing);
      expect_readable(viz::tiles_picture(value_of(tiled.scene), *kernels.schedule, {size}).drawing);
      expect_readable(viz::timeline_picture(*timed.timeline, kernels.program(), timed.sizes, {size}).drawing);
      expect_readable(
          viz::memory_picture(*timed.timeline, *kernels.lowered, timed.sizes, timed.target, {size}).drawing);
    }
  }
}

TEST(Pictures, ATraceHasEverySpanOnANamedTrack) {
  const viz::PictureFacts facts = facts_of(drawn_file("samples/attention.json"), {viz::Picture::Timeline});
  std::set<int> tracks;
  size_t spans = 0;
  const nlohmann::json trace = nlohmann::json::parse(value_of(viz::picture_file(facts, "trace.JSON")));
  for (const nlohmann::json& event : trace["traceEvents"]) {
    if (event["name"] == "thread_name") tracks.insert(event["tid"].get<int>());
    if (event["name"] == "process_name") {
      EXPECT_THAT(event["args"]["name"].get<std::string>(), testing::HasSubstr("predicted"));
    }
    spans += event["ph"] == "X" && tracks.contains(event["tid"].get<int>()) ? 1 : 0;
  }
  EXPECT_EQ(spans, facts.timeline->spans.size());
  EXPECT_EQ(viz::picture_file(facts, "trace.dot").error().code, "unknown-image-format");
}

}  // namespace
}  // namespace fusescope
