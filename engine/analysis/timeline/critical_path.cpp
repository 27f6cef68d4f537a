#include <algorithm>
#include <functional>
#include <map>

#include "analysis/timeline/timeline.h"
#include "base/text.h"

namespace fusescope::timeline {
namespace {

/// Gives each moment from `since` to `until` to the span that held up `last` then.
void follow_causes(Timeline& timeline, int last, double since, double until,
                   const std::function<void(Span&, double)>& charge) {
  while (last >= 0 && until > since) {
    Span& span = timeline.spans[last];
    const double from = std::clamp(span.cause < 0 ? 0 : timeline.spans[span.cause].end, since, until);
    charge(span, until - from);
    until = from;
    last = span.cause;
  }
}

std::vector<Share> longest_first(const std::map<std::string, double>& times) {
  std::vector<Share> shares;
  for (const auto& [what, time] : times) {
    if (time > 0) shares.push_back({what, time});
  }
  std::ranges::stable_sort(shares, std::greater(), &Share::time);
  return shares;
}

void explain_idle_tensor_cores(Timeline& timeline, int last_of_all) {
  std::map<std::string, double> times;
  std::map<std::string, double> arithmetic;
  const auto charge = [&](const Span& span, double time) {
    switch (span.activity) {
      case Activity::Arithmetic: arithmetic[span.label] += time; break;
      case Activity::Load: times[cat("loads of ", span.label)] += time; break;
      case Activity::Store: times[cat("stores of ", span.label)] += time; break;
      case Activity::Issue: times["their instructions"] += time; break;
      case Activity::Wait:
      case Activity::Matmul: times["barriers"] += time; break;
    }
  };
  double idle_since = 0;
  for (const Span& span : timeline.spans) {
    if (span.activity != Activity::Matmul) continue;
    follow_causes(timeline, span.cause, idle_since, span.begin, charge);
    idle_since = span.end;
    timeline.tensor_cores_busy += span.end - span.begin;
  }
  if (timeline.tensor_cores_busy == 0) return;
  follow_causes(timeline, last_of_all, idle_since, timeline.duration, charge);
  const std::vector<Share> tensors = longest_first(arithmetic);
  for (const Share& one : tensors) times[cat("arithmetic such as ", tensors.front().what)] += one.time;
  timeline.tensor_cores_wait = longest_first(times);
}

}  // namespace

void find_critical_path(Timeline& timeline) {
  if (timeline.spans.empty()) return;
  const auto last = std::ranges::max_element(timeline.spans, {}, &Span::end);
  const auto last_of_all = static_cast<int>(last - timeline.spans.begin());
  timeline.duration = last->end;
  std::map<Bottleneck, double> bounds;
  follow_causes(timeline, last_of_all, 0, timeline.duration, [&](Span& span, double time) {
    span.is_critical = span.activity != Activity::Wait;
    bounds[span.bound] += time;
  });
  std::map<std::string, double> named;
  for (const auto& [bound, time] : bounds) {
    named[std::string(words_for(bound))] = time;
    if (!bounds.contains(timeline.bottleneck) || time > bounds.at(timeline.bottleneck))
      timeline.bottleneck = bound;
  }
  timeline.critical_path = longest_first(named);
  explain_idle_tensor_cores(timeline, last_of_all);

  std::vector<double> busy_until(timeline.rows.size());
  for (const Span& span : timeline.spans) {
    if (span.activity == Activity::Wait) continue;
    double& until = busy_until[span.row];
    timeline.rows[span.row].busy += std::max(span.end - std::max(span.begin, until), 0.0);
    until = std::max(until, span.end);
  }
}

}  // namespace fusescope::timeline
