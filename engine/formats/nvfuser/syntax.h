// The part of Python's syntax that scripts use. What is not Python, such as a log, is kept as a bad
// statement.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostic.h"

namespace fusescope::nvfuser {

/// Why a statement cannot be read or evaluated. It only ends the import if the definition needs the
/// statement.
struct ScriptError : std::exception {
  int line = 0;  ///< 0 until the statement's is filled in.
  std::string code;
  std::string message;

  ScriptError(std::string error_code, std::string cause, int at = 0)
      : line(at), code(std::move(error_code)), message(std::move(cause)) {}
};

struct Token {
  enum class Kind : uint8_t { Name, Number, String, Symbol };
  Kind kind = Kind::Symbol;
  std::string text;  ///< A string's is without its quotes.
  int line = 0;
};

/// One statement's text, with the lines that brackets and backslashes join.
struct LogicalLine {
  int line = 0;
  int indent = 0;
  std::vector<Token> tokens;
  std::string fault;  ///< Why it is not Python, if its letters show that already.
};

/// Throws a Diagnostic for a text past the limit.
std::vector<LogicalLine> logical_lines(std::string_view text);

struct Node {
  enum class Kind : uint8_t {
    Absent,
    Name,
    Number,
    String,
    Attribute,  ///< `items[0].text`
    Call,       ///< `items[0](items[1]...)`
    Keyword,    ///< `text=items[0]`, in a call or among parameters; `**items[0]` if `text` is empty.
    Starred,
    Subscript,
    Slice,  ///< Start, stop and step.
    List,
    Tuple,
    Dict,  ///< Keys and values in turn.
    Unary,
    Binary,         ///< Comparisons, `and` and `or` too.
    Conditional,    ///< `items[0] if items[1] else items[2]`
    Walrus,         ///< `text := items[0]`
    Lambda,         ///< The result, then the parameters.
    Comprehension,  ///< The element, then a target, an iterable and a condition for each `for`.
  };
  Kind kind = Kind::Absent;
  std::string text;
  std::vector<Node> items;
  int line = 0;
};

struct Statement {
  enum class Kind : uint8_t {
    Ignored,  ///< Imports, assertions and the like.
    Bad,      ///< `name` says why. A node is the name that it was to give a value.
    Expression,
    Assign,  ///< The targets, then the value.
    Return,
    Break,
    Continue,
    If,
    For,  ///< The target, then the iterable.
    While,
    With,   ///< Each context, then its target.
    Block,  ///< `try`, `else` and `finally`.
    Function,
    Class,
  };
  Kind kind = Kind::Ignored;
  int line = 0;
  int last_line = 0;
  std::string name;
  std::vector<Node> nodes;  ///< A function's are its parameters.
  std::vector<Node> decorators;
  std::vector<Statement> body;
  std::vector<Statement> otherwise;
  bool builds = false;     ///< Its own line mentions a call that adds to a fusion.
  bool schedules = false;  ///< It mentions `sched`, or a method that schedules.
};

std::vector<Statement> parse_python(const std::vector<LogicalLine>& lines);

/// Whether it mentions a call that adds to a fusion.
bool builds_fusion(const LogicalLine& line);

/// Of a tensor or an axis, in the new dialect.
bool is_scheduling_method(std::string_view name);

}  // namespace fusescope::nvfuser
