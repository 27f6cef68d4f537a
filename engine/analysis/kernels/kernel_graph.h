// A program as its kernels, and the tensors that pass between them.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "analysis/cost/estimate.h"
#include "lower/lower.h"

namespace fusescope {

/// A global buffer that a kernel reads or writes.
struct KernelOperand {
  std::string name;
  TensorId tensor;  ///< None for a buffer that lowering adds.
  int64_t bytes = 0;
  int from = -1;  ///< Of one that is read: the kernel that wrote it last; -1 for an input.
};

struct KernelNode {
  std::string name;
  std::string summary;  ///< Its weightiest ops: `2 matmul, max, sum`.
  std::string reason;   ///< Why the kernel before it had to end.
  std::string launch;   ///< `grid 64×2, block 128×3`
  std::vector<TensorId> tensors;
  std::vector<KernelOperand> reads;
  std::vector<KernelOperand> writes;
  double matmul_flops = 0;
  bool skips_tiles = false;  ///< Which `matmul_flops` counts too.
  std::optional<KernelEstimate> estimate;
  std::optional<double> measured_us;

  /// Measured if it was; 0 with neither.
  [[nodiscard]] double time_us() const { return measured_us.value_or(estimate ? estimate->time_us : 0); }
};

struct KernelGraph {
  std::vector<KernelNode> kernels;  ///< In the order of their launches.
  std::string card;                 ///< That the times are for.
  double floor_us = 0;              ///< If one kernel did it all.

  [[nodiscard]] double time_us() const;
  [[nodiscard]] bool is_measured() const {
    return !kernels.empty() && kernels.front().measured_us.has_value();
  }
  [[nodiscard]] int slowest() const;
};

/// `estimate` is null for a program that cannot be launched.
KernelGraph kernel_graph(const Schedule& schedule, const Lowered& lowered, const TimeEstimate* estimate);

/// For each tensor, the kernel that computes it, or else the first that reads it; -1 if none does.
Table<TensorId, int> kernels_of_tensors(const Schedule& schedule, const Lowered& lowered);
/// Whether the kernel computes the tensor or reads it, folded or not.
Table<TensorId, bool> tensors_of_kernel(const Schedule& schedule, const Lowered& lowered, int kernel);

/// Two for each term of the fusion's matmuls, whether or not a mask skips it.
double matmul_flops(const Schedule& schedule);

/// Reads a kernel's number, from 1, or its name.
Result<int> find_kernel(const ir::Program& program, std::string_view word);

}  // namespace fusescope
