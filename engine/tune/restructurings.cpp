#include "tune/restructurings.h"

#include <algorithm>

#include "base/text.h"

namespace fusescope {

std::optional<Lineage> lineage_of(const Schedule& start, std::span<const NotedStep> steps,
                                  const Target& target, const AutoOptions& options) {
  for (const bool exact : {true, false}) {
    Lineage lineage{.exact = exact};
    const Result<NotedSteps> written = write_lineage(lineage, start, target, options);
    if (written && std::ranges::equal(*written, steps, {}, &NotedStep::step, &NotedStep::step))
      return lineage;
  }
  return std::nullopt;
}

std::vector<Variation> restructurings_of(const std::optional<Lineage>& lineage) {
  if (!lineage) return {{.what = "with Auto's steps", .promise = 0.9, .rewritten = Lineage{.exact = true}}};
  std::vector<Variation> found;
  for (const Decision& decision : lineage->decisions) {
    for (const Decision::Option& option : decision.others) {
      Lineage other{lineage->exact, lineage->choices};
      other.choices[decision.key] = option.value;
      found.push_back({.what = cat("with ", option.words),
                       .promise = decision.kind == Decision::Kind::Knob ? 0.965 : 0.95,
                       .rewritten = std::move(other)});
    }
  }
  return found;
}

Result<NotedSteps> write_lineage(Lineage& lineage, const Schedule& start, const Target& target,
                                 AutoOptions options) {
  options.exact = lineage.exact;
  if (!lineage.choices.empty()) options.choices = lineage.choices;
  return auto_schedule(start, target, options).transform([&](AutoSchedule written) {
    lineage.choices = std::move(written.choices);
    lineage.decisions = std::move(written.decisions);
    return std::move(written.steps);
  });
}

}  // namespace fusescope
