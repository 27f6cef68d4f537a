// `define_tensor` and its kin: what is declared, held against what the script passes.
#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "formats/nvfuser/builtins.h"
#include "formats/nvfuser/definition.h"

namespace fusescope::nvfuser {
namespace {

using Source = SizeSolver::Source;

struct DeclaredTensor {
  DType dtype = DType::F32;
  std::vector<int64_t> shape;  ///< -1 where it is known only at run time.
  std::vector<size_t> inner_to_outer;
  std::vector<std::optional<bool>> contiguous;  ///< By axis; none for a broadcast.
};

std::vector<size_t> row_major_order(size_t rank) {
  std::vector<size_t> order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  return order;
}

DeclaredTensor declared_by(const Call& call) {
  const std::vector<Value> given =
      call.bind("shape|symbolic_sizes|ndims contiguity|contiguous? dtype? is_cpu? stride_order?");
  // Once only a rank was given, and then the type.
  const bool only_rank = given[0].is<Number>();
  const bool type_is_second = given[1].is<Path>();
  DeclaredTensor declared = {.dtype = given[type_is_second ? 1 : 2].optional_dtype().value_or(DType::F32)};
  declared.shape = only_rank
                       ? std::vector<int64_t>(std::clamp<int64_t>(given[0].integer(), 0, max_rank + 1), -1)
                       : given[0].integers();
  const size_t rank = declared.shape.size();
  if (rank > max_rank) throw ScriptError("rank-limit", cat("a tensor can have at most ", max_rank, " axes"));
  if (std::ranges::any_of(declared.shape, [](int64_t extent) { return extent < -1; }))
    throw ScriptError("negative-extent", "an entry of `shape` is -1, 0 or more");

  declared.inner_to_outer = row_major_order(rank);
  if (given[4].truth()) {
    const std::vector<int64_t> order = given[4].integers();
    if (order.size() != rank) throw ScriptError("wrong-length", "`stride_order` needs one entry an axis");
    for (size_t axis = 0; axis < rank; ++axis)
      declared.inner_to_outer[position_among(order[axis], rank)] = axis;
    if (!std::ranges::is_permutation(declared.inner_to_outer, row_major_order(rank)))
      throw ScriptError("repeated-axis", "`stride_order` names a place twice");
  }
  const bool is_listed = given[1].is<List>() && given[1].truth();
  if (is_listed && given[1].items().size() != rank)
    throw ScriptError("wrong-length", "`contiguity` needs one entry an axis");
  declared.contiguous.resize(rank);
  for (size_t place = 0; place < rank; ++place) {
    const size_t axis = declared.inner_to_outer[place];
    const Value& entry = is_listed ? given[1].items()[rank - 1 - place] : given[1];
    if (declared.shape[axis] != 1 && !(is_listed && entry.is<None>()))
      declared.contiguous[axis] = !type_is_second && entry.truth();
  }
  return declared;
}

/// The axis whose stride breaks what `contiguity` promises.
std::optional<size_t> broken_promise(const DeclaredTensor& declared, const TorchTensor& passed) {
  int64_t dense = 1;
  for (const size_t axis : declared.inner_to_outer) {
    if (!declared.contiguous[axis] || passed.shape[axis] <= 1) continue;
    if (*declared.contiguous[axis] && passed.strides[axis] != dense) return axis;
    if (__builtin_mul_overflow(passed.strides[axis], passed.shape[axis], &dense)) break;
  }
  return std::nullopt;
}

/// Dense in the declared order.
std::vector<Expr> declared_strides(const DeclaredTensor& declared, const std::vector<Expr>& shape) {
  std::vector<Expr> strides(shape.size());
  Expr dense = 1;
  for (const size_t axis : declared.inner_to_outer) {
    if (!declared.contiguous[axis]) continue;
    strides[axis] = dense;
    dense = dense * shape[axis];
  }
  return strides;
}

/// The passed strides in terms of the extents, so that gaps stay gaps when a size changes.
std::vector<Expr> passed_strides(const TorchTensor& passed, const std::vector<Expr>& shape,
                                 const SizeSolver& sizes) {
  std::vector<size_t> order = row_major_order(shape.size());
  std::ranges::stable_sort(order, {}, [&](size_t axis) { return passed.strides[axis]; });
  std::vector<Expr> strides(shape.size());
  Expr span = 1;
  for (const size_t axis : order) {
    const int64_t stride = passed.strides[axis];
    if (passed.shape[axis] <= 1 || stride == 0) continue;
    const int64_t inner = sizes.value(span);
    strides[axis] = stride % inner == 0 ? span * (stride / inner)
                    : stride > inner    ? span + (stride - inner)
                                        : Expr(stride);
    span = strides[axis] * shape[axis];
  }
  return strides;
}

/// None where they are the default. The stride of an axis of 1 means nothing.
std::vector<Expr> unless_row_major(std::vector<Expr> strides, const std::vector<Expr>& shape) {
  const std::vector<Expr> usual = row_major_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is(1)) strides[axis] = usual[axis];
  }
  return strides == usual || product(shape).is(0) ? std::vector<Expr>() : strides;
}

