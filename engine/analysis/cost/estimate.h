// How long a program would take, worked out from its code and never measured. docs/estimate.md has the model.
// Whatever shows one of these numbers must call it an estimate.
#pragma once
#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/enum_table.h"
#include "base/progress.h"
#include "kernel/program.h"
#include "target/target.h"

namespace fusescope {

enum class Bottleneck : uint8_t { Memory, L2, L1, Instructions, Latency, Launch, TensorCores };
inline constexpr EnumTable<Bottleneck> bottleneck_names = {{{Bottleneck::Memory, "memory"},
                                                            {Bottleneck::L2, "l2"},
                                                            {Bottleneck::L1, "l1"},
                                                            {Bottleneck::Instructions, "instructions"},
                                                            {Bottleneck::Latency, "latency"},
                                                            {Bottleneck::Launch, "launch"},
                                                            {Bottleneck::TensorCores, "tensor_cores"}}};
constexpr std::string_view name_of(Bottleneck which) { return bottleneck_names[which]; }
/// To follow "bound by": `memory bandwidth`.
std::string_view words_for(Bottleneck bottleneck);

struct KernelEstimate {
  double time_us = 0;
  Bottleneck bottleneck = Bottleneck::Launch;
  std::string why;  ///< The figures behind the bottleneck: `it moves 256 MB to and from memory`.
  /// By Bottleneck: the time that each alone would take. The time is at least the largest.
  std::map<Bottleneck, double> limits_us;
  /// The time of moving each of its tensors once, or of its tensor-core operations, at the published rates.
  /// A kernel that finds its tensors in L2 can be faster.
  double floor_us = 0;
  std::string name;
  double arithmetic_us = 0;  ///< Of its other arithmetic, if that were spread over every lane of the card.
};

struct TimeEstimate {
  double time_us = 0;
  std::string card;                            ///< The one that it is for.
  Bottleneck bottleneck = Bottleneck::Launch;  ///< That of the slowest kernel, as is `why`.
  std::string why;
  std::vector<KernelEstimate> kernels;
  double floor_us = 0;  ///< As if one kernel did it all, and moved only the inputs and outputs.
};

/// Rounded to two significant digits, which is more than an estimate can claim.
double two_digits(double estimated);
/// The same, in the unit that suits: `3.7 s`.
std::string rough_time(double microseconds);

/// How many times the published dense rate of the architecture's tensor cores, for operands of this type, is
/// that of its f32 arithmetic.
double tensor_core_gain(const Target& target, DType operands);

/// Of one more launch, and of storing and loading these bytes.
double time_of_cut(double bytes, const Target& target);
/// Of so many multiplications and additions, at the tensor cores' published rate.
double time_on_tensor_cores(double operations, DType operands, const Target& target);

/// What ptxas says of a thread.
struct RegisterUse {
  int registers = 0;
  int spill_bytes = 0;  ///< Stored and loaded.
};

struct AnalysisCache;

struct EstimateOptions {
  /// For each kernel, or empty. Where there is none, registers are guessed.
  std::span<const std::optional<RegisterUse>> compiled;
  Progress progress;  ///< Once it is cancelled the result is incomplete.
  AnalysisCache* cache = nullptr;
};

/// For a launchable program.
TimeEstimate estimate_time(const ir::Program& program, const SizeValues& sizes, const Target& target,
                           const EstimateOptions& options = {});

}  // namespace fusescope
