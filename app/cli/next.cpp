// fusescope next
#include <nlohmann/json.hpp>

#include "analysis/cost/estimate.h"
#include "base/text.h"
#include "cli/overwriting.h"
#include "cli/run_report.h"
#include "cli/source.h"
#include "cli/terminal.h"
#include "formats/step_notes.h"
#include "tune/what_next.h"

namespace fusescope::cli {
namespace {

std::string advice_text(const WhatNext& next, const Target& target) {
  std::string text = cat("estimate, not measured, for the ", target.card, ": about ",
                         rough_time(next.time_us), ", with a floor of ", rough_time(next.floor_us), '\n');
  if (next.suggestions.empty())
    return cat(text, "None of ", count_of(next.tried, "change"),
               " is estimated to gain 3%. Only `tune` can tell smaller gains.\n");
  for (size_t k = 0; k < next.suggestions.size(); ++k) {
    const Suggestion& one = next.suggestions[k];
    const double speedup = next.time_us / one.time_us;
    text +=
        cat(k + 1, ". ", rough_time(one.time_us), ", ",
            speedup < 10 ? fixed(speedup, 2) : fixed(two_digits(speedup), 0), "x as fast, ", one.what, '\n');
  }
  return text;
}

nlohmann::ordered_json advice_json(const WhatNext& next, const Target& target) {
  nlohmann::ordered_json json = {{"ok", true},
                                 {"card", target.card},
                                 {"estimated_us", next.time_us},
                                 {"floor_us", next.floor_us},
                                 {"tried", next.tried},
                                 {"next", nlohmann::json::array()}};
  for (const Suggestion& one : next.suggestions) {
    std::vector<std::string> lines;
    for (const NotedStep& noted : one.steps) lines.push_back(to_string(noted.step));
    json["next"].push_back({{"change", one.what},
                            {"estimated_us", one.time_us},
                            {"speedup", next.time_us / one.time_us},
                            {"schedule", lines}});
  }
  return json;
}

void write_suggestion(const NextCommand& command, const WhatNext& next, FusionFile file) {
  if (command.take > std::ssize(next.suggestions)) {
    fail({.code = "bad-argument",
          .message = cat("the estimate has only ", count_of(std::ssize(next.suggestions), "suggestion")),
          .place = {.path = cat("--take ", command.take)}});
  }
  drop_steps(file);
  add_noted_steps(file, next.suggestions[command.take - 1].steps);
  FusionOutput({command.source.file}, command.output, command.force).write(file);
}

}  // namespace

int execute(const NextCommand& command) try {
  RunSession session;
  const Source source = load_source(command.source, session);
  lower_launchable(source);
  const WhatNext next =
      or_fail(what_next(source.schedule.fusion, noted_steps(source), source.target,
                        {.count = static_cast<size_t>(std::max(command.count, command.take)),
                         .lowered = source.cache.get(),
                         .progress = source.progress}));
  if (command.take > 0) write_suggestion(command, next, source.file);
  print(command.json ? advice_json(next, source.target).dump(2) + '\n' : advice_text(next, source.target));
  return 0;
} catch (const Failure& failure) {
  if (!command.json) throw;
  return print_report({}, failure.why, true, {{"next", nullptr}}, "");
}

}  // namespace fusescope::cli
