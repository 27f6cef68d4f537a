#include "fusion/formula_functions.h"

#include <algorithm>

#include "base/text.h"
#include "fusion/op_table.h"

namespace fusescope::formula {
namespace {

struct Parameter {
  std::string_view name;
  std::string_view otherwise;  ///< A formula; empty if it must be given.
};

/// Its steps are formulas, each of which gives a name a value.
struct Composite {
  std::string_view name;
  std::vector<Parameter> parameters;
  std::vector<std::pair<std::string_view, std::string_view>> steps;
  bool works_in_f32 = false;  ///< As PyTorch does for a 16-bit `x`, so that only the result is rounded.
};

const std::vector<Composite>& composites() {
  const Parameter x{"x"};
  const Parameter last{"dim", "-1"};
  const std::pair<std::string_view, std::string_view> centered{"centered", "x - max(x, dim, True)"};
  static const std::vector<Composite> table = {
      {"softmax", {x, last}, {centered, {"e", "exp(centered)"}, {"y", "e / sum(e, dim, True)"}}, true},
      {"log_softmax", {x, last}, {centered, {"y", "centered - log(sum(exp(centered), dim, True))"}}, true},
      {"silu", {x}, {{"y", "x * sigmoid(x)"}}, true},
      {"gelu", {x}, {{"y", "x * 0.5 * (1 + erf(x * 0.7071067811865476))"}}, true},
      {"gelu_tanh",
       {x},
       {{"y", "x * 0.5 * (1 + tanh(0.7978845608028654 * (x + 0.044715 * (x * x * x))))"}},
       true},
      {"softplus", {x}, {{"y", "where(x > 20, x, log1p(exp(x)))"}}, true},
      {"leaky_relu", {x, {"negative_slope", "0.01"}}, {{"y", "where(x > 0, x, x * negative_slope)"}}},
      {"square", {x}, {{"y", "x * x"}}},
      {"masked_fill", {x, {"mask"}, {"value"}}, {{"y", "where(mask, value, x)"}}},
      {"rms_norm",
       {x, {"weight", "None"}, {"eps", "1e-6"}, last},
       {{"y", "x * rsqrt(mean(x * x, dim, True) + eps) * weight"}},
       true},
      {"layer_norm",
       {x, {"weight", "None"}, {"bias", "None"}, {"eps", "1e-5"}, last},
       {{"centered", "x - mean(x, dim, True)"},
        {"y", "centered * rsqrt(mean(centered * centered, dim, True) + eps) * weight + bias"}},
       true},
      {"var",
       {x, {"dim", "None"}, {"keepdim", "False"}, {"correction", "1"}},
       {{"y", "var_mean(x, dim=dim, keepdim=keepdim, correction=correction)"}}},
      {"std",
       {x, {"dim", "None"}, {"keepdim", "False"}, {"correction", "1"}},
       {{"y", "sqrt(var(x, dim, keepdim, correction))"}},
       true},
  };
  return table;
}

using Alias = std::pair<std::string_view, std::string_view>;
constexpr std::array<Alias, 8> aliases = {{{"amax", "max"},
                                           {"amin", "min"},
                                           {"clip", "clamp"},
                                           {"concat", "cat"},
                                           {"view", "reshape"},
                                           {"mm", "matmul"},
                                           {"bmm", "matmul"},
                                           {"clone", "set"}}};
using Cast = std::pair<std::string_view, DType>;
constexpr std::array<Cast, 7> casts = {{{"float", DType::F32},
                                        {"half", DType::F16},
                                        {"bfloat16", DType::BF16},
                                        {"double", DType::F64},
                                        {"int", DType::I32},
                                        {"long", DType::I64},
                                        {"bool", DType::Bool}}};

std::optional<Value> take_named(Arguments& arguments, std::string_view key) {
  const auto found = std::ranges::find(arguments.named, key, &std::pair<std::string, Value>::first);
  if (found == arguments.named.end()) return std::nullopt;
  Value value = std::move(found->second);
  arguments.named.erase(found);
  return value;
}

Variables bind_arguments(Builder& builder, std::string_view name, std::span<const Parameter> parameters,
                         Arguments arguments, const Evaluate& evaluate) {
  const std::string usage = cat("; write ", name, '(',
                                join(parameters, ", ",
                                     [](const Parameter& one) {
                                       return cat(one.name, one.otherwise.empty() ? "" : "=", one.otherwise);
                                     }),
                                ')');
  if (arguments.positional.size() > parameters.size())
    reject("", "operand-count", cat('`', name, "` is given too many arguments", usage));
  for (auto& [key, value] : arguments.named) key = key == "axis" || key == "axes" ? "dim" : key;
  Variables variables;
  for (const Parameter& parameter : parameters) {
    std::optional<Value> value = variables.size() < arguments.positional.size()
                                     ? arguments.positional[variables.size()]
                                     : take_named(arguments, parameter.name);
    if (!value && parameter.otherwise.empty())
      reject("", "missing-key", cat('`', name, "` needs `", parameter.name, '`', usage));
    variables[std::string(parameter.name)] =
        builder.settled(value ? *value : evaluate(parameter.otherwise, {}));
  }
  if (!arguments.named.empty())
    reject("", "unknown-key",
           cat('`', name, "` has no use for `", arguments.named.front().first, '`', usage));
  return variables;
}

/// `F.layer_norm(x, (N,), weight)` has the shape of its last axes in second place.
void take_normalized_shape(Arguments& arguments) {
  std::optional<Value> shape = take_named(arguments, "normalized_shape");
  std::vector<Value>& given = arguments.positional;
  if (!shape && given.size() > 1 && given[1].as<Value::List>() != nullptr) {
    shape = given[1];
    given.erase(given.begin() + 1);
  }
  if (!shape || shape->as<Value::List>() == nullptr) return;
  Value::List axes;
  for (int64_t axis = -std::ssize(*shape->as<Value::List>()); axis < 0; ++axis) axes.push_back(integer(axis));
  arguments.named.emplace_back("dim", Value{axes});
}

Value expand(Builder& builder, const Composite& composite, Arguments arguments, const Evaluate& evaluate) {
  if (composite.name.ends_with("_norm")) take_normalized_shape(arguments);
  Variables variables =
      bind_arguments(builder, composite.name, composite.parameters, std::move(arguments), evaluate);
  const DType type = builder.tensor_of(variables.at("x"), cat('`', composite.name, '`')).dtype;
  const bool widens = composite.works_in_f32 && (type == DType::F16 || type == DType::BF16);
  if (widens) variables["x"] = builder.settled(builder.cast(variables["x"], DType::F32));
  for (const auto& [name, formula] : std::span(composite.steps).first(composite.steps.size() - 1))
    variables[std::string(name)] = builder.settled(evaluate(formula, variables));
  Value result = evaluate(composite.steps.back().second, variables);
  if (widens) result = builder.cast(result, type);
  if (composite.name == "var") result = builder.settled(result);
  if (auto* last = std::get_if<Value::Pending>(&result.what)) last->label = composite.name;
  return result;
}

/// Those that need a tensor's shape or type.
struct Method {
  std::string_view name;
  std::vector<Parameter> parameters;
  Value (*call)(Builder&, Variables&);
};

const std::vector<Method>& methods() {
  static const std::vector<Method> table = {
      {"to",
       {{"x"}, {"dtype"}},
       [](Builder& builder, Variables& given) {
         return builder.cast(given["x"], Item{builder.term_of(given["dtype"]), "", builder.fusion}.dtype());
       }},
      {"type_as",
       {{"x"}, {"other"}},
       [](Builder& builder, Variables& given) {
         return builder.cast(given["x"], builder.tensor_of(given["other"], "`type_as`").dtype);
       }},
      {"transpose",
       {{"x"}, {"dim0"}, {"dim1"}},
       [](Builder& builder, Variables& given) {
         return builder.transpose(given["x"], given["dim0"], given["dim1"]);
       }},
      {"unsqueeze",
       {{"x"}, {"dim"}},
       [](Builder& builder, Variables& given) {
         return builder.op("broadcast", {given["x"]},
                           {{"axes", builder.term_of({Value::List{given["dim"]}})}});
       }},
      {"contiguous", {{"x"}}, [](Builder& /*builder*/, Variables& given) { return given["x"]; }},
      {"arange",
       {{"end"}},
       [](Builder& builder, Variables& given) {
         return builder.op("iota", {}, {{"shape", builder.term_of({Value::List{given["end"]}})}});
       }},
      {"clamp",
       {{"x"}, {"min", "None"}, {"max", "None"}},
       [](Builder& builder, Variables& given) {
         if (given["max"].is_none()) return builder.op("maximum", {given["x"], given["min"]});
         if (given["min"].is_none()) return builder.op("minimum", {given["x"], given["max"]});
         return builder.op("clamp", {given["x"], given["min"], given["max"]});
       }},
  };
  return table;
}

}  // namespace

std::optional<Value> call_function(Builder& builder, std::string_view name, Arguments arguments,
                                   const Evaluate& evaluate) {
  if (const auto* alias = std::ranges::find(aliases, name, &Alias::first); alias != aliases.end())
    name = alias->second;
  const std::vector<Value>& given = arguments.positional;
  if (const auto* cast = std::ranges::find(casts, name, &Cast::first);
      cast != casts.end() && given.size() == 1) {
    if (given[0].is_tensor()) return builder.cast(given[0], cast->second);
    // `float("-inf")`
    if (name == "float")
      return Value{Number(as_double(Item{builder.term_of(given[0]), "", builder.fusion}.number()))};
  }
  if ((name == "max" || name == "min") && given.size() == 2) {
    if (given[0].size() && given[1].size())
      return size_value(name == "max" ? max(*given[0].size(), *given[1].size())
                                      : min(*given[0].size(), *given[1].size()));
    if (given[1].is_tensor()) name = name == "max" ? "maximum" : "minimum";
  }
  if (const std::optional<Value> form =
          name == "gelu" ? take_named(arguments, "approximate") : std::nullopt) {
    const Term word = builder.term_of(*form);
    const Item item{word, "approximate", builder.fusion};
    if (item.word() != "tanh" && item.word() != "none") item.expected("\"tanh\" or \"none\"");
    if (item.word() == "tanh") name = "gelu_tanh";
  }
  if (const auto found = std::ranges::find(methods(), name, &Method::name); found != methods().end()) {
    Variables variables = bind_arguments(builder, name, found->parameters, std::move(arguments), evaluate);
    return found->call(builder, variables);
  }
  if (const auto found = std::ranges::find(composites(), name, &Composite::name); found != composites().end())
    return expand(builder, *found, std::move(arguments), evaluate);
  if (find_op(name) == nullptr) return std::nullopt;
  return builder.call(name, std::move(arguments));
}

std::vector<std::string> function_names() {
  std::vector<std::string> names;
  for (const Composite& composite : composites()) names.emplace_back(composite.name);
  for (const Method& method : methods()) names.emplace_back(method.name);
  for (const Alias& alias : aliases) names.emplace_back(alias.first);
  std::erase_if(names, [](const std::string& name) { return find_op(name) != nullptr; });
  return names;
}

}  // namespace fusescope::formula
