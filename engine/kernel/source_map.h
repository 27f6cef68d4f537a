// Printed code that remembers where each line came from.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "kernel/program.h"

namespace fusescope {

enum class SpanKind : uint8_t {
  Index,      ///< `expr` picks an element of `buffer`.
  Predicate,  ///< `expr` is one of the conditions that an `if` joins with "and".
  Extent,     ///< `expr` is a loop's trip count.
};

/// A part of a line that can be explained on its own.
struct Span {
  int begin = 0;  ///< Bytes from the start of the line.
  int end = 0;
  SpanKind kind = SpanKind::Index;
  Expr expr;
  ir::BufferId buffer;
};

struct SourceLine {
  size_t offset = 0;  ///< Of its first byte in the text.
  Origin origin;
  /// Points into the printed Program, and stays valid when that is moved but not when it is copied.
  /// Null for signatures, helpers and blank lines.
  const ir::Statement* statement = nullptr;
  bool is_head = false;  ///< The statement itself, and not its pragma, brace or a value that it shares.
  int kernel = -1;       ///< Position in `Program::kernels`; -1 outside them.
  std::vector<Span> spans;
  std::string index_name;  ///< CUDA only: the name that the line gives to the index that it defines.
};

/// Line numbers count from 1, as a compiler's do, so line n is `lines[n - 1]`.
struct Listing {
  std::string text;  ///< Every line ends with a newline.
  std::vector<SourceLine> lines;

  /// Without its newline.
  [[nodiscard]] std::string_view line_text(int number) const;
  /// The line that holds the statement itself, or a loop's or branch's head; 0 if it was not printed.
  [[nodiscard]] int line_of(const ir::Statement* statement) const;
};

}  // namespace fusescope
