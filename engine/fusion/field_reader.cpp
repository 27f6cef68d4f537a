#include "fusion/field_reader.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <ranges>

#include "algebra/parse.h"
#include "algebra/print.h"
#include "base/text.h"
#include "fusion/line.h"

namespace fusescope {
namespace {

/// Offers the parser only the sizes that the text names, since a fusion may have thousands.
Result<Expr> parse_with_sizes(const Fusion& fusion, const std::string& text) {
  if (fusion.find_size(text) != nullptr) return size_symbol(text);
  std::vector<std::string> names;
  const auto are_joined = [](char a, char b) { return is_name_letter(a) && is_name_letter(b); };
  for (const auto letters : std::views::chunk_by(text, are_joined)) {
    if (const Size* size = fusion.find_size(std::string_view(letters))) names.push_back(size->name);
  }
  return parse_expr(text, names);
}

}  // namespace

void reject(std::string_view path, std::string_view code, std::string message) {
  fail({.code = std::string(code), .message = std::move(message), .place = {.path = std::string(path)}});
}

void Item::expected(std::string_view what) const {
  std::string found = "a list";
  if (term.number() != nullptr) found = to_string(*term.number());
  if (term.word() != nullptr) found = cat("\"", *term.word(), "\"");
  reject(path, "wrong-value-kind", cat("expected ", what, ", but found ", found));
}

const std::string& Item::word() const {
  if (term.word() == nullptr) expected("a name");
  return *term.word();
}

bool Item::flag() const {
  if (term.number() == nullptr || !std::holds_alternative<bool>(*term.number())) expected("true or false");
  return std::get<bool>(*term.number());
}

int64_t Item::integer() const {
  const Number* value = term.number();
  if (value == nullptr || std::holds_alternative<bool>(*value)) expected("an integer");
  const double* real = std::get_if<double>(value);
  if (real != nullptr && (*real != std::floor(*real) || std::abs(*real) > 0x1p53)) expected("an integer");
  return as_integer(*value);
}

std::optional<Number> Item::try_number() const {
  if (term.number() != nullptr) return *term.number();
  if (term.word() == nullptr) return std::nullopt;
  const std::string word = lower_case(*term.word());
  if (word == "inf" || word == "infinity") return std::numeric_limits<double>::infinity();
  if (word == "-inf" || word == "-infinity") return -std::numeric_limits<double>::infinity();
  if (word == "nan") return std::numeric_limits<double>::quiet_NaN();
  return std::nullopt;
}

Number Item::number() const {
  const std::optional<Number> value = try_number();
  if (!value) expected("a number");
  return *value;
}

std::optional<DType> dtype_spelled(std::string_view word) {
  constexpr std::array<std::pair<std::string_view, DType>, 6> aliases = {{
      {"long", DType::I64},
      {"fp16", DType::F16},
      {"half", DType::F16},
      {"fp32", DType::F32},
      {"fp64", DType::F64},
      {"double", DType::F64},
  }};
  const std::string lowered = lower_case(word);
  // Bare `float` and `int` are left out: they have 32 bits in PyTorch and 64 in NumPy.
  if (lowered == "torch.float") return DType::F32;
  if (lowered == "torch.int") return DType::I32;
  std::string_view bare = lowered;
  for (const std::string_view prefix : {"torch.", "np.", "numpy."}) {
    if (bare.starts_with(prefix)) bare.remove_prefix(prefix.size());
  }
  for (const DType type : dtype_table.keys()) {
    if (dtype_table[type].torch == bare) return type;
  }
  const auto* alias = std::ranges::find(aliases, bare, &std::pair<std::string_view, DType>::first);
  return alias != aliases.end() ? alias->second : parse_dtype(bare);
}

DType Item::dtype() const {
  if (term.word() == nullptr) expected("a type such as \"f32\"");
  if (const std::optional<DType> type = dtype_spelled(word())) return *type;
  std::string hint = did_you_mean(word(), {dtype_names.begin(), dtype_names.end()});
  if (const std::string bare = lower_case(word()); bare == "float" || bare == "int")
    hint = cat("; it has 32 bits in PyTorch and 64 in NumPy, so write ", bare[0], "32 or ", bare[0], "64");
  if (lower_case(word()).contains("fp8") || lower_case(word()).contains("float8") ||
      lower_case(word()) == "f8")
    hint = "; write f8e4m3 or f8e5m2";
  if (hint.empty()) hint = "; the types are " + join(dtype_names, " ");
  reject(path, "unknown-type", cat("unknown type `", word(), "`", hint));
}

Expr Item::expr() const {
  if (term.list() != nullptr) expected("an integer or an expression of sizes");
  if (term.number() != nullptr) return integer();
  Result<Expr> parsed = parse_with_sizes(fusion, word());
  if (!parsed) parsed = parse_expr(word(), size_names(fusion));  // For the nearest spelling.
  if (!parsed) reject(path, parsed.error().code, parsed.error().message);
  return *parsed;
}

TensorId Item::tensor() const {
  if (const TensorId found = fusion.find(word())) return found;
  reject(path, "unknown-tensor",
         cat("there is no tensor `", word(), "`", did_you_mean(word(), tensor_names(fusion))));
}

Operand Item::operand() const {
  if (term.list() != nullptr) expected("a name or a number");
  if (term.number() != nullptr) return *term.number();
  if (const TensorId found = fusion.find(word())) return found;
  if (const Result<Expr> size = parse_with_sizes(fusion, word())) {
    return size->is_constant() ? Operand(Number(size->constant())) : Operand(*size);
  }
  if (const std::optional<Number> value = try_number()) return *value;
  reject_if_nested(word(), path);
  std::vector<std::string> names = size_names(fusion);
  for (const Tensor& tensor : fusion.tensors) names.push_back(tensor.name);
  reject(path, "unknown-tensor",
         cat("no tensor or size `", word(), "` is defined before this op", did_you_mean(word(), names)));
}

int Item::axis(size_t rank) const {
  const int64_t given = integer();
  const auto count = static_cast<int64_t>(rank);
  if (given < -count || given >= count) {
    reject(path, "axis-out-of-range",
           cat("axis ", given, " is out of range for rank ", count,
               count == 0 ? "" : cat("; use ", -count, " to ", count - 1)));
  }
  return static_cast<int>(given < 0 ? given + count : given);
}

std::vector<Item> Item::items() const {
  if (term.list() == nullptr) return {*this};
  std::vector<Item> entries;
  for (const Term& entry : *term.list())
    entries.push_back({entry, cat(path, "[", entries.size(), "]"), fusion});
  return entries;
}

std::vector<Item> Item::one_per_axis(size_t rank) const {
  std::vector<Item> entries = items();
  if (entries.size() != rank) {
    reject(path, "wrong-length",
           cat("`", path, "` needs one entry for each of ", count_of(rank, "axis", "axes"), ", but has ",
               entries.size()));
  }
  return entries;
}

std::vector<int> Item::axes(size_t rank) const {
  std::vector<int> result;
  for (const Item& entry : items()) {
    const int axis = entry.axis(rank);
    if (std::ranges::contains(result, axis)) {
      reject(entry.path, "repeated-axis", cat("axis ", axis, " is listed twice"));
    }
    result.push_back(axis);
  }
  return result;
}

void FieldReader::allow_only(const std::vector<std::string>& keys, std::string_view owner) const {
  for (const Field& field : fields_) {
    if (find_field(fields_, field.key) != &field.value) {
      reject(field.key, "repeated-key", cat("`", field.key, "` is given twice"));
    }
    if (std::ranges::contains(keys, field.key)) continue;
    const bool pytorch_axes = field.key == "dim" || field.key == "dims";
    std::string hint = did_you_mean(pytorch_axes ? "axes" : field.key, keys);
    if (hint.empty()) hint = "; it takes " + join(keys, ", ");
    reject(field.key, "unknown-key", cat(owner, " has no key `", field.key, "`", hint));
  }
}

std::optional<Item> FieldReader::find(std::string_view key) const {
  const Term* term = find_field(fields_, key);
  if (term == nullptr) return std::nullopt;
  return Item{*term, std::string(key), fusion_};
}

Item FieldReader::get(std::string_view key) const {
  const std::optional<Item> item = find(key);
  if (!item) reject("", "missing-key", cat("`", key, "` is missing"));
  return *item;
}

std::vector<std::string> size_names(const Fusion& fusion) {
  std::vector<std::string> names;
  names.reserve(fusion.sizes.size());
  for (const Size& size : fusion.sizes) names.push_back(size.name);
  return names;
}

std::vector<std::string> tensor_names(const Fusion& fusion) {
  std::vector<std::string> names;
  for (const Tensor& tensor : fusion.tensors) names.push_back(tensor.name);
  return names;
}

std::string shape_text(std::span<const Expr> shape) {
  return cat("[", join(shape, ", ", [](const Expr& extent) { return to_string(extent); }), "]");
}

}  // namespace fusescope
