#include "kernel/listing_writer.h"

#include <algorithm>
#include <unordered_map>

namespace fusescope {
namespace {

using ir::Primitive;

constexpr int buffer_key = 100;
constexpr int scalar_key = 101;

bool has_operator_outside_brackets(std::string_view text) {
  int depth = 0;
  for (const char letter : text) {
    if (letter == '(') ++depth;
    if (letter == ')') --depth;
    if (depth == 0 && std::string_view(" *+/%").contains(letter)) return true;
  }
  return false;
}

/// Whether C evaluates this operand only on some paths.
bool is_conditional(const ir::ValueNode& node, size_t position) {
  const bool logical =
      node.type == DType::Bool && (node.primitive == Primitive::And || node.primitive == Primitive::Or);
  return position > 0 && (logical || node.primitive == Primitive::Select);
}

struct ValueCensus {
  std::unordered_map<const ir::ValueNode*, bool> named;
  std::vector<const ir::ValueNode*> operands_first;

  void count(const ir::ValueNode& node, bool conditional) {
    if (node.kind != ir::ValueKind::Apply) return;
    // A converted load is shorter than a line that names it.
    if (node.primitive == Primitive::Cast && node.operands[0]->kind != ir::ValueKind::Apply) return;
    const bool skippable = conditional && joins_lanes(node.primitive);
    const auto [entry, first] = named.try_emplace(&node, skippable);
    if (!first) {
      entry->second = true;
      return;
    }
    for (size_t at = 0; at < node.operands.size(); ++at) {
      count(*node.operands[at], conditional || is_conditional(node, at));
    }
    operands_first.push_back(&node);
  }
};

}  // namespace

void Code::add_code(const Code& part) {
  for (Span span : part.spans) {
    span.begin += static_cast<int>(text.size());
    span.end += static_cast<int>(text.size());
    spans.push_back(std::move(span));
  }
  text += part.text;
}

Code expr_code(std::string text, const Expr& expr) {
  Binding binding = text.starts_with('-') || text.starts_with('!') ? Binding::Prefix : Binding::Atom;
  if (!expr.is_constant() && has_operator_outside_brackets(text)) {
    switch (expr.kind()) {
      case ExprKind::Sum:
      case ExprKind::Product:
      case ExprKind::Div:
      case ExprKind::Mod: binding = Binding::Sum; break;
      case ExprKind::NonNegative:
      case ExprKind::Zero:
      case ExprKind::NonZero: binding = Binding::Equality; break;
      case ExprKind::And: binding = Binding::And; break;
      default: binding = Binding::Choice;
    }
  }
  return {.text = std::move(text), .binding = binding};
}

Code with_span(Code part, SpanKind kind, const Expr& expr, ir::BufferId buffer) {
  part.spans.push_back({0, static_cast<int>(part.text.size()), kind, expr, buffer});
  return part;
}

Code operand(Code part, Binding needed) {
  if (part.binding >= needed) return part;
  return code("(", part, ")");
}

Code infix(Code left, std::string_view symbol, Code right, Binding binding) {
  // Where C's order surprises readers, and compilers warn, the parentheses stay.
  Binding left_needs = binding;
  auto right_needs = static_cast<Binding>(static_cast<int>(binding) + 1);
  if (binding == Binding::Bits) left_needs = right_needs = Binding::Product;
  if (binding == Binding::Equality || binding == Binding::Order) left_needs = right_needs = Binding::Sum;
  if (binding == Binding::Or) {
    right_needs = Binding::Bits;
    if (left.binding != Binding::Or) left_needs = Binding::Bits;
  }
  Code whole = operand(std::move(left), left_needs);
  whole.text += cat(" ", symbol, " ");
  whole.add(operand(std::move(right), right_needs));
  whole.binding = binding;
  return whole;
}

Code prefix(std::string_view symbol, Code part) {
  Code whole = code(symbol, operand(std::move(part), Binding::Atom));
  whole.binding = Binding::Prefix;
  return whole;
}

Code choice(Code condition, Code then, const Code& otherwise) {
  Code whole = code(operand(std::move(condition), Binding::Or), " ? ", operand(std::move(then), Binding::Or),
                    " : ", otherwise);
  whole.binding = Binding::Choice;
  return whole;
}

Code call(std::string_view function, const std::vector<Code>& arguments) {
  Code whole = code(function, "(");
  for (const Code& argument : arguments) {
    if (&argument != arguments.data()) whole.text += ", ";
    whole.add(argument);
  }
  whole.text += ")";
  return whole;
}

std::vector<Code> predicate_parts(const Expr& condition, const std::function<Code(const Expr&)>& spell) {
  const std::vector<Expr> tests = conjuncts(condition);
  if (tests.size() <= 1) return {with_span(spell(condition), SpanKind::Predicate, condition)};
  std::vector<Code> parts;
  parts.reserve(tests.size());
  for (const Expr& test : tests) {
    parts.push_back(operand(with_span(spell(test), SpanKind::Predicate, test), Binding::Equality));
  }
  return parts;
}

Code predicate(const Expr& condition, const std::function<Code(const Expr&)>& spell) {
  Code whole;
  for (const Code& part : predicate_parts(condition, spell)) {
    whole.binding = whole.text.empty() ? part.binding : Binding::And;
    if (!whole.text.empty()) whole.add(" && ");
    whole.add(part);
  }
  return whole;
}

InfixOperator infix_operator(Primitive primitive, DType operand_type) {
  const bool logical = operand_type == DType::Bool;
  switch (primitive) {
    case Primitive::Add: return {"+", Binding::Sum};
    case Primitive::Sub: return {"-", Binding::Sum};
    case Primitive::Mul: return {"*", Binding::Product};
    case Primitive::Div: return {"/", Binding::Product};
    case Primitive::And:
      return logical ? InfixOperator{"&&", Binding::And} : InfixOperator{"&", Binding::Bits};
    case Primitive::Or: return logical ? InfixOperator{"||", Binding::Or} : InfixOperator{"|", Binding::Bits};
    case Primitive::Xor:
      return logical ? InfixOperator{"!=", Binding::Equality} : InfixOperator{"^", Binding::Bits};
    case Primitive::Eq: return {"==", Binding::Equality};
    case Primitive::Ne: return {"!=", Binding::Equality};
    case Primitive::Lt: return {"<", Binding::Order};
    case Primitive::Le: return {"<=", Binding::Order};
    case Primitive::Gt: return {">", Binding::Order};
    case Primitive::Ge: return {">=", Binding::Order};
    default: return {};
  }
}

std::vector<const ir::ValueNode*> named_values(const ir::Value& value) {
  ValueCensus census;
  census.count(*value, false);
  std::erase_if(census.operands_first, [&](const ir::ValueNode* node) { return !census.named[node]; });
  return std::move(census.operands_first);
}

std::string one_line(std::string_view text) {
  std::string line(text);
  // NVRTC takes the byte 0xff, which UTF-8 never has, for the end of the file.
  std::ranges::replace_if(
      line, [](unsigned char byte) { return byte < ' ' || byte == 0x7f || byte == 0xff; }, ' ');
  return line;
}

std::string Names::claim(std::string_view suggestion) {
  std::string base = legal_(suggestion);
  std::string name = base;
  if (taken_.contains(name)) {
    int& suffix = last_suffix_.try_emplace(base, 1).first->second;
    while (taken_.contains(name)) name = legal_(cat(base, base.ends_with('_') ? "" : "_", ++suffix));
  }
  taken_.insert(name);
  claimed_.push_back({name, std::move(base)});
  return name;
}

const std::string& Names::define_key(Key key, std::string_view suggestion) {
  std::string& name = names_[key] = claim(suggestion);
  claimed_.back().key = key;
  return name;
}

const std::string& Names::define(ir::BufferId buffer, std::string_view suggestion) {
  return define_key({buffer_key, buffer.index()}, suggestion);
}

const std::string& Names::define(TensorId scalar, std::string_view suggestion) {
  return define_key({scalar_key, scalar.index()}, suggestion);
}

const std::string& Names::define(const Symbol& symbol) {
  static constexpr std::array<std::string_view, 6> hardware = {"bx", "by", "bz", "tx", "ty", "tz"};
  const std::string_view suggestion =
      symbol.kind == SymbolKind::Hardware ? hardware.at(symbol.id) : symbol.name;
  return define_key({static_cast<int>(symbol.kind), symbol.id}, suggestion);
}

const std::string& Names::of(ir::BufferId buffer, const ir::Program& program) {
  const auto found = names_.find({buffer_key, buffer.index()});
  return found != names_.end() ? found->second : define(buffer, program.buffers.at(buffer.index()).name);
}

const std::string& Names::of(TensorId scalar, const ir::Program& program) {
  const auto found = names_.find({scalar_key, scalar.index()});
  if (found != names_.end()) return found->second;
  const auto listed = std::ranges::find(program.scalars, scalar, &ir::Scalar::tensor);
  return define(scalar, listed != program.scalars.end() ? listed->name : "scalar");
}

const std::string& Names::of(const Symbol& symbol) {
  const auto found = names_.find({static_cast<int>(symbol.kind), symbol.id});
  return found != names_.end() ? found->second : define(symbol);
}

void Names::release(size_t mark) {
  for (; claimed_.size() > mark; claimed_.pop_back()) {
    const Claim& claim = claimed_.back();
    taken_.erase(claim.name);
    last_suffix_.erase(claim.base);
    names_.erase(claim.key);
  }
}

void ListingWriter::line(const Code& content, const ir::Statement* statement) {
  const int indent = content.text.empty() ? 0 : 2 * depth;
  SourceLine& added = listing_.lines.emplace_back();
  added.offset = listing_.text.size();
  added.statement = statement;
  if (statement != nullptr) added.origin = statement->origin;
  added.kernel = kernel;
  added.spans = content.spans;
  for (Span& span : added.spans) {
    span.begin += indent;
    span.end += indent;
  }
  listing_.text.append(indent, ' ').append(content.text).push_back('\n');
}

void ListingWriter::head(const Code& content, const ir::Statement& statement) {
  line(content, &statement);
  listing_.lines.back().is_head = true;
}

void ListingWriter::line(const Code& content, const Origin& origin) {
  line(content);
  listing_.lines.back().origin = origin;
}

void ListingWriter::lines(std::string_view text) {
  while (!text.empty()) {
    const size_t length = std::min(text.find('\n'), text.size());
    line(code(text.substr(0, length)));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
}

void ListingWriter::gap() {
  if (!listing_.text.empty() && !listing_.text.ends_with("\n\n")) line({});
}

void ListingWriter::append_listing(const Listing& other) {
  for (const SourceLine& added : other.lines) {
    listing_.lines.push_back(added);
    listing_.lines.back().offset += listing_.text.size();
  }
  listing_.text += other.text;
}

}  // namespace fusescope
