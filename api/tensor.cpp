#include "api/state.h"
#include "base/text.h"
#include "fusion/field_reader.h"

namespace fusescope::v1 {
namespace {

[[noreturn]] void reject_tensor(std::string message) {
  throw error_of({.code = "bad-tensor", .message = std::move(message)});
}

DType type_named(const std::string& name) {
  if (const std::optional<DType> type = dtype_spelled(name)) return *type;
  reject_tensor(cat("unknown type `", name, "`; the types are ", join(dtype_names, " ")));
}

/// Fails unless `given` units are just what the shape holds, at `each` an element.
void require_count(const std::vector<int64_t>& shape, int64_t each, size_t given, std::string_view unit) {
  int64_t needed = each;
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(needed, extent, &needed))
      reject_tensor(cat("[", join(shape, ", "), "] is no shape that a tensor can have"));
  }
  if (static_cast<size_t>(needed) != given)
    reject_tensor(cat("the shape [", join(shape, ", "), "] needs ", count_of(needed, unit), ", not ", given));
}

}  // namespace

HostTensor host_tensor_of(const Tensor& tensor) {
  const DType type = type_named(tensor.dtype);
  require_count(tensor.shape, size_of(type), tensor.bytes.size(), "byte");
  return {type, tensor.shape, dense_strides(tensor.shape), tensor.bytes};
}

Tensor tensor_of(const HostTensor& tensor) {
  return {std::string(name_of(tensor.dtype)), tensor.shape, converted(tensor, tensor.dtype).bytes};
}

Tensor Tensor::of(const std::string& dtype, std::vector<int64_t> shape, const std::vector<double>& values) {
  const DType type = type_named(dtype);
  const int64_t parts = is_complex(type) ? 2 : 1;
  require_count(shape, parts, values.size(), "value");
  HostTensor tensor = HostTensor::zeros(type, shape);
  for (int64_t at = 0, count = tensor.element_count(); at < count; ++at)
    tensor.set(at, values[at * parts], parts == 2 ? values[at * 2 + 1] : 0);
  return {std::string(name_of(type)), std::move(shape), std::move(tensor.bytes)};
}

std::vector<double> Tensor::values() const {
  const HostTensor tensor = host_tensor_of(*this);
  std::vector<double> all;
  for (int64_t at = 0, count = tensor.element_count(); at < count; ++at) {
    all.push_back(tensor.real(at));
    if (is_complex(tensor.dtype)) all.push_back(tensor.imag(at));
  }
  return all;
}

}  // namespace fusescope::v1