Expr input_extent(SizeSolver& sizes, int64_t value, Source source) {
  return value <= 1 ? Expr(value) : sizes.fresh(value, source);
}

std::optional<std::pair<double, double>> range_as(DType type, const TorchTensor& passed) {
  return type == passed.dtype && type != DType::Bool ? passed.range : std::nullopt;
}

std::string why_missing(const Value& input, std::string_view if_absent) {
  const auto* unknown = input.as<Unknown>();
  if (unknown == nullptr) return std::string(if_absent);
  return cat("an input is not known (line ", unknown->why->line, ": ", unknown->why->message, ')');
}

}  // namespace

Value Definition::next_input() {
  const size_t at = next_input_++;
  if (!inputs_ || inputs_->empty()) return {};
  if (inputs_->size() == 1 && inputs_->front().is<Unknown>()) return inputs_->front();
  return at < inputs_->size() ? (*inputs_)[at] : Value();
}

Value Definition::tensor_like(const TorchTensor& tensor, bool is_static) {
  RecordedTensor input = {.dtype = tensor.dtype, .range = range_as(tensor.dtype, tensor)};
  for (const int64_t value : tensor.shape)
    input.shape.push_back(
        input_extent(recording_.sizes, value, is_static ? Source::Fixed : Source::Argument));
  input.strides = unless_row_major(passed_strides(tensor, input.shape, recording_.sizes), input.shape);
  return {recording_.add_tensor(std::move(input))};
}

Value Definition::define_tensor(const Call& call) {
  const Value next = next_input();
  const auto* passed = next.as<TorchTensor>();
  const Value second = call.positional.size() > 1 ? call.positional[1] : call.keyword("strides");
  const auto is_stride = [](const Value& entry) {
    return entry.is<Number>() && std::holds_alternative<int64_t>(entry.number());
  };
  if (!call.keyword("sizes").is<None>() ||
      (second.is<List>() && std::ranges::any_of(second.items(), is_stride))) {
    const std::vector<Value> given = call.bind("sizes strides dtype? static_sizes? is_cpu?");
    const TorchTensor dense = {.dtype = given[2].optional_dtype().value_or(DType::F32)};
    const TorchTensor described =
        *call_torch_method(dense, {"as_strided", {given[0], given[1]}}).as<TorchTensor>();
    const bool agrees = passed != nullptr && passed->dtype == described.dtype &&
                        passed->shape.size() == described.shape.size();
    return tensor_like(agrees && !given[3].truth() ? *passed : described, given[3].truth());
  }

  const DeclaredTensor declared = declared_by(call);
  const std::string which = cat("input ", next_input_);
  if (passed == nullptr && (next.is<Number>() || next.is<std::complex<double>>()))
    throw ScriptError("input-mismatch",
                      cat(which, " is declared as a tensor, but the script passes a number"));
  const auto agrees = [](int64_t promised, int64_t extent) { return promised == -1 || promised == extent; };
  if (passed != nullptr && !std::ranges::equal(declared.shape, passed->shape, agrees)) {
    throw ScriptError("input-mismatch",
                      cat(which, " is declared with the shape [", join(declared.shape, ", "),
                          "], but the script passes [", join(passed->shape, ", "), ']'));
  }
  RecordedTensor input = {.dtype = declared.dtype};
  for (size_t axis = 0; axis < declared.shape.size(); ++axis) {
    const int64_t fixed = declared.shape[axis];
    input.shape.push_back(fixed >= 0 ? input_extent(recording_.sizes, fixed, Source::Fixed)
                          : passed != nullptr
                              ? input_extent(recording_.sizes, passed->shape[axis], Source::Argument)
                              : recording_.sizes.guessed());
  }
  if (passed == nullptr) {
    input.strides = unless_row_major(declared_strides(declared, input.shape), input.shape);
    if (std::ranges::contains(declared.shape, -1)) {
      note("guessed-sizes",
           cat(why_missing(next, "the script passes no tensor for an input"), ", so its sizes are guesses"));
    }
    return {recording_.add_tensor(std::move(input))};
  }
  if (passed->dtype != declared.dtype) {
    note("input-mismatch", cat(which, " is declared as ", name_of(declared.dtype), ", but the script passes ",
                               name_of(passed->dtype), "; the declared type is used"));
  }
  if (const std::optional<size_t> axis = broken_promise(declared, *passed)) {
    note("input-mismatch",
         cat("axis ", *axis, " of ", which, " is declared contiguous, but the script passes the strides [",
             join(passed->strides, ", "), "]; those are used"));
  }
  input.strides = unless_row_major(passed_strides(*passed, input.shape, recording_.sizes), input.shape);
  input.range = range_as(declared.dtype, *passed);
  return {recording_.add_tensor(std::move(input))};
}

