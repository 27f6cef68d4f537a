// The sizes, strides and types of the tensors that a script makes as its inputs.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "formats/nvfuser/builtins.h"
#include "tensor/host_tensor.h"

namespace fusescope::nvfuser {
namespace {

using Sizes = std::vector<int64_t>;

Sizes checked(Sizes sizes) {
  double elements = 1;
  for (const int64_t size : sizes) {
    if (size < 0) throw ScriptError("negative-extent", cat("a size or a stride cannot be ", size));
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (sizes.size() > max_rank || elements > 0x1p56)
    throw ScriptError("tensor-too-large", cat("a tensor has at most ", max_rank, " axes and 2^56 elements"));
  return sizes;
}

TorchTensor dense(DType dtype, const Sizes& shape, std::optional<std::pair<double, double>> range = {}) {
  return {dtype, checked(shape), dense_strides(shape), range};
}

/// Given loose, or as one list.
Sizes sizes_in(const Call& call, size_t first = 0) {
  for (const std::string_view key : {"size", "shape", "dims"}) {
    if (!call.keyword(key).is<None>()) return call.keyword(key).integers();
  }
  first = std::min(first, call.positional.size());
  if (call.positional.size() == first + 1) return call.positional[first].integers();
  return list_of(std::vector(call.positional.begin() + first, call.positional.end())).integers();
}

DType type_of_literal(const Value& value) {
  if (value.is<std::complex<double>>()) return DType::C64;
  const Number number = value.number();
  return std::holds_alternative<bool>(number)     ? DType::Bool
         : std::holds_alternative<double>(number) ? DType::F32
                                                  : DType::I64;
}

TorchTensor from_data(Value data) {
  Sizes shape;
  for (; data.is<List>() && shape.size() <= max_rank;
       data = data.items().empty() ? Value{Number(0.0)} : Value(data.items().front()))
    shape.push_back(std::ssize(data.items()));
  return dense(type_of_literal(data), shape);
}

TorchTensor random_integers(const Call& call) {
  std::vector<Value> bounds = call.positional;
  const Value size =
      call.keyword("size").is<None>() && !bounds.empty() ? bounds.back() : call.keyword("size");
  if (call.keyword("size").is<None>() && !bounds.empty()) bounds.pop_back();
  if (!call.keyword("low").is<None>()) bounds.insert(bounds.begin(), call.keyword("low"));
  if (!call.keyword("high").is<None>()) bounds.push_back(call.keyword("high"));
  if (bounds.empty()) throw ScriptError("script-call", "`torch.randint` needs `high`");
  const double low = bounds.size() > 1 ? as_double(bounds.front().number()) : 0;
  return dense(DType::I64, size.integers(),
               std::pair(low, std::max(low, as_double(bounds.back().number()) - 1)));
}

TorchTensor counted(const Call& call) {
  const std::vector<Value> given = Call{call.name, call.positional}.bind("start end? step?");
  const double start = given[1].is<None>() ? 0 : as_double(given[0].number());
  const double end = as_double(given[given[1].is<None>() ? 0 : 1].number());
  const double step = given[2].is<None>() ? 1 : as_double(given[2].number());
  const bool is_real = std::ranges::contains(call.positional, DType::F32, type_of_literal);
  const int64_t count = as_integer(std::ceil((end - start) / step));
  const double last = start + step * static_cast<double>(std::max<int64_t>(count, 1) - 1);
  return dense(is_real ? DType::F32 : DType::I64, {count},
               std::pair(std::min(start, last), std::max(start, last)));
}

TorchTensor made_for_testing(const Call& call) {
  TorchTensor tensor = dense(call.keyword("dtype").dtype(), sizes_in(call));
  const auto bound = [&](std::string_view key, double usual) {
    return call.keyword(key).is<None>() ? usual : as_double(call.keyword(key).number());
  };
  const bool is_whole = is_integer(tensor.dtype);
  const double low = bound("low", tensor.dtype == DType::U8 ? 0 : -9);
  if (tensor.dtype != DType::Bool)
    tensor.range = {low, std::max(low, bound("high", is_whole ? 10 : 9) - (is_whole ? 1 : 0))};
  if (call.keyword("noncontiguous").truth()) {
    for (int64_t& stride : tensor.strides) stride *= 2;
  }
  return tensor;
}

std::optional<TorchTensor> made_by(const Call& call) {
  if (!call.name.starts_with("torch.")) return std::nullopt;
  const std::string name = call.name.substr(call.name.rfind('.') + 1);
  const Value first = call.positional.empty() ? call.keyword("data") : call.positional.front();
  const auto unit = std::pair(0.0, 1.0);
  if (name == "randn" || name == "ones" || name == "zeros" || name == "empty")
    return dense(DType::F32, sizes_in(call));
  if (name == "rand") return dense(DType::F32, sizes_in(call), unit);
  if (name == "randint") return random_integers(call);
  if (name == "arange") return counted(call);
  if (name == "randperm") return counted({call.name, {first}});
  if (name == "make_tensor") return made_for_testing(call);
  if (name == "tensor" || name == "as_tensor")
    return first.is<TorchTensor>() ? *first.as<TorchTensor>() : from_data(first);
  if (name == "full") {
    const Value fill = call.positional.size() > 1 ? call.positional[1] : call.keyword("fill_value");
    return dense(type_of_literal(fill), first.integers());
  }
  if (!name.ends_with("_like") || !first.is<TorchTensor>()) return std::nullopt;
  const auto& like = *first.as<TorchTensor>();
  return dense(like.dtype, like.shape, name == "rand_like" ? std::optional(unit) : std::nullopt);
}

TorchTensor permuted(const TorchTensor& tensor, const Sizes& order) {
  TorchTensor result = tensor;
  if (order.size() != tensor.shape.size())
    throw ScriptError("wrong-length", "`permute` needs one entry an axis");
  for (size_t axis = 0; axis < order.size(); ++axis) {
    const size_t from = position_among(order[axis], order.size());
    result.shape[axis] = tensor.shape[from];
    result.strides[axis] = tensor.strides[from];
  }
  return result;
}

TorchTensor transposed(TorchTensor tensor, int64_t first, int64_t second) {
  const size_t a = position_among(first, tensor.shape.size());
  const size_t b = position_among(second, tensor.shape.size());
  std::swap(tensor.shape[a], tensor.shape[b]);
  std::swap(tensor.strides[a], tensor.strides[b]);
  return tensor;
}

void insert_axis(TorchTensor& tensor, size_t at) {
  tensor.shape.insert(tensor.shape.begin() + at, 1);
  tensor.strides.insert(tensor.strides.begin() + at, 1);
  checked(tensor.shape);
}

void remove_axis(TorchTensor& tensor, size_t at) {
  tensor.shape.erase(tensor.shape.begin() + at);
  tensor.strides.erase(tensor.strides.begin() + at);
}

TorchTensor expanded(TorchTensor tensor, const Sizes& shape) {
  while (tensor.shape.size() < shape.size()) insert_axis(tensor, 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1 || shape[axis] == tensor.shape[axis]) continue;
    if (tensor.shape[axis] != 1) throw ScriptError("shape-mismatch", "only an axis of size 1 expands");
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = 0;
  }
  checked(tensor.shape);
  return tensor;
}

TorchTensor reshaped(const TorchTensor& tensor, Sizes shape) {
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = element_count(tensor.shape) / std::max<int64_t>(element_count(checked(shape)), 1);
  }
  if (element_count(checked(shape)) != element_count(tensor.shape))
    throw ScriptError("shape-mismatch", "the new shape has another number of elements");
  return dense(tensor.dtype, shape, tensor.range);
}

TorchTensor strided(TorchTensor tensor, const Call& call) {
  const std::vector<Value> given = call.bind("size stride storage_offset?");
  tensor.shape = checked(given[0].integers());
  tensor.strides = given[1].integers();
  for (const int64_t stride : tensor.strides) checked({stride});
  if (tensor.strides.size() != tensor.shape.size())
    throw ScriptError("wrong-length", "`as_strided` needs one stride for each size");
  return tensor;
}

/// A copy keeps the order of a dense tensor's axes, and loses gaps and overlaps.
TorchTensor copied(TorchTensor tensor, DType dtype) {
  tensor.dtype = dtype;
  if (storage_size(tensor.shape, tensor.strides) != element_count(tensor.shape))
    tensor.strides = dense_strides(tensor.shape);
  return tensor;
}

std::optional<DType> converts_to(const Call& call) {
  for (const std::string_view name : {"float", "double", "half", "bfloat16", "bool", "int", "long"}) {
    if (call.name == name) return Value{Path{cat("torch.", name)}}.dtype();
  }
  if (call.name != "to" && call.name != "type") return std::nullopt;
  for (const Value& value : call.positional) {
    if (value.is<Unknown>() || value.is<Path>()) return value.dtype();
  }
  return call.keyword("dtype").optional_dtype();
}

}  // namespace

