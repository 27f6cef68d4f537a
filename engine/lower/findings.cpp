#include "lower/findings.h"

#include <algorithm>

namespace fusescope::lowering {

void Findings::problem(std::string_view code, std::string message, std::vector<Origin> highlights,
                       std::vector<Fix> fixes) {
  // A problem's last fix gives its step up, and its first mends the cause. One cause is told once.
  const auto has_same_cause = [&](const Diagnostic& known) {
    return known.message == message || (known.fixes.size() > 1 && fixes.size() > 1 && known.code != code &&
                                        known.fixes[0].step == fixes[0].step);
  };
  if (std::ranges::any_of(problems, has_same_cause)) return;
  problems.push_back({.severity = Severity::Problem,
                      .code = std::string(code),
                      .message = std::move(message),
                      .highlights = std::move(highlights),
                      .fixes = std::move(fixes)});
}

void Findings::note(std::string_view code, std::string message, const Origin& origin,
                    std::vector<Fix> fixes) {
  if (std::ranges::contains(notes, message, &Diagnostic::message)) return;
  notes.push_back({.severity = Severity::Note,
                   .code = std::string(code),
                   .message = std::move(message),
                   .highlights = {origin},
                   .fixes = std::move(fixes)});
}

}  // namespace fusescope::lowering
