#include "run/numerics/measures.h"

#include <algorithm>

#include "base/text.h"
#include "run/slice.h"
#include "run/value_text.h"

namespace fusescope::numerics {
namespace {

using Kind = NumericFinding::Kind;

/// Whether the value is what a finding of this kind is about, or could be its cause.
bool is_tainted(std::complex<double> value, Kind kind) {
  return kind == Kind::Nan ? is_nan(value) : !is_finite(value);
}
bool is_example(std::complex<double> value, Kind kind) {
  return is_tainted(value, kind) && (kind != Kind::Infinity || !is_nan(value));
}

bool has_finding(const Numerics& numerics, Kind kind) {
  return std::ranges::contains(numerics.findings, kind, &NumericFinding::kind);
}

int64_t count_of_kind(const TensorStatistics& statistics, Kind kind) {
  return kind == Kind::Nan ? statistics.nans : statistics.infinities;
}

std::string count_text(const TensorStatistics& statistics, Kind kind) {
  return kind == Kind::Nan ? count_of(statistics.nans, "NaN")
                           : count_of(statistics.infinities, "infinity", "infinities");
}

/// An infinity that the user wrote, as in a mask, is no news.
bool has_tainted_constant(const Fusion& fusion, const Op& op, Kind kind) {
  std::vector<std::optional<Number>> constants = {op.attributes.value, op.attributes.init};
  for (const Operand& operand : op.in) {
    if (const auto* number = std::get_if<Number>(&operand)) constants.emplace_back(*number);
    if (const auto* tensor = std::get_if<TensorId>(&operand))
      constants.push_back(fusion.tensors[*tensor].value);
  }
  return std::ranges::any_of(constants, [&](const std::optional<Number>& constant) {
    return constant && is_tainted(as_double(*constant), kind);
  });
}

std::string against_f64(const Numerics& numerics, TensorId tensor, int64_t index) {
  return cat(element_with_value(numerics, tensor, index), " where f64 gives ",
             numerics.tensors[tensor].wide_text(index));
}

void find_origin(Numerics& numerics, TensorId tensor, Kind kind, reference::Evaluator& evaluator) {
  constexpr size_t most_operands_shown = 3;
  const TensorNumerics& result = numerics.tensors[tensor];
  const Op& op = numerics.fusion.ops[numerics.fusion.tensors[tensor].producer];
  if (count_of_kind(result.statistics, kind) == 0 || has_finding(numerics, kind) ||
      has_tainted_constant(numerics.fusion, op, kind))
    return;
  reference::Evaluator::Reads reads;
  for (int64_t index = 0, count = result.values.element_count(); index < count; ++index) {
    if (!is_example(value_at(result.values, index), kind)) continue;
    reads.clear();
    evaluator.apply_op(tensor, index, &reads);
    const auto inherits = [&](const auto& read) {
      return is_tainted(value_at(numerics.tensors[read.first].values, read.second), kind);
    };
    if (std::ranges::any_of(reads, inherits)) continue;
    const auto operand_text = [&](const auto& read) {
      return element_with_value(numerics, read.first, read.second);
    };
    const std::string operands = reads.size() > most_operands_shown ? count_of(std::ssize(reads), "element")
                                                                    : join(reads, " and ", operand_text);
    numerics.findings.push_back(
        {kind, tensor, index,
         cat("`", result.definition, "` makes the first ", kind == Kind::Nan ? "NaN" : "infinity", ": ",
             against_f64(numerics, tensor, index), reads.empty() ? "" : ", from ", operands, ". It holds ",
             count_text(result.statistics, kind), ".")});
    return;
  }
}

int64_t first_example(const HostTensor& values, Kind kind) {
  int64_t index = 0;
  while (!is_example(value_at(values, index), kind)) ++index;
  return index;
}

void find_lost_precision(Numerics& numerics, TensorId tensor, const std::string& culprit) {
  const TensorNumerics& result = numerics.tensors[tensor];
  if (!result.has_lost_precision() || has_finding(numerics, Kind::Precision)) return;
  const int64_t worst = result.statistics.worst_element;
  numerics.findings.push_back(
      {Kind::Precision, tensor, worst,
       cat(culprit, ": ", fixed(result.right_bits(), 1), " of ", result.precision,
           " bits are right. At worst, ", against_f64(numerics, tensor, worst), ".")});
}

}  // namespace

TensorStatistics statistics_of(const TensorNumerics& tensor) {
  TensorStatistics found{.least = reference::infinity, .greatest = -reference::infinity};
  long double squared_error = 0;
  long double squared_size = 0;
  const bool complex = is_complex(tensor.values.dtype);
  const auto magnitude = [&](std::complex<double> z) { return complex ? std::abs(z) : std::abs(z.real()); };
  for (int64_t index = 0, count = tensor.values.element_count(); index < count; ++index) {
    const std::complex<double> value = value_at(tensor.values, index);
    if (!is_finite(value)) {
      ++(is_nan(value) ? found.nans : found.infinities);
      continue;
    }
    found.least = std::min(found.least, complex ? std::abs(value) : value.real());
    found.greatest = std::max(found.greatest, complex ? std::abs(value) : value.real());
    const std::complex<double> wide = value_at(tensor.reference(), index);
    if (!is_finite(wide)) continue;
    const double error = magnitude(value - wide);
    squared_error += static_cast<long double>(error) * error;
    squared_size += static_cast<long double>(magnitude(wide)) * magnitude(wide);
    if (error <= found.largest_error) continue;
    found.largest_error = error;
    found.worst_element = index;
  }
  if (found.least > found.greatest) found.least = found.greatest = reference::not_a_number;
  if (squared_error > 0) found.relative_error = static_cast<double>(std::sqrt(squared_error / squared_size));
  return found;
}

std::string element_with_value(const Numerics& numerics, TensorId tensor, int64_t index) {
  const HostTensor& values = numerics.tensors[tensor].values;
  return cat(element_name(numerics.name_of(tensor), index, values.shape), " = ",
             element_text(values, values.offset_of(index)));
}

void judge_op(Numerics& numerics, TensorId tensor, reference::Evaluator& evaluator) {
  const TensorNumerics& result = numerics.tensors[tensor];
  const bool is_input = !numerics.fusion.tensors[tensor].producer;
  for (const Kind kind : {Kind::Nan, Kind::Infinity}) {
    if (!is_input) {
      find_origin(numerics, tensor, kind, evaluator);
    } else if (count_of_kind(result.statistics, kind) > 0 && !has_finding(numerics, Kind::Input)) {
      const int64_t index = first_example(result.values, kind);
      numerics.findings.push_back(
          {Kind::Input, tensor, index,
           cat("The input `", result.definition, "` holds ", count_text(result.statistics, kind), ", first ",
               element_with_value(numerics, tensor, index), ".")});
    }
  }
  find_lost_precision(numerics, tensor, cat("`", result.definition, "` is the first to lose the precision"));
}

void judge_kernels(Numerics& numerics, TensorId output, const TensorStatistics& of_ops) {
  const TensorNumerics& result = numerics.tensors[output];
  for (const Kind kind : {Kind::Nan, Kind::Infinity}) {
    if (count_of_kind(result.statistics, kind) <= count_of_kind(of_ops, kind) || has_finding(numerics, kind))
      continue;
    const int64_t index = first_example(result.values, kind);
    numerics.findings.push_back(
        {kind, output, index,
         cat("The kernels give `", numerics.name_of(output), "` ", count_text(result.statistics, kind),
             ", more than its ops do with exact sums: ", against_f64(numerics, output, index), ".")});
  }
  find_lost_precision(numerics, output,
                      cat("The kernels lose the precision of `", numerics.name_of(output),
                          "`, which its ops keep with exact sums"));
}

}  // namespace fusescope::numerics