std::optional<Value> call_torch(const Call& call) {
  return made_by(call).transform([&](TorchTensor tensor) {
    tensor.dtype = call.keyword("dtype").optional_dtype().value_or(tensor.dtype);
    return Value{std::move(tensor)};
  });
}

std::optional<Value> torch_attribute(const TorchTensor& tensor, std::string_view name) {
  if (name == "shape") return list_of(tensor.shape);
  if (name == "ndim") return integer_value(std::ssize(tensor.shape));
  if (name == "dtype") return Value{Path{torch_type_name(tensor.dtype)}};
  if (name == "device") return Value{std::string("cuda")};
  if (name == "T" || name == "mT") return Value{transposed(tensor, -1, -2)};
  return std::nullopt;
}

Value call_torch_method(const TorchTensor& tensor, const Call& call) {
  const std::string& name = call.name;
  const size_t rank = tensor.shape.size();
  if (name == "size" || name == "stride") {
    const Sizes& all = name == "size" ? tensor.shape : tensor.strides;
    const Value axis = call.bind("dim?")[0];
    return axis.is<None>() ? list_of(all) : integer_value(all[position_among(axis.integer(), rank)]);
  }
  if (name == "dim") return integer_value(std::ssize(tensor.shape));
  if (name == "numel") return integer_value(element_count(tensor.shape));
  if (name == "as_strided") return {strided(tensor, call)};
  if (name == "expand" || name == "broadcast_to") return {expanded(tensor, sizes_in(call))};
  if (name == "reshape" || name == "view") return {reshaped(tensor, sizes_in(call))};
  if (name == "flatten" && call.positional.empty()) return {reshaped(tensor, {-1})};
  if (name == "contiguous") return {dense(tensor.dtype, tensor.shape, tensor.range)};
  if (name == "permute") return {permuted(tensor, sizes_in(call))};
  if (name == "t") return {transposed(tensor, 0, -1)};
  if (name == "transpose") {
    const std::vector<Value> axes = call.bind("dim0 dim1");
    return {transposed(tensor, axes[0].integer(), axes[1].integer())};
  }
  if (name == "clone") return {copied(tensor, tensor.dtype)};
  if (const std::optional<DType> type = converts_to(call))
    return {*type == tensor.dtype ? tensor : copied(tensor, *type)};
  TorchTensor result = tensor;
  if (name == "unsqueeze") {
    insert_axis(result, position_among(call.bind("dim")[0].integer(), rank + 1));
  } else if (name == "squeeze") {
    const size_t axis = position_among(call.bind("dim")[0].integer(), rank);
    if (tensor.shape[axis] == 1) remove_axis(result, axis);
  } else if (!std::ranges::contains(std::array{"to", "cuda", "cpu", "detach", "requires_grad_"}, name)) {
    throw ScriptError("script-call", cat("a PyTorch tensor's `", name, "` is not evaluated"));
  }
  return {std::move(result)};
}

Value torch_subscript(TorchTensor tensor, std::span<const Value> places) {
  size_t axis = 0;
  for (const Value& place : places) {
    if (place.is<None>()) {
      insert_axis(tensor, axis++);
      continue;
    }
    position_among(static_cast<int64_t>(axis), tensor.shape.size());
    if (place.is<Number>()) {
      remove_axis(tensor, axis);
      continue;
    }
    if (place.items().size() != 3) place.expected("a slice");
    const SlicePlaces taken = slice_places(place.items(), tensor.shape[axis]);
    tensor.strides[axis] = checked({tensor.strides[axis], taken.step})[0] * taken.step;
    tensor.shape[axis++] = taken.count;
  }
  return {std::move(tensor)};
}

}  // namespace fusescope::nvfuser