Value Definition::scalar_input(DType type) {
  const Value passed = next_input();
  if (passed.is<TorchTensor>() && !passed.as<TorchTensor>()->shape.empty()) {
    throw ScriptError("input-mismatch",
                      cat("input ", next_input_, " is declared as a scalar, but the script passes a tensor"));
  }
  // A complex number can be no kernel argument.
  if (is_complex(type)) return {Scalar{.dtype = type, .tensor = recording_.add_tensor({.dtype = type})}};
  if (!passed.is<Number>())
    note("guessed-scalar", cat(why_missing(passed, "the script passes no number for a scalar input"),
                               ", so its value is a guess"));
  Scalar scalar = {.dtype = type,
                   .value = number_as(type, passed.is<Number>() ? passed.number() : Number(1.0))};
  if (is_integer(type)) {
    const int64_t value = as_integer(scalar.value);
    scalar.size = !passed.is<Number>() ? recording_.sizes.guessed()
                                       : input_extent(recording_.sizes, value, Source::Argument);
    scalar.value = recording_.sizes.value(*scalar.size);
  }
  scalar.tensor = recording_.add_tensor({.dtype = type, .value = scalar.value});
  return {scalar};
}

Value Definition::define_scalar(const Call& call) {
  std::vector<Value> given = call.bind("value? dtype?");
  if (given[0].is<Path>() && given[1].is<None>()) std::swap(given[0], given[1]);
  const std::optional<DType> type = given[1].optional_dtype();
  if (given[0].is<None>()) return scalar_input(type.value_or(DType::F64));
  if (const auto* number = given[0].as<std::complex<double>>()) {
    // Any other is refused if an op uses it.
    return number->imag() == 0 ? cast({Number(number->real())}, type.value_or(DType::C128)) : given[0];
  }
  if (type && is_complex(*type)) return cast(given[0], *type);
  const Scalar literal = given[0].scalar();
  return {Scalar{.dtype = type.value_or(literal.dtype),
                 .value = number_as(type.value_or(literal.dtype), literal.value)}};
}

Value Definition::define_vector(const Call& call) {
  const Value values = call.bind("values|size dtype?")[0];
  if (!values.is<Number>()) return list_of(values.items());
  if (values.integer() > 2 * static_cast<int64_t>(max_rank))
    values.expected("a vector of at most two entries an axis");
  std::vector<Value> entries;
  while (std::ssize(entries) < values.integer()) entries.push_back(scalar_input(DType::I64));
  return list_of(std::move(entries));
}

}  // namespace fusescope::nvfuser
