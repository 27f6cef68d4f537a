#include "schedule/knobs.h"

#include <algorithm>

#include "algebra/parse.h"
#include "base/text.h"
#include "schedule/step_kinds.h"
#include "schedule/step_text.h"

namespace fusescope {
namespace {

Diagnostic unknown_knob(std::string_view name, const std::vector<std::string>& known) {
  const std::string hint = did_you_mean(name, known);
  return {.code = "unknown-knob",
          .message = cat("there is no knob `", name, '`',
                         known.empty()  ? "; the schedule has no `knob` step"
                         : hint.empty() ? cat("; the schedule has `", join(known, "`, `"), '`')
                                        : hint)};
}

Result<Knob> knob_among(std::span<const Knob> knobs, std::string_view name) {
  if (const auto found = std::ranges::find(knobs, name, &Knob::name); found != knobs.end()) return *found;
  std::vector<std::string> names;
  std::ranges::transform(knobs, std::back_inserter(names), &Knob::name);
  return std::unexpected(unknown_knob(name, names));
}

struct Evaluated {
  Result<int64_t> value;
  std::vector<Knob> knobs;  ///< Those that it met, each once.
};

Evaluated evaluate_formula(std::span<const Knob> knobs, const std::string& formula) {
  Evaluated evaluated;
  evaluated.value = evaluate_exactly(formula, [&](std::string_view name) {
    return knob_among(knobs, name).transform([&](const Knob& knob) {
      if (!std::ranges::contains(evaluated.knobs, knob.name, &Knob::name)) evaluated.knobs.push_back(knob);
      return knob.value;
    });
  });
  return evaluated;
}

std::string values_text(const std::vector<Knob>& knobs) {
  const auto text = [](const Knob& knob) { return cat(knob.name, " = ", knob.value); };
  return knobs.empty() ? "" : ", with " + join(knobs, " and ", text);
}

}  // namespace

const Knob* find_knob(const Schedule& schedule, std::string_view name) {
  const auto found = std::ranges::find(schedule.knobs, name, &Knob::name);
  return found == schedule.knobs.end() ? nullptr : &*found;
}

Result<Knob> knob_called(const Schedule& schedule, std::string_view name) {
  return knob_among(schedule.knobs, name);
}

Result<int64_t> evaluate_knobs(std::span<const Knob> knobs, const std::string& formula) {
  return evaluate_formula(knobs, formula).value;
}

Result<int64_t> use_knobs(Schedule& schedule, const std::string& formula) {
  auto [value, used] = evaluate_formula(schedule.knobs, formula);
  if (!value && value.error().code != "unknown-knob") value.error().message += values_text(used);
  if (!value && value.error().code == "not-dividing") {
    value.error().code = "knob-not-dividing";
    value.error().notes = {"`a//b` rounds down, and `ceil(a/b)` up"};
  }
  for (Knob& knob : schedule.knobs) knob.is_used |= std::ranges::contains(used, knob.name, &Knob::name);
  return value;
}

std::vector<std::string> names_in_formula(std::string_view formula) {
  std::vector<std::string> names;
  for (size_t at = 0; at < formula.size(); ++at) {
    const size_t end = std::min(formula.find_first_of(" +-*/%(),", at), formula.size());
    if (is_expr_name(formula.substr(at, end - at))) names.emplace_back(formula.substr(at, end - at));
    at = end;
  }
  return names;
}

std::string formula_note(const Schedule& schedule, const std::string& formula, int64_t value) {
  if (find_knob(schedule, formula) != nullptr) return cat("the knob `", formula, "` is ", value);
  return cat('`', formula, "` is ", value, values_text(evaluate_formula(schedule.knobs, formula).knobs));
}

Result<void> set_knob(std::span<std::string> lines, const std::string& name, int64_t value) {
  std::vector<std::string> others;
  for (std::string& line : lines) {
    const Result<Step> step = parse_step(line);
    const auto* knob = step ? step->as<steps::Knob>() : nullptr;
    if (knob == nullptr) continue;
    if (knob->name == name) {
      line = with_step(line, steps::Knob{name, value});
      return {};
    }
    others.push_back(knob->name);
  }
  return std::unexpected(unknown_knob(name, others));
}

Result<void> add_line(std::vector<std::string>& lines, const std::string& line) {
  if (line.starts_with(cat(edit_step_word, ' '))) {
    const std::string_view rest = std::string_view(line).substr(edit_step_word.size() + 1);
    const int64_t number = parse_integer(rest.substr(0, rest.find(' '))).value_or(0);
    if (number < 1 || number > std::ssize(lines) || !rest.contains(' ')) {
      return std::unexpected(
          Diagnostic{.code = "bad-argument",
                     .message = cat('`', edit_step_word, "` takes the number of one of the ", lines.size(),
                                    " steps, and its new line")});
    }
    lines[number - 1] = rest.substr(rest.find(' ') + 1);
    return {};
  }
  if (!line.starts_with(cat(set_knob_word, ' '))) {
    lines.push_back(line);
    return {};
  }
  const Result<Step> step = parse_step(cat("knob", line.substr(set_knob_word.size())));
  const auto* knob = step ? step->as<steps::Knob>() : nullptr;
  if (knob != nullptr && knob->number.is_literal()) return set_knob(lines, knob->name, knob->number.value);
  return std::unexpected(Diagnostic{
      .code = "bad-argument", .message = cat('`', set_knob_word, "` takes a knob's name and an integer")});
}

Result<void> check_knob_is_used(const Schedule& schedule, std::string_view name) {
  return knob_called(schedule, name).and_then([&](const Knob& knob) -> Result<void> {
    if (knob.is_used) return {};
    return std::unexpected(
        Diagnostic{.code = "unused-knob",
                   .message = cat("no step uses the knob `", name, "` of ", schedule.step_name(knob.step),
                                  ", so its value changes nothing")});
  });
}

}  // namespace fusescope
