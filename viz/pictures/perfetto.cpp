#include <nlohmann/json.hpp>

#include "base/text.h"
#include "viz/pictures/timeline_picture.h"

namespace fusescope::viz {

std::string perfetto_trace(const timeline::Timeline& timeline, const ir::Program& program,
                           const SizeValues& sizes) {
  using Json = nlohmann::json;
  Json events = Json::array();
  const auto add = [&](const char* phase, const std::string& name, int track, Json more) {
    more.update({{"ph", phase}, {"name", name}, {"pid", 1}, {"tid", track}});
    events.push_back(std::move(more));
  };
  add("M", "process_name", 0,
      {{"args", {{"name", cat(block_title(timeline, program, sizes), ", ", source_text(timeline))}}}});
  // Spans of one track may not overlap, so each stage has its own.
  std::vector<int> first_tracks;
  int tracks = 1;
  for (const timeline::Row& row : timeline.rows) {
    first_tracks.push_back(tracks);
    for (int lane = 0; lane < row.lanes; ++lane)
      add("M", "thread_name", tracks++,
          {{"args", {{"name", row.lanes > 1 ? cat(row.name, ", stage ", lane) : row.name}}}});
  }
  const auto track_of = [&](const timeline::Span& span) { return first_tracks[span.row] + span.lane; };
  for (const timeline::Span& span : timeline.spans) {
    const bool waits = span.activity == timeline::Activity::Wait;
    add("X", waits ? "wait: " + span.label : span.label, track_of(span),
        {{"ts", span.begin},
         {"dur", span.end - span.begin},
         {"args", {{"what", span.text}, {"critical", span.is_critical}}}});
    if (!waits || span.cause < 0 || timeline.spans[span.cause].row == span.row) continue;
    const timeline::Span& cause = timeline.spans[span.cause];
    const auto id = &span - timeline.spans.data();
    // Each end of an arrow belongs to the span that is around it.
    add("s", "wait", track_of(cause), {{"cat", "wait"}, {"id", id}, {"ts", (cause.begin + cause.end) / 2}});
    add("f", "wait", track_of(span),
        {{"cat", "wait"},
         {"id", id},
         {"bp", "e"},
         {"ts", std::max((span.begin + span.end) / 2, std::min(cause.end, span.end - 1e-3))}});
  }
  return Json{{"displayTimeUnit", "ns"}, {"traceEvents", std::move(events)}}.dump(
             -1, ' ', false, Json::error_handler_t::replace) +
         '\n';
}

}  // namespace fusescope::viz
