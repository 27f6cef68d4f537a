#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include "base/text.h"
#include "formats/nvfuser/syntax.h"

namespace fusescope::nvfuser {
namespace {

using Words = std::initializer_list<std::string_view>;

/// Also bounds the recursion of whatever walks the tree.
constexpr int deepest_nesting = 200;

class LineReader {
 public:
  explicit LineReader(const LogicalLine& line) : tokens_(line.tokens), line_(line.line) {}

  [[nodiscard]] bool at_end() const { return tokens_.empty(); }
  [[nodiscard]] bool sees(std::string_view text, size_t ahead = 0) const {
    return ahead < tokens_.size() && tokens_[ahead].kind != Token::Kind::String &&
           tokens_[ahead].text == text;
  }
  [[nodiscard]] bool sees(Words texts) const {
    return std::ranges::any_of(texts, [&](std::string_view text) { return sees(text); });
  }
  bool accept(std::string_view text) { return sees(text) && !take().empty(); }
  void expect(std::string_view text) {
    if (!accept(text)) fail(cat('`', text, '`'));
  }
  std::string take() {
    const Token& token = tokens_.front();
    line_ = token.line;
    tokens_ = tokens_.subspan(1);
    return token.text;
  }
  void drop_rest() { tokens_ = {}; }

  [[noreturn]] void fail(std::string_view wanted) const {
    throw ScriptError("script-syntax",
                      cat("expected ", wanted,
                          at_end() ? ", but the line ends" : cat(", but found `", tokens_.front().text, '`')),
                      at_end() ? line_ : tokens_.front().line);
  }

  std::string name() {
    if (at_end() || tokens_.front().kind != Token::Kind::Name) fail("a name");
    return take();
  }

  /// One expression, or several with commas as a tuple. Targets stop before `in`.
  Node expressions(bool targets = false) {
    const auto one = [&] { return targets ? starred_or([&] { return binary(bitwise_level); }) : item(); };
    Node first = one();
    if (!sees(",")) return first;
    Node tuple = make(Kind::Tuple, "", std::move(first));
    while (accept(",") && !at_end() && !sees({"=", ":", ";", "in", "]", ")"})) tuple.items.push_back(one());
    return tuple;
  }

  Node expression() {
    const int depth = deeper();
    Node node;
    if (accept("lambda")) {
      node = {.kind = Kind::Lambda, .items = parameters(":"), .line = line_};
      node.items.insert(node.items.begin(), expression());
    } else if (sees(":=", 1)) {
      const std::string target = name();
      take();
      node = make(Kind::Walrus, target, expression());
    } else {
      node = binary(0);
    }
    if (accept("if")) {
      Node condition = binary(0);
      expect("else");
      node = make(Kind::Conditional, "", std::move(node), std::move(condition), expression());
    }
    depth_ = depth;
    return node;
  }

  /// Each is a Keyword with its default, if any, or Starred.
  std::vector<Node> parameters(std::string_view closing) {
    std::vector<Node> list;
    items_until(closing, [&] {
      const bool gathers = accept("*");
      if (accept("/") || (gathers && sees(","))) return;
      accept("**");
      Node parameter = make(gathers ? Kind::Starred : Kind::Keyword, name());
      if (closing == ")" && accept(":")) expression();
      if (accept("=")) parameter.items.push_back(expression());
      list.push_back(std::move(parameter));
    });
    return list;
  }

  std::vector<Node> arguments() {
    std::vector<Node> list;
    items_until(")", [&] {
      if (accept("**")) return list.push_back(make(Kind::Keyword, "", expression()));
      if (!sees("=", 1)) return list.push_back(comprehension_of(item()));
      const std::string key = name();
      take();
      list.push_back(make(Kind::Keyword, key, expression()));
    });
    return list;
  }

 private:
  using Kind = Node::Kind;

  static constexpr int not_level = 2;
  static constexpr int comparison_level = 3;
  static constexpr int bitwise_level = 4;
  static constexpr int sign_level = 10;

  template <class... Items>
  [[nodiscard]] Node make(Kind kind, std::string text, Items... items) const {
    Node node = {.kind = kind, .text = std::move(text), .line = line_};
    (node.items.push_back(std::move(items)), ...);
    if (!node.items.empty() && node.items.front().line > 0) node.line = node.items.front().line;
    return node;
  }

