#include "driver/sizing.h"

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "kernel/requirements.h"
#include "schedule/step.h"
#include "sim/simulate.h"
#include "tensor/host_tensor.h"
#include "tensor/indexed_extents.h"

namespace fusescope {
namespace {

/// Whether its values are only those of its operands, or literals below `extent`.
bool only_passes_on(const Op& op, int64_t extent) {
  const auto is_beyond = [&](const Number& number) {
    return as_double(number) >= static_cast<double>(extent);
  };
  if (op.attributes.value && is_beyond(*op.attributes.value)) return false;
  return op.kind == OpKind::Full || (!op.in.empty() && passes_values_on(op.kind, op.in.size() - 1) &&
                                     std::ranges::none_of(op.in, [&](const Operand& operand) {
                                       const Number* const number = std::get_if<Number>(&operand);
                                       return number != nullptr ? is_beyond(*number)
                                                                : std::holds_alternative<Expr>(operand);
                                     }));
}

}  // namespace

std::optional<Fusion> resized_for_test(const Fusion& fusion, std::span<const Size> sizes) {
  Result<Fusion> resized = fusion;
  for (const Size& size : sizes) {
    if (resized) resized = with_size(*std::move(resized), size.name, size.value);
  }
  if (!resized || !check_sizes(*resized)) return std::nullopt;
  const Table<TensorId, int64_t> before = indexed_extents(fusion);
  const Table<TensorId, int64_t> after = indexed_extents(*resized);
  for (const TensorId id : fusion.tensors.ids()) {
    if (after[id] >= before[id]) continue;
    Tensor& indices = resized->tensors[id];
    const auto last = static_cast<double>(after[id] - 1);
    if (indices.producer ? !only_passes_on(fusion.ops[indices.producer], after[id])
                         : indices.value && as_double(*indices.value) > last)
      return std::nullopt;
    if (!indices.range) continue;
    // A range that left the table still does.
    auto& [least, most] = *indices.range;
    most = most < static_cast<double>(before[id]) ? std::min(most, last)
                                                  : most - static_cast<double>(before[id] - after[id]);
    least = std::min(least, most);
  }
  return *std::move(resized);
}

std::optional<Fusion> with_a_ragged_size(const Fusion& fusion, const std::string& size, int64_t value,
                                         int direction, const std::function<bool(const Fusion&)>& wanted) {
  constexpr int64_t widest_vector = 16;
  for (int64_t change = 1; change <= widest_vector && value + (direction * change) > 0; change *= 2) {
    std::optional<Fusion> tried =
        resized_for_test(fusion, std::array{Size{size, value + (direction * change)}});
    if (tried && wanted(*tried)) return tried;
  }
  return std::nullopt;
}

Result<Schedule> replayed_on(const Schedule& schedule, Fusion fusion) {
  return apply_steps(unscheduled(std::make_shared<const Fusion>(std::move(fusion))), steps_of(schedule))
      .transform([&](Applied&& applied) {
        applied.schedule.step_numbers = schedule.step_numbers;
        return std::move(applied.schedule);
      });
}

std::optional<Fusion> with_a_smaller_size(const Fusion& fusion,
                                          const std::function<bool(const Fusion&)>& wanted) {
  constexpr uint64_t kept_modulus = 256;
  std::vector<Size> sizes = fusion.sizes;
  std::ranges::stable_sort(sizes, std::greater(), &Size::value);
  for (const Size& size : sizes) {
    if (size.value < 2) break;
    const uint64_t half = size.value / 2;
    const auto cut = static_cast<int64_t>(half - (half % std::min(std::bit_floor(half), kept_modulus)));
    std::optional<Fusion> smaller = resized_for_test(fusion, std::array{Size{size.name, size.value - cut}});
    if (smaller && wanted(*smaller)) return smaller;
  }
  return std::nullopt;
}

bool meets_requirements(const ir::Program& program, const Fusion& fusion) {
  return check_requirements(program.requirements, fusion.size_values()).has_value();
}

double seconds_for_data(const Fusion& fusion) {
  constexpr double seconds_per_byte = 5e-9;
  return seconds_per_byte * static_cast<double>(least_bytes_moved(fusion));
}

double seconds_in_simulator(const ir::Program& program, const Fusion& fusion) {
  return estimate_simulation_seconds(program, fusion.size_values()) + seconds_for_data(fusion);
}

int64_t least_bytes_moved(const Fusion& fusion) {
  const SizeValues sizes = fusion.size_values();
  int64_t bytes = 0;
  const auto count = [&](TensorId id) {
    const Tensor& tensor = fusion.tensors[id];
    if (tensor.is_scalar()) return;
    const std::vector<int64_t> shape = evaluate(tensor.shape, sizes);
    // An expanded input has fewer elements in memory than in its shape; a strided one has more.
    const int64_t stored = storage_size(shape, evaluate(strides_of(fusion, id), sizes));
    bytes += std::min(element_count(shape), stored) * size_of(tensor.dtype);
  };
  for (const TensorId input : fusion.inputs) count(input);
  for (const Output& output : fusion.outputs) count(output.tensor);
  return bytes;
}

std::string sizes_text(const std::vector<Size>& sizes) {
  return join(sizes, ", ", [](const Size& size) { return cat(size.name, "=", size.value); });
}

}  // namespace fusescope
