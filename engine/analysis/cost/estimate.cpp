#include "analysis/cost/estimate.h"

#include <algorithm>
#include <cmath>

#include "analysis/cost/model.h"
#include "base/text.h"
#include "codegen/launch_plan.h"

namespace fusescope {
namespace {

/// `730`, `1.2 million`
std::string rough_count(double count) {
  if (count < 1e6) return fixed(count, 0);
  if (count < 1e9) return fixed(count / 1e6, 1) + " million";
  return count < 1e12 ? fixed(count / 1e9, 1) + " billion" : fixed(count / 1e12, 1) + " trillion";
}

std::string rough_bytes(double bytes) { return byte_count(static_cast<int64_t>(std::min(bytes, 9e18))); }

std::string reason_for(Bottleneck bottleneck, const estimate::KernelWork& work,
                       const estimate::Prediction& predicted, const estimate::Card& card) {
  const double multiprocessors = card.target->multiprocessors;
  const std::string idle = work.blocks < multiprocessors ? cat("; it runs on ", work.blocks, " of ",
                                                               multiprocessors, " multiprocessors")
                                                         : "";
  switch (bottleneck) {
    case Bottleneck::Memory:
      return cat("it moves ", rough_bytes(predicted.memory_bytes), " to and from memory");
    case Bottleneck::L2:
      return cat("it moves ", rough_bytes(32 * predicted.l2_sectors), " to and from L2", idle);
    case Bottleneck::L1:
      return cat("they serve ", rough_count(predicted.l1_passes), " accesses of up to 128 bytes",
                 work.bank_conflicts > 0
                     ? cat(", and bank conflicts cause ", rough_count(work.bank_conflicts), " of those")
                     : "",
                 idle);
    case Bottleneck::Instructions:
      return cat("its warps run ", rough_count(predicted.instructions), " instructions", idle);
    case Bottleneck::Latency: {
      const double warps = work.warps * std::min(work.resident, std::ceil(work.blocks / multiprocessors));
      const std::string waits = predicted.waits < 0.5 ? "its own results"
                                : predicted.waits < 1.5
                                    ? "loads once"
                                    : cat("loads ", rough_count(predicted.waits), " times");
      return cat("a warp waits for ", waits, ", and a multiprocessor has only ",
                 count_of(std::llround(warps), "warp"), " to fill that time", idle);
    }
    case Bottleneck::TensorCores:
      return cat("they do ", rough_count(predicted.tensor_operations), " operations at their published rate",
                 idle);
    case Bottleneck::Launch: break;
  }
  return cat("starting the kernel and its ", rough_count(work.blocks),
             work.blocks == 1 ? " block" : " blocks", " takes longer than their work");
}

/// Of the buffers that are tensors: what is used of each, if that is read or written once. An input that is
/// overwritten is both.
double least_bytes(const ir::Program& program, const std::map<ir::BufferId, double>& used,
                   const SizeValues& sizes) {
  double bytes = 0;
  for (const auto& [id, used_bytes] : used) {
    const ir::Buffer& buffer = program.buffers[id];
    const int passes = buffer.role == ir::Role::InOut ? 2 : buffer.tensor ? 1 : 0;
    bytes += std::min(static_cast<double>(evaluate(buffer.size, sizes)) * size_of(buffer.type) * passes,
                      used_bytes);
  }
  return bytes;
}

}  // namespace

std::string_view words_for(Bottleneck bottleneck) {
  constexpr EnumTable<Bottleneck> words = {{{Bottleneck::Memory, "memory bandwidth"},
                                            {Bottleneck::L2, "L2 traffic"},
                                            {Bottleneck::L1, "L1 and shared memory"},
                                            {Bottleneck::Instructions, "instructions"},
                                            {Bottleneck::Latency, "latency"},
                                            {Bottleneck::Launch, "launching"},
                                            {Bottleneck::TensorCores, "tensor cores"}}};
  return words[bottleneck];
}

double tensor_core_gain(const Target& target, DType operands) {
  const estimate::Card card = estimate::card_of(target);
  return card.tensor_operations_per_us[estimate::width_class(operands)] / card.f32_operations_per_us;
}

double time_of_cut(double bytes, const Target& target) {
  const estimate::Card card = estimate::card_of(target);
  const estimate::Constants& with = card.constants;
  return with.launch_us + bytes * (with.read_cost + with.write_cost) / card.bytes_per_us;
}

double time_on_tensor_cores(double operations, DType operands, const Target& target) {
  return operations / estimate::card_of(target).tensor_operations_per_us[estimate::width_class(operands)];
}

double two_digits(double estimated) {
  if (estimated <= 0) return 0;
  const double unit = std::pow(10.0, std::floor(std::log10(estimated)) - 1);
  return std::round(estimated / unit) * unit;
}

std::string rough_time(double microseconds) {
  double value = two_digits(microseconds) * 1e3;
  const char* unit = "ns";
  for (const char* larger : {"us", "ms", "s"}) {
    if (value < 995) break;
    value /= 1e3;
    unit = larger;
  }
  if (value > 0 && value < 0.05) return "<0.1 ns";
  return cat(fixed(value, value < 9.95 ? 1 : 0), ' ', unit);
}

TimeEstimate estimate_time(const ir::Program& program, const SizeValues& sizes, const Target& target,
                           const EstimateOptions& options) {
  ensure(options.compiled.empty() || options.compiled.size() == program.kernels.size(),
         "registers are given for every kernel");
  const estimate::Card card = estimate::card_of(target);
  TimeEstimate whole{.card = card.target->card, .why = "there is no kernel"};
  const std::vector<LaunchPlan::Launch> launches = plan_launches(program).launches;
  double slowest = 0;
  std::map<ir::BufferId, double> used_by_all;
  double all_matmuls_us = 0;
  for (const estimate::KernelWork& work : estimate::count_work(program, sizes, *card.target, options)) {
    const estimate::Prediction predicted = predict(work, card, card.constants);
    const Bottleneck bottleneck = predicted.bottleneck();
    const double bytes = least_bytes(program, work.used_bytes, sizes);
    for (const auto& [id, used] : work.used_bytes) used_by_all[id] += used;
    all_matmuls_us += predicted.tensor_floor_us;
    whole.kernels.push_back({predicted.time_us, bottleneck, reason_for(bottleneck, work, predicted, card),
                             predicted.limits_us,
                             std::max(bytes / card.bytes_per_us, predicted.tensor_floor_us),
                             launches[whole.kernels.size()].entry, predicted.arithmetic_floor_us});
    whole.time_us += predicted.time_us;
    if (predicted.time_us <= slowest) continue;
    slowest = predicted.time_us;
    whole.bottleneck = bottleneck;
    whole.why = whole.kernels.back().why;
  }
  std::map<ir::BufferId, double> arguments;
  for (const ir::BufferId id : program.arguments) arguments[id] = used_by_all[id];
  whole.floor_us = std::max(least_bytes(program, arguments, sizes) / card.bytes_per_us, all_matmuls_us);
  return whole;
}

}  // namespace fusescope