  /// Returns the depth before.
  int deeper() {
    if (depth_ >= deepest_nesting)
      throw ScriptError("nesting-limit", cat("an expression nests more than ", deepest_nesting, " deep"),
                        line_);
    return depth_++;
  }

  template <class Read>
  void items_until(std::string_view closing, Read read) {
    while (!accept(closing)) {
      read();
      if (!sees(closing) && !accept(",")) fail(cat("`,` or `", closing, '`'));
    }
  }

  template <class Read>
  Node starred_or(Read read) {
    return accept("*") ? make(Kind::Starred, "", binary(bitwise_level)) : read();
  }
  Node item() {
    return starred_or([&] { return expression(); });
  }

  /// -1 if no binary operator comes next.
  [[nodiscard]] int next_level() const {
    constexpr std::array<std::string_view, 10> levels = {
        " or ",  " and ",       "", " < > <= >= == != in not is ", " | ", " ^ ", " & ", " << >> ",
        " + - ", " * / // % @ "};
    if (at_end() || tokens_.front().kind == Token::Kind::String) return -1;
    const std::string spaced = cat(' ', tokens_.front().text, ' ');
    const auto* const found =
        std::ranges::find_if(levels, [&](std::string_view level) { return level.contains(spaced); });
    return found == levels.end() ? -1 : static_cast<int>(found - levels.begin());
  }

  Node binary(int least) {
    const int depth = deeper();
    Node left;
    if (least <= not_level && accept("not")) {
      left = make(Kind::Unary, "not", binary(not_level));
    } else if (sees({"-", "+", "~"})) {
      const std::string sign = take();
      left = make(Kind::Unary, sign, binary(sign_level));
    } else {
      left = primary();
      if (accept("**")) left = make(Kind::Binary, "**", std::move(left), binary(sign_level));
    }
    // `a < b < c` compares b twice.
    std::optional<Node> compared;
    for (int level = next_level(); level >= least; level = next_level()) {
      deeper();
      std::string sign = take();
      if ((sign == "not" && sees("in")) || (sign == "is" && sees("not"))) sign += ' ' + take();
      Node right = binary(level + 1);
      std::optional<Node> middle =
          std::exchange(compared, level == comparison_level ? std::optional(right) : std::nullopt);
      left = middle && compared
                 ? make(Kind::Binary, "and", std::move(left), make(Kind::Binary, sign, *middle, right))
                 : make(Kind::Binary, sign, std::move(left), std::move(right));
    }
    depth_ = depth;
    return left;
  }

  Node primary() {
    Node node = atom();
    while (sees({".", "(", "["})) {
      deeper();
      const std::string sign = take();
      if (sign == ".") {
        node = make(Kind::Attribute, name(), std::move(node));
      } else if (sign == "(") {
        node = make(Kind::Call, "", std::move(node));
        std::ranges::move(arguments(), std::back_inserter(node.items));
      } else {
        Node places = make(Kind::Tuple, "");
        items_until("]", [&] { places.items.push_back(subscript()); });
        node = make(Kind::Subscript, "", std::move(node),
                    places.items.size() == 1 ? places.items.front() : places);
      }
    }
    return node;
  }

  Node subscript() {
    const auto bound = [&] { return sees({":", ",", "]"}) ? Node() : expression(); };
    Node start = bound();
    if (!accept(":")) return start;
    Node stop = bound();
    return make(Kind::Slice, "", std::move(start), std::move(stop), accept(":") ? bound() : Node());
  }

  Node comprehension_of(Node element) {
    if (!sees("for")) return element;
    Node node = make(Kind::Comprehension, "", std::move(element));
    while (accept("for")) {
      deeper();
      node.items.push_back(expressions(true));
      expect("in");
      node.items.push_back(binary(0));
      node.items.push_back(accept("if") ? binary(0) : Node());
    }
    return node;
  }

  Node display(std::string_view closing) {
    Node node = make(closing == ")" ? Kind::Tuple : Kind::List, "");
    bool has_comma = false;
    items_until(closing, [&] {
      node.items.push_back(item());
      if (closing == "}" && accept(":")) {
        node.kind = Kind::Dict;
        node.items.push_back(expression());
      }
      node.items.back() = comprehension_of(std::move(node.items.back()));
      has_comma |= sees(",");
    });
    if (closing == "}" && node.items.empty()) node.kind = Kind::Dict;
    if (node.kind == Kind::Dict && node.items.size() % 2 == 1) fail("a value for every key");
    const bool is_bare = node.items.size() == 1 && !has_comma &&
                         (closing == ")" || node.items.front().kind == Kind::Comprehension);
    return is_bare ? node.items.front() : node;
  }

