#include <algorithm>
#include <array>
#include <numbers>

#include "base/text.h"
#include "formats/nvfuser/builtins.h"
#include "formats/nvfuser/evaluator.h"

namespace fusescope::nvfuser {
namespace {

using Of = Node::Kind;

bool is_of_fusion(const Value& value) {
  return value.is<TensorId>() || value.is<Scalar>() || value.is<Staged>() || value.is<LoopAxis>();
}

std::optional<Value> constant_named(std::string_view name) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (name == "None") return Value();
  if (name == "True" || name == "False") return flag_value(name == "True");
  if (name == "__name__") return Value{std::string("__main__")};
  for (const std::string_view module : {"math.", "np.", "torch."}) {
    if (name.starts_with(module)) name.remove_prefix(module.size());
  }
  // The oldest printer wrote these bare.
  if (name == "inf") return Value{Number(infinity)};
  if (name == "nan") return Value{Number(std::numeric_limits<double>::quiet_NaN())};
  return name == "pi" ? std::optional(Value{Number(std::numbers::pi)}) : std::nullopt;
}

Value path_or_constant(std::string text) {
  return constant_named(text).value_or(Value{Path{std::move(text)}});
}

/// Old scripts use Python's operators on a fusion's values.
std::string op_for_operator(std::string_view sign, size_t operands) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 17> ops = {
      {{"+", "add"},
       {"-", "sub"},
       {"*", "mul"},
       {"/", "div"},
       {"%", "mod"},
       {"**", "pow"},
       {"==", "eq"},
       {"!=", "ne"},
       {"<", "lt"},
       {"<=", "le"},
       {">", "gt"},
       {">=", "ge"},
       {"&", "bitwise_and"},
       {"|", "bitwise_or"},
       {"^", "bitwise_xor"},
       {"<<", "bitwise_left_shift"},
       {">>", "bitwise_right_shift"}}};
  if (operands == 1) return sign == "-" ? "ops.neg" : sign == "~" ? "ops.bitwise_not" : "";
  const auto* const found =
      std::ranges::find(ops, sign, &std::pair<std::string_view, std::string_view>::first);
  return found == ops.end() ? "" : cat("ops.", found->second);
}

}  // namespace

Value Evaluator::evaluate(const Node& node, Scope& scope) {
  try {
    return evaluate_or_throw(node, scope);
  } catch (ScriptError& error) {
    if (error.line == 0) error.line = node.line;
    return {Unknown{std::make_shared<const ScriptError>(std::move(error))}};
  }
}

List Evaluator::new_list() { return lists_.emplace_back(std::make_shared<std::vector<Value>>()); }

Value Evaluator::look_up(const std::string& name, const Scope& scope) {
  const auto given = given_names_.names.find(name);
  const bool is_given = given != given_names_.names.end();
  for (const Scope* at = &scope; at != nullptr; at = at->outer) {
    if (const auto found = at->names.find(name); found != at->names.end())
      return is_given && found->second.is<Unknown>() ? given->second : found->second;
  }
  return is_given ? given->second : path_or_constant(name);
}

Value Evaluator::evaluate_or_throw(const Node& node, Scope& scope) {
  const Nesting nesting(*this);
  spend(1);
  Value value;
  switch (node.kind) {
    case Of::Absent: return {};
    case Of::Name: return look_up(node.text, scope);
    case Of::Number: return number_literal(node.text);
    case Of::String: return {node.text};
    case Of::Attribute: return attribute_of(evaluate(node.items[0], scope), node.text);
    case Of::Conditional: return evaluate(node.items[evaluate(node.items[1], scope).truth() ? 0 : 2], scope);
    case Of::Walrus: return scope.names[node.text] = evaluate(node.items[0], scope);
    case Of::Lambda: return {Closure{nullptr, &node, &scope}};
    case Of::Keyword:
    case Of::Starred: throw ScriptError("script-syntax", "a `*` cannot stand here");
    case Of::Call: value = evaluate_call(node, scope); break;
    case Of::Subscript: value = subscript(node, scope); break;
    case Of::Unary:
    case Of::Binary: value = operate(node, scope); break;
    case Of::Slice:
    case Of::List:
    case Of::Tuple: value = list_of(evaluate_items(node.items, scope)); break;
    case Of::Dict: {
      const Dict dict = {new_list(), new_list()};
      for (size_t k = 0; k < node.items.size(); ++k)
        (k % 2 == 0 ? dict.keys : dict.values)->push_back(evaluate(node.items[k], scope));
      return {dict};
    }
    case Of::Comprehension: {
      std::vector<Value> results;
      comprehend(node, 1, scopes_.emplace_back(&scope), results);
      value = list_of(std::move(results));
      break;
    }
  }
  if (value.is<List>()) spend(lists_.emplace_back(*value.as<List>())->size());
  return value;
}

