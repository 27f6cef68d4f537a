#include "base/diagnostic.h"

#include <array>

#include "base/text.h"

namespace fusescope {

std::string_view name_of(Severity severity) {
  constexpr std::array<std::string_view, 7> names = {"note",  "error",       "refused",       "problem",
                                                     "fault", "unavailable", "internal error"};
  return names[static_cast<size_t>(severity)];
}

int exit_status(Severity severity) {
  constexpr std::array<int, 7> statuses = {0, 2, 2, 2, 1, 3, 70};
  return statuses[static_cast<size_t>(severity)];
}

std::string to_string(const Diagnostic& diagnostic) {
  const Place& place = diagnostic.place;
  std::string text = place.file;
  if (place.line > 0) text += cat(text.empty() ? "line " : ":", place.line);
  if (place.column > 0) text += cat(":", place.column);
  if (!text.empty()) text += ": ";
  if (!place.path.empty()) text += place.path + ": ";
  text += cat(name_of(diagnostic.severity), ": ", diagnostic.message);
  if (!diagnostic.code.empty()) text += cat(" [", diagnostic.code, "]");
  for (const std::string& note : diagnostic.notes) text += "\n  note: " + note;
  for (const Fix& fix : diagnostic.fixes) {
    text += "\n  try: " + fix.step;
    if (!fix.why.empty()) text += cat("    (", fix.why, ")");
  }
  return text;
}

Diagnostic as_bug(const std::exception& error) {
  return {.severity = Severity::Bug,
          .code = "internal-error",
          .message = error.what(),
          .notes = {"this is a bug in fusescope; please report it with the fusion file"}};
}

}  // namespace fusescope
