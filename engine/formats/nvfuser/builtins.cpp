#include "formats/nvfuser/builtins.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include "base/text.h"

namespace fusescope::nvfuser {
namespace {

using Complex = std::complex<double>;

[[noreturn]] void cannot(std::string cause) { throw ScriptError("script-value", std::move(cause)); }

bool is_whole_number(const Value& value) {
  return value.is<Number>() && !std::holds_alternative<double>(value.number());
}

Complex complex_of(const Value& value) {
  return value.is<Complex>() ? *value.as<Complex>() : Complex(as_double(value.number()));
}

void check_length(double length) {
  if (length > longest_list) cannot(cat("a list can have at most ", longest_list, " items"));
}

/// Nothing where the result is no integer.
std::optional<int64_t> on_integers(std::string_view sign, int64_t a, int64_t b) {
  int64_t result = 1;
  bool overflows = false;
  if (sign == "&" || sign == "|" || sign == "^") return sign == "&" ? a & b : sign == "|" ? a | b : a ^ b;
  if (sign == "+") {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (sign == "-") {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (sign == "*") {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (sign == "**" && b >= 0) {
    // Past 64 factors only 0, 1 and -1 still fit, and for those the parity decides.
    for (int64_t k = b > 64 ? 64 + b % 2 : b; k > 0; --k)
      overflows |= __builtin_mul_overflow(result, a, &result);
  } else if ((sign == "<<" || sign == ">>") && b >= 0) {
    return sign == ">>" ? a >> std::min<int64_t>(b, 63) : on_integers("*", a, *on_integers("**", 2, b));
  } else if ((sign == "//" || sign == "%") && b != 0) {
    if (b == -1) return sign == "%" ? 0 : on_integers("-", 0, a);
    const int64_t wraps = a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;
    return sign == "%" ? a % b + wraps * b : a / b - wraps;
  } else {
    return std::nullopt;
  }
  if (overflows) cannot("an integer does not fit 64 bits");
  return result;
}

template <class T>
T on_fractions(std::string_view sign, T a, T b) {
  if (sign == "+") return a + b;
  if (sign == "-") return a - b;
  if (sign == "*") return a * b;
  if (sign == "**") return std::pow(a, b);
  if (b == T(0)) cannot("this divides by zero");
  if (sign == "/") return a / b;
  if constexpr (std::is_same_v<T, double>) {
    if (sign == "//") return std::floor(a / b);
    if (sign == "%") return a - b * std::floor(a / b);
  }
  cannot(cat('`', sign, "` does not take these numbers"));
}

Value on_lists(std::string_view sign, const Value& left, const Value& right) {
  if (sign == "*" && !left.is<List>()) return on_lists(sign, right, left);
  if (sign != "+" && sign != "*") cannot(cat('`', sign, "` does not take a list"));
  const std::vector<Value>& repeated = (sign == "+" ? right : left).items();
  const int64_t times = sign == "+" ? 1 : right.integer();
  std::vector<Value> items = sign == "+" ? left.items() : std::vector<Value>();
  check_length(static_cast<double>(items.size()) +
               static_cast<double>(repeated.size()) * static_cast<double>(times));
  for (int64_t k = 0; k < times && !repeated.empty(); ++k)
    items.insert(items.end(), repeated.begin(), repeated.end());
  return list_of(std::move(items));
}

Value real_named(const std::string& text) {
  double real = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, real).ptr != end || text.empty())
    cannot(cat('`', text, "` is not a number"));
  return {Number(real)};
}

Value range_of(const Call& call) {
  const std::vector<Value> given = call.bind("start stop? step?");
  const int64_t start = given[1].is<None>() ? 0 : given[0].integer();
  const int64_t stop = given[given[1].is<None>() ? 0 : 1].integer();
  const int64_t step = given[2].is<None>() ? 1 : given[2].integer();
  if (step == 0) cannot("a step cannot be 0");
  const double count =
      std::ceil((static_cast<double>(stop) - static_cast<double>(start)) / static_cast<double>(step));
  check_length(count);
  std::vector<int64_t> all;
  for (int64_t k = 0; static_cast<double>(k) < count; ++k) all.push_back(start + k * step);
  return list_of(all);
}

Value zipped(const std::vector<Value>& lists) {
  std::vector<Value> rows;
  const auto has_more = [&](const Value& list) { return rows.size() < list.items().size(); };
  while (!lists.empty() && std::ranges::all_of(lists, has_more)) {
    check_length(static_cast<double>(rows.size() * lists.size()));
    std::vector<Value> row;
    row.reserve(lists.size());
    for (const Value& list : lists) row.push_back(list.items()[rows.size()]);
    rows.push_back(list_of(std::move(row)));
  }
  return list_of(std::move(rows));
}

Value cartesian_product(const std::vector<Value>& lists) {
  std::vector<Value> rows = {list_of(std::vector<Value>())};
  for (const Value& list : lists) {
    check_length(static_cast<double>(rows.size() * list.items().size() * lists.size()));
    std::vector<Value> longer;
    for (const Value& row : rows) {
      for (const Value& item : list.items()) longer.push_back(on_lists("+", row, list_of(std::vector{item})));
    }
    rows = std::move(longer);
  }
  return list_of(std::move(rows));
}

Value permutations_of(const Call& call) {
  const std::vector<Value> given = call.bind("iterable r?");
  const std::vector<Value>& items = given[0].items();
  if (!given[1].is<None>() && given[1].integer() != std::ssize(items))
    cannot("only permutations of all the items are evaluated");
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<Value> rows;
  for (bool more = true; more; more = std::ranges::next_permutation(order).found) {
    check_length(static_cast<double>(rows.size() * items.size()));
    std::vector<Value> row;
    row.reserve(order.size());
    for (const size_t at : order) row.push_back(items[at]);
    rows.push_back(list_of(std::move(row)));
  }
  return list_of(std::move(rows));
}

Value extreme(const Call& call) {
  const std::vector<Value>& all = call.positional.size() == 1 ? call.positional[0].items() : call.positional;
  if (all.empty() || !call.keywords.empty()) cannot(cat('`', call.name, "` needs plain numbers"));
  const auto real = [](const Value& value) { return as_double(value.number()); };
  return call.name == "min" ? std::ranges::min(all, {}, real) : std::ranges::max(all, {}, real);
}

std::optional<Value> on_one_list(const Call& call) {
  const std::string& name = call.name;
  const auto only = [&] { return call.bind("iterable")[0].items(); };
  if (name == "len") return integer_value(std::ssize(only()));
  if (name == "list" || name == "tuple" || name == "set" || name == "torch.Size")
    return list_of(call.positional.empty() ? std::vector<Value>() : only());
  if (name == "reversed") {
    const std::vector<Value> items = only();
    return list_of(std::vector(items.rbegin(), items.rend()));
  }
  if (name == "enumerate")
    return zipped({range_of({name, {integer_value(std::ssize(only()))}}), list_of(only())});
  if (name != "sum" && name != "math.prod" && name != "np.prod") return std::nullopt;
  Value total = integer_value(name == "sum" ? 0 : 1);
  for (const Value& item : only()) total = binary_operator(name == "sum" ? "+" : "*", total, item);
  return total;
}

std::optional<Value> on_one_number(const Call& call) {
  const std::string& name = call.name;
  const auto only = [&] { return call.bind("x")[0]; };
  const auto real = [&] { return as_double(only().number()); };
  if (name == "float")
    return only().is<std::string>() ? real_named(*only().as<std::string>()) : Value{Number(real())};
  if (name == "int") return integer_value(as_integer(only().number()));
  if (name == "bool") return flag_value(only().truth());
  if (name == "abs") return real() < 0 ? unary_operator("-", only()) : only();
  if (name == "math.ceil") return integer_value(as_integer(std::ceil(real())));
  if (name == "math.floor") return integer_value(as_integer(std::floor(real())));
  if (name == "math.sqrt" || name == "np.sqrt") return Value{Number(std::sqrt(real()))};
  if (name == "math.exp") return Value{Number(std::exp(real()))};
  if (name == "math.log") return Value{Number(std::log(real()))};
  return std::nullopt;
}

}  // namespace

Value number_literal(std::string_view text) {
  std::string digits = lower_case(text);
  std::erase(digits, '_');
  if (digits.ends_with('j'))
    return {Complex(0, as_double(real_named(digits.substr(0, digits.size() - 1)).number()))};
  const bool is_hexadecimal = digits.starts_with("0x");
  if (!is_hexadecimal && digits.find_first_of(".e") != std::string::npos) return real_named(digits);
  int64_t integer = 0;
  const char* const end = digits.data() + digits.size();
  const auto read =
      std::from_chars(digits.data() + (is_hexadecimal ? 2 : 0), end, integer, is_hexadecimal ? 16 : 10);
  if (read.ec != std::errc() || read.ptr != end) cannot(cat('`', text, "` is not an integer of 64 bits"));
  return integer_value(integer);
}

Value unary_operator(std::string_view sign, const Value& operand) {
  if (sign == "not") return flag_value(!operand.truth());
  if (sign == "~") return integer_value(~operand.integer());
  if (sign == "+") return operand;
  if (operand.is<Complex>()) return {-complex_of(operand)};
  return is_whole_number(operand) ? integer_value(*on_integers("-", 0, operand.integer()))
                                  : Value{Number(-as_double(operand.number()))};
}

bool same_value(const Value& a, const Value& b, int depth) {
  const auto is_open = [](const Value& value) {
    return value.is<Unknown>() || value.is<Method>() ||
           (value.is<Path>() && !value.as<Path>()->text.contains('.'));
  };
  if (is_open(a) || is_open(b)) (is_open(a) ? a : b).expected("a value to compare");
  if (a.held.index() != b.held.index()) return false;
  if (a.is<None>()) return true;
  if (a.is<Number>())
    return is_whole_number(a) && is_whole_number(b) ? a.integer() == b.integer()
                                                    : complex_of(a) == complex_of(b);
  if (a.is<std::string>()) return *a.as<std::string>() == *b.as<std::string>();
  if (a.is<TensorId>()) return *a.as<TensorId>() == *b.as<TensorId>();
  if (a.is<Staged>()) return a.as<Staged>()->number == b.as<Staged>()->number;
  if (a.is<Path>()) {
    const std::string& x = a.as<Path>()->text;
    const std::string& y = b.as<Path>()->text;
    if (x.ends_with(y) || y.ends_with(x)) return true;
    return x.starts_with("torch.") && y.starts_with("torch.") && a.dtype() == b.dtype();
  }
  if (!a.is<List>() || depth > 1) a.expected("a value to compare");
  return std::ranges::equal(a.items(), b.items(),
                            [&](const Value& x, const Value& y) { return same_value(x, y, depth + 1); });
}

Value binary_operator(std::string_view sign, const Value& left, const Value& right) {
  if (sign == "==" || sign == "is") return flag_value(same_value(left, right));
  if (sign == "!=" || sign == "is not") return flag_value(!same_value(left, right));
  if (sign == "in" || sign == "not in") {
    const auto is_left = [&](const Value& item) { return same_value(left, item); };
    return flag_value(std::ranges::any_of(right.items(), is_left) == (sign == "in"));
  }
  if (left.is<List>() || right.is<List>()) return on_lists(sign, left, right);
  // Inputs are often scaled. That changes only their values, which are generated anyway.
  if (const auto* tensor = (left.is<Number>() ? right : left).as<TorchTensor>();
      tensor != nullptr && is_float(tensor->dtype) && (left.is<Number>() || right.is<Number>()) &&
      (sign == "*" || sign == "/" || sign == "+" || sign == "-"))
    return {TorchTensor{tensor->dtype, tensor->shape, tensor->strides}};
  if (left.is<Complex>() || right.is<Complex>())
    return {on_fractions(sign, complex_of(left), complex_of(right))};
  const double a = as_double(left.number());
  const double b = as_double(right.number());
  if (sign == "<" || sign == ">=") return flag_value(sign == "<" ? a < b : a >= b);
  if (sign == ">" || sign == "<=") return flag_value(sign == ">" ? a > b : a <= b);
  if (is_whole_number(left) && is_whole_number(right)) {
    if (const auto result = on_integers(sign, left.integer(), right.integer())) return integer_value(*result);
  }
  return {Number(on_fractions(sign, a, b))};
}

SlicePlaces slice_places(std::span<const Value> bounds, int64_t count) {
  const int64_t step = bounds[2].is<None>() ? 1 : std::clamp(bounds[2].integer(), -count - 1, count + 1);
  if (step == 0) cannot("a step cannot be 0");
  const int64_t before = step < 0 ? -1 : 0;
  const auto bound = [&](const Value& given, bool is_low) {
    if (given.is<None>()) return is_low ? before : count + before;
    return std::clamp(given.integer() + (given.integer() < 0 ? count : 0), before, count + before);
  };
  const int64_t first = bound(bounds[0], step > 0);
  const int64_t span = (bound(bounds[1], step < 0) - first) * (step < 0 ? -1 : 1);
  return {first, span <= 0 ? 0 : (span - 1) / std::abs(step) + 1, step};
}

std::optional<Value> call_builtin(const Call& call) {
  const std::string& name = call.name;
  if (name == "range") return range_of(call);
  if (name == "itertools.product" && call.keywords.empty()) return cartesian_product(call.positional);
  if (name == "itertools.permutations") return permutations_of(call);
  if (name == "zip") return zipped(call.positional);
  if (name == "min" || name == "max") return extreme(call);
  if (name == "pytest.param" && !call.positional.empty())
    return call.positional.size() == 1 ? call.positional[0] : list_of(call.positional);
  if (name == "complex") {
    const std::vector<Value> parts = call.bind("real imag?");
    return Value{
        Complex(as_double(parts[0].number()), parts[1].is<None>() ? 0 : as_double(parts[1].number()))};
  }
  if (name.ends_with("torch_dtype_to_nvfuser_dtype")) {
    const Value type = call.bind("dtype")[0];
    const std::string spelled = nvfuser_type_name(type.dtype());
    return spelled.empty() ? type : Value{Path{spelled}};
  }
  return on_one_list(call).or_else([&] { return on_one_number(call); }).or_else([&] {
    return call_torch(call);
  });
}

Value call_list_method(std::vector<Value>& items, const Call& call) {
  if (call.name == "copy") return list_of(items);
  if (call.name == "append") {
    items.push_back(call.bind("item")[0]);
  } else if (call.name == "extend") {
    items = on_lists("+", list_of(items), call.bind("items")[0]).items();
  } else if (call.name == "insert") {
    const std::vector<Value> given = call.bind("index item");
    items.insert(
        items.begin() + slice_places(std::array{given[0], Value(), Value()}, std::ssize(items)).first,
        given[1]);
  } else if (call.name == "reverse") {
    std::ranges::reverse(items);
  } else if (call.name == "pop") {
    const Value given = call.bind("index?")[0];
    const auto at =
        items.begin() + position_among(given.is<None>() ? -1 : given.integer(), items.size(), "index");
    Value item = *at;
    items.erase(at);
    return item;
  } else {
    cannot(cat("a list's `", call.name, "` is not evaluated"));
  }
  return {};
}

}  // namespace fusescope::nvfuser