  Node atom() {
    if (accept("(")) return display(")");
    if (accept("[")) return display("]");
    if (accept("{")) return display("}");
    if (accept("...")) return make(Kind::Name, "Ellipsis");
    if (at_end() || tokens_.front().kind == Token::Kind::Symbol) fail("a value");
    const Token::Kind kind = tokens_.front().kind;
    std::string text = take();
    if (kind != Token::Kind::String) return make(kind == Token::Kind::Name ? Kind::Name : Kind::Number, text);
    while (!at_end() && tokens_.front().kind == kind) text += take();
    return make(Kind::String, text);
  }

  std::span<const Token> tokens_;
  int line_;
  int depth_ = 0;
};

/// What a line that is not understood was to set. The arguments of `execute` count as `inputs`.
std::vector<Node> lost_target(const LogicalLine& line) {
  const auto has = [&](std::string_view word) {
    return std::ranges::contains(line.tokens, word, &Token::text);
  };
  if (has("execute") && has("(") && !has("inputs")) return {{Node::Kind::Name, "inputs"}};
  if (line.tokens.size() < 2 || line.tokens[1].text != "=") return {};
  return {{Node::Kind::Name, line.tokens[0].text}};
}

bool mentions_sched(const LogicalLine& line) {
  const auto schedules = [](const Token& dot, const Token& word) {
    return dot.text == "." && (word.text == "sched" || is_scheduling_method(word.text));
  };
  return std::ranges::adjacent_find(line.tokens, schedules) != line.tokens.end();
}

class BlockParser {
 public:
  explicit BlockParser(std::span<const LogicalLine> lines) : lines_(lines) {}

  /// The statements that are indented by more than `outer`.
  std::vector<Statement> block(int outer, int depth) {
    std::vector<Statement> statements;
    while (!lines_.empty() && lines_.front().indent > outer) {
      const LogicalLine& line = lines_.front();
      lines_ = lines_.subspan(1);
      last_line_ = line.tokens.empty() ? line.line : line.tokens.back().line;
      const size_t before = statements.size();
      try {
        if (!line.fault.empty()) throw ScriptError("script-syntax", line.fault, line.line);
        if (depth > deepest_nesting) throw ScriptError("nesting-limit", "blocks nest too deep", line.line);
        read_line(line, depth, statements);
      } catch (const ScriptError& error) {
        statements.resize(before);
        statements.push_back({.kind = Kind::Bad,
                              .line = error.line,
                              .last_line = last_line_,
                              .name = error.message,
                              .nodes = lost_target(line),
                              .builds = builds_fusion(line),
                              .schedules = mentions_sched(line)});
      }
    }
    return statements;
  }

 private:
  using Kind = Statement::Kind;

  void read_line(const LogicalLine& line, int depth, std::vector<Statement>& statements) {
    LineReader reader(line);
    if (reader.accept("@")) return decorators_.push_back(reader.expression());
    std::vector<Node> decorators = std::exchange(decorators_, {});
    if (!reader.sees(
            {"def", "class", "if", "elif", "else", "for", "while", "with", "try", "except", "finally"}))
      return read_simple(reader, line, statements);
    const std::string keyword = reader.take();
    Statement statement = read_header(reader, keyword);
    statement.decorators = std::move(decorators);
    statement.line = line.line;
    statement.builds = builds_fusion(line);
    statement.schedules = mentions_sched(line);
    reader.expect(":");
    if (reader.at_end()) {
      statement.body = block(line.indent, depth + 1);
    } else {
      read_simple(reader, line, statement.body);
    }
    statement.last_line = last_line_;
    if (keyword == "except") return;
    Statement* open = keyword.starts_with("el") && !statements.empty() ? &statements.back() : nullptr;
    for (; open != nullptr && open->kind == Kind::If; open = &open->otherwise.front()) {
      open->last_line = last_line_;
      if (++depth > deepest_nesting) throw ScriptError("nesting-limit", "too many `elif`s", line.line);
      if (open->otherwise.empty()) return open->otherwise.push_back(std::move(statement));
    }
    statements.push_back(std::move(statement));
  }

