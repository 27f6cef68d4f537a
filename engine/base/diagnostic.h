// What the engine tells its user. The terminal, JSON output and the window render the same value.
#pragma once
#include <expected>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/ids.h"

namespace fusescope {

enum class Severity : uint8_t {
  Note,         ///< Nothing is wrong: a choice explained, or something skipped.
  Error,        ///< Bad input.
  Refusal,      ///< A step that makes no sense; nothing was changed.
  Problem,      ///< A schedule that makes sense but cannot be launched yet.
  Fault,        ///< A run failed its check: values, a race, bounds.
  Unavailable,  ///< The machine lacks something.
  Bug,          ///< Ours.
};

/// A position in the user's input. Every part is optional.
struct Place {
  std::string file;
  int line = 0;      ///< From 1.
  int column = 0;    ///< From 1.
  std::string path;  ///< Such as `ops[2].in[0]`, or `step 3 (split y 0 0)`.
};

/// A step that would help, ready to be applied.
struct Fix {
  std::string step;
  std::string why;
};

struct Diagnostic {
  Severity severity = Severity::Error;
  std::string code;  ///< Stable, in kebab case: `merge-mixes-reduction`.
  std::string message;
  Place place;
  std::vector<Origin> highlights;  ///< The tensors and axes at fault.
  std::vector<std::string> notes;
  std::vector<Fix> fixes;
};

template <class T>
using Result = std::expected<T, Diagnostic>;

/// Several lines for a terminal, without a final newline.
std::string to_string(const Diagnostic& diagnostic);
std::string_view name_of(Severity severity);
/// The process exit status that a diagnostic of this severity asks for.
int exit_status(Severity severity);

/// What work that was stopped through its token fails with.
inline Diagnostic cancelled() {
  return {.severity = Severity::Note, .code = "cancelled", .message = "cancelled"};
}

/// A broken invariant of ours. The engine's entry points turn it into a `Severity::Bug` diagnostic.
struct InternalError : std::logic_error {
  using std::logic_error::logic_error;
};
Diagnostic as_bug(const std::exception& error);

inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw InternalError(invariant);
}

}  // namespace fusescope