std::vector<Value> Evaluator::evaluate_items(std::span<const Node> nodes, Scope& scope) {
  std::vector<Value> items;
  for (const Node& node : nodes) {
    if (node.kind == Of::Starred) {
      const Value many = evaluate(node.items[0], scope);
      spend(many.items().size());
      items.insert(items.end(), many.items().begin(), many.items().end());
    } else if (node.kind != Of::Keyword) {
      items.push_back(evaluate(node, scope));
    }
  }
  return items;
}

void Evaluator::comprehend(const Node& node, size_t clause, Scope& scope, std::vector<Value>& results) {
  if (clause == node.items.size()) return results.push_back(evaluate_or_throw(node.items[0], scope));
  const std::vector<Value> items = evaluate(node.items[clause + 1], scope).items();
  const Node& condition = node.items[clause + 2];
  for (const Value& item : items) {
    spend(1);
    assign(node.items[clause], item, scope);
    if (condition.kind == Of::Absent || evaluate(condition, scope).truth())
      comprehend(node, clause + 3, scope, results);
  }
}

Value Evaluator::attribute_of(const Value& owner, const std::string& name) {
  if (owner.is<Unknown>()) return owner;
  if (const auto* path = owner.as<Path>()) {
    spend(path->text.size() / 16);
    return path_or_constant(cat(path->text, '.', name));
  }
  if (const auto* method = owner.as<Method>()) {
    spend(method->name.size() / 16);
    return {Method{method->self, cat(method->name, '.', name)}};
  }
  if (const auto* instance = owner.as<Instance*>()) {
    const auto& names = (*instance)->attributes.names;
    const auto found = names.find(name);
    if (found != names.end() && !found->second.is<Closure>()) return found->second;
  }
  if (const auto* tensor = owner.as<TorchTensor>()) {
    if (std::optional<Value> known = torch_attribute(*tensor, name)) return *known;
  }
  if (name == "ndim" && owner.is<TensorId>()) return definition_->call_method(owner, {name}, line_);
  return {Method{std::make_shared<const Value>(owner), name}};
}

Value Evaluator::subscript(const Node& node, Scope& scope) {
  const Value owner = evaluate(node.items[0], scope);
  const Value place = evaluate(node.items[1], scope);
  const Of kind = node.items[1].kind;
  if (const auto* tensor = owner.as<TorchTensor>())
    return torch_subscript(*tensor, kind == Of::Tuple ? place.items() : std::vector{place});
  const std::vector<Value>& items = owner.items();
  if (const auto* dict = owner.as<Dict>()) {
    const auto key = std::ranges::find_if(items, [&](const Value& one) { return same_value(one, place); });
    if (key == items.end()) place.expected("a key of the dictionary");
    return (*dict->values)[key - items.begin()];
  }
  if (kind != Of::Slice) return items[position_among(place.integer(), items.size(), "index")];
  const SlicePlaces taken = slice_places(place.items(), std::ssize(items));
  std::vector<Value> part;
  part.reserve(taken.count);
  for (int64_t k = 0; k < taken.count; ++k) part.push_back(items[taken.first + k * taken.step]);
  return list_of(std::move(part));
}

Value Evaluator::operate(const Node& node, Scope& scope) {
  if (node.text == "and" || node.text == "or") {
    const Value left = evaluate(node.items[0], scope);
    return left.truth() == (node.text == "or") ? left : evaluate(node.items[1], scope);
  }
  const std::vector<Value> operands = evaluate_items(node.items, scope);
  const std::string op = op_for_operator(node.text, operands.size());
  const bool asks_identity =
      (op == "ops.eq" || op == "ops.ne") && is_live(open_) && definition_->schedule().has_begun();
  if (!op.empty() && !asks_identity && std::ranges::any_of(operands, is_of_fusion) &&
      !std::ranges::any_of(operands, &Value::is<List>))
    return definition_->call({op, operands}, node.line);
  return operands.size() == 1 ? unary_operator(node.text, operands[0])
                              : binary_operator(node.text, operands[0], operands[1]);
}