  static Statement read_header(LineReader& reader, std::string_view keyword) {
    Statement statement = {.kind = Kind::Block};
    if (keyword == "def") {
      statement = {.kind = Kind::Function, .name = reader.name()};
      reader.expect("(");
      statement.nodes = reader.parameters(")");
      if (reader.accept("->")) reader.expression();
    } else if (keyword == "class") {
      statement = {.kind = Kind::Class, .name = reader.name()};
      if (reader.accept("(")) statement.nodes = reader.arguments();
    } else if (keyword == "if" || keyword == "elif" || keyword == "while") {
      statement = {.kind = keyword == "while" ? Kind::While : Kind::If, .nodes = {reader.expression()}};
    } else if (keyword == "for") {
      statement = {.kind = Kind::For, .nodes = {reader.expressions(true)}};
      reader.expect("in");
      statement.nodes.push_back(reader.expressions());
    } else if (keyword == "with") {
      statement.kind = Kind::With;
      while (statement.nodes.empty() || reader.accept(",")) {
        statement.nodes.push_back(reader.expression());
        statement.nodes.push_back(reader.accept("as") ? reader.expression() : Node());
      }
    } else if (keyword == "except") {
      while (!reader.at_end() && !reader.sees(":")) reader.take();
    }
    return statement;
  }

  void read_simple(LineReader& reader, const LogicalLine& line, std::vector<Statement>& statements) const {
    while (!reader.at_end()) {
      Statement statement = read_one(reader);
      statement.line = line.line;
      statement.last_line = last_line_;
      statement.builds = builds_fusion(line);
      statement.schedules = mentions_sched(line);
      statements.push_back(std::move(statement));
      if (!reader.at_end() && !reader.accept(";")) reader.fail("the end of the line");
    }
  }

  static Statement read_one(LineReader& reader) {
    if (reader.sees({"import", "from", "assert", "pass", "del", "global", "nonlocal", "raise"})) {
      reader.drop_rest();
      return {};
    }
    if (reader.accept("break")) return {.kind = Kind::Break};
    if (reader.accept("continue")) return {.kind = Kind::Continue};
    if (reader.accept("return"))
      return {.kind = Kind::Return, .nodes = {reader.at_end() ? Node() : reader.expressions()}};
    Statement statement = {.kind = Kind::Expression, .nodes = {reader.expressions()}};
    if (reader.accept(":")) {
      reader.expression();
      if (!reader.sees("=")) return {};
    }
    if (reader.sees({"+=", "-=", "*=", "/=", "//=", "%=", "**=", "&=", "|=", "^=", "<<=", ">>="})) {
      std::string sign = reader.take();
      sign.pop_back();
      const Node target = statement.nodes.front();
      statement.nodes.push_back({Node::Kind::Binary, sign, {target, reader.expressions()}, target.line});
    }
    while (reader.accept("=")) statement.nodes.push_back(reader.expressions());
    if (statement.nodes.size() > 1) statement.kind = Kind::Assign;
    return statement;
  }

  std::span<const LogicalLine> lines_;
  std::vector<Node> decorators_;
  int last_line_ = 0;
};

}  // namespace

bool builds_fusion(const LogicalLine& line) {
  for (size_t at = 1; at < line.tokens.size(); ++at) {
    const std::string& word = line.tokens[at].text;
    if (line.tokens[at - 1].text != ".") continue;
    const bool is_torch = at > 1 && line.tokens[at - 2].text == "torch";
    if ((word == "ops" && !is_torch) || word == "Ops" || word == "add_output" || word == "from_pytorch" ||
        word.starts_with("define_"))
      return true;
  }
  return false;
}

bool is_scheduling_method(std::string_view name) {
  return std::ranges::contains(
      Words{"split", "inner_split", "outer_split", "merge", "reorder", "axis", "parallelize", "rfactor",
            "cache_after", "cache_before", "cache_fork", "set_memory_type", "set_allocation_domain",
            "set_loop_domain", "set_device_mesh", "swizzle"},
      name);
}

std::vector<Statement> parse_python(const std::vector<LogicalLine>& lines) {
  return BlockParser(lines).block(-1, 0);
}

}  // namespace fusescope::nvfuser