Value Evaluator::evaluate_call(const Node& node, Scope& scope) {
  const Value callee = evaluate(node.items[0], scope);
  if (callee.is<Path>() && callee.as<Path>()->text == "print") return {};
  const std::span<const Node> arguments = std::span(node.items).subspan(1);
  Call call = {.name = node.items[0].text, .positional = evaluate_items(arguments, scope)};
  for (const Node& argument : arguments) {
    if (argument.kind != Of::Keyword) continue;
    const Value value = evaluate(argument.items[0], scope);
    if (!argument.text.empty()) {
      call.keywords.emplace_back(argument.text, value);
      continue;
    }
    if (!value.is<Dict>()) value.expected("a dictionary");
    for (size_t k = 0; k < value.items().size(); ++k) {
      if (!value.items()[k].is<std::string>()) value.items()[k].expected("a string");
      call.keywords.emplace_back(*value.items()[k].as<std::string>(), (*value.as<Dict>()->values)[k]);
    }
  }
  line_ = node.line;
  return call_value(callee, std::move(call));
}

Value Evaluator::call_value(const Value& callee, Call call) {
  if (const auto* closure = callee.as<Closure>()) return call_closure(*closure, call);
  if (const auto* method = callee.as<Method>()) {
    call.name = method->name;
    return call_method(*method->self, call);
  }
  if (const auto* path = callee.as<Path>()) {
    call.name = path->text;
    return call_function(call);
  }
  // Such as the method of a fixture, which is a parameter without a value.
  try {
    return call_unknown(call);
  } catch (const ScriptError&) {
    callee.expected("a function");
  }
}

Value Evaluator::call_function(const Call& call) {
  // The oldest dialect fills in a `Fusion` through `FusionDefinition(fusion)`, and executes the former.
  if (call.name == "Fusion" || call.name.ends_with(".Fusion")) return {new_instance()};
  if (call.name.ends_with("FusionDefinition")) {
    const Value fusion = call.positional.empty() ? call.keyword("fusion") : call.positional.front();
    return fusion.is<Instance*>() ? fusion : Value{new_instance()};
  }
  if (call.name == "getattr" && call.positional.size() == 2 && call.positional[1].is<std::string>())
    return attribute_of(call.positional[0], *call.positional[1].as<std::string>());
  if (call.name.ends_with("partial") && !call.positional.empty() && call.positional[0].is<Closure>()) {
    Closure closure = *call.positional[0].as<Closure>();
    Call& bound = partial_calls_.emplace_back(closure.bound != nullptr ? *closure.bound : Call());
    bound.positional.insert(bound.positional.end(), call.positional.begin() + 1, call.positional.end());
    bound.keywords.insert(bound.keywords.begin(), call.keywords.begin(), call.keywords.end());
    spend(bound.positional.size() + bound.keywords.size());
    closure.bound = &bound;
    return {closure};
  }
  if (call.name == "dict" && call.positional.empty()) {
    const Dict dict = {new_list(), new_list()};
    for (const auto& [key, value] : call.keywords) {
      dict.keys->push_back({key});
      dict.values->push_back(value);
    }
    return {dict};
  }
  if (call.name == "filter" || call.name == "map") {
    const std::vector<Value> given = call.bind("function iterable");
    std::vector<Value> results;
    for (const Value& item : std::vector(given[1].items())) {
      const Value result = call_value(given[0], {call.name, {item}});
      if (call.name == "map" || result.truth()) results.push_back(call.name == "map" ? result : item);
    }
    return list_of(std::move(results));
  }
  if (std::optional<Value> result = call_builtin(call)) return *result;
  return call_unknown(call);
}

Value Evaluator::call_method(const Value& self, const Call& call) {
  if (const auto* list = self.as<List>()) return call_list_method(*lists_.emplace_back(*list), call);
  if (const auto* tensor = self.as<TorchTensor>()) return call_torch_method(*tensor, call);
  if (is_of_fusion(self)) return definition_->call_method(self, call, line_);
  if (!self.is<Instance*>()) return call_unknown(call);
  Instance* const instance = *self.as<Instance*>();
  if (const auto own = instance->attributes.names.find(call.name);
      own != instance->attributes.names.end() && own->second.is<Closure>()) {
    Call with_self = call;
    with_self.positional.insert(with_self.positional.begin(), self);
    return call_closure(Closure(*own->second.as<Closure>()), with_self);
  }
  if (call.name.ends_with("execute") || call.name.ends_with("validate")) {
    define_instance(instance);
    note_inputs(instance, call.positional.empty() ? call.keyword("inputs") : call.positional.front());
  } else if (is_live(instance) && Definition::handles(call.name)) {
    return definition_->call(call, line_);
  }
  return call_unknown(call);
}

}  // namespace fusescope::nvfuser
