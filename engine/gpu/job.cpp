#include "gpu/job.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "algebra/print.h"
#include "base/text.h"
#include "codegen/spelling.h"
#include "tensor/host_tensor.h"

namespace fusescope::gpu {
namespace {

using ir::Role;

std::unexpected<Diagnostic> problem(std::string code, std::string message) {
  return std::unexpected(
      Diagnostic{.severity = Severity::Problem, .code = std::move(code), .message = std::move(message)});
}

/// Outputs full of poison, and inputs of one value, need not travel.
JobBuffer describe(std::span<const std::byte> memory, Role role) {
  JobBuffer buffer{
      .bytes = std::ssize(memory), .input = role != Role::Output, .download = role != Role::Input};
  const size_t period = std::min(buffer.pattern.size(), memory.size());
  if (period == 0) return buffer;
  std::memcpy(buffer.pattern.data(), memory.data(), period);
  buffer.upload = std::memcmp(memory.data(), memory.data() + period, memory.size() - period) != 0;
  return buffer;
}

JobBuffer describe(const ir::Buffer& own, const SizeValues& sizes) {
  JobBuffer buffer{.bytes = evaluate(own.size * size_of(own.type), sizes),
                   .download = own.role == Role::Status || own.role == Role::Output,
                   .kept = own.role == Role::Counter};
  if (own.role == Role::Temporary || own.role == Role::Output)
    buffer.pattern.fill(static_cast<uint8_t>(poison_byte(own.type)));
  return buffer;
}

MapParameter describe(const ir::Program& program, const ir::TensorMap& map, const SizeValues& sizes,
                      int64_t buffer) {
  const auto bytes = static_cast<uint32_t>(size_of(program.buffers[map.buffer].type));
  MapParameter parameter{.buffer = buffer,
                         .element_bytes = bytes,
                         .box = {static_cast<uint32_t>(map.box[0]), static_cast<uint32_t>(map.box[1])},
                         .swizzle_bytes = static_cast<uint32_t>(map.swizzle_bytes)};
  for (size_t axis = 0; axis < map.extents.size(); ++axis) {
    parameter.extents.push_back(evaluate(map.extents[axis], sizes));
    if (axis > 0) parameter.strides.push_back(evaluate(map.strides[axis], sizes) * bytes);
  }
  return parameter;
}

Parameter by_value(const Number& number, DType type) {
  HostTensor scalar = HostTensor::zeros(type, {});
  scalar.set(0, number);
  Parameter parameter;
  std::memcpy(&parameter.bits, scalar.bytes.data(), size_of(type));
  return parameter;
}

}  // namespace

Result<PlannedJob> plan_job(const ir::Program& program, const CudaSource& source, const Compiled& compiled,
                            const GpuArguments& arguments, const Target& target, bool results) {
  ensure(arguments.buffers.size() == program.arguments.size() &&
             arguments.scalars.size() == program.scalars.size() &&
             source.entries.size() == program.kernels.size(),
         "the arguments or the source are not those of the program");
  const SizeValues& sizes = arguments.sizes;
  for (const ir::Requirement& requirement : program.requirements) {
    if (evaluate(requirement.condition, sizes) != 0) continue;
    return problem("requirement-not-met",
                   cat("the kernels need ", to_string(requirement.condition), ": ", requirement.reason));
  }

  PlannedJob plan{.job = {.cubin = compiled.image_for(target), .wants_results = results}};
  std::map<ir::BufferId, int64_t> positions;
  const auto add = [&](ir::BufferId id, const JobBuffer& buffer, std::span<std::byte> memory) {
    positions[id] = std::ssize(plan.buffers);
    plan.job.buffers.push_back(buffer);
    plan.buffers.push_back(id);
    plan.memory.push_back(memory);
  };
  for (size_t at = 0; at < program.arguments.size(); ++at) {
    const ir::Buffer& buffer = program.buffers[program.arguments[at]];
    const std::span<std::byte> memory = arguments.buffers[at];
    if (!results && buffer.role == Role::Output) {
      add(program.arguments[at], describe(buffer, sizes), {});
      continue;
    }
    ensure(std::ssize(memory) >= evaluate(buffer.size * size_of(buffer.type), sizes),
           "an argument is too small");
    add(program.arguments[at], describe(memory, buffer.role), memory);
  }

  for (size_t at = 0; at < program.kernels.size(); ++at) {
    const ir::Kernel& kernel = program.kernels[at];
    Launch& launch = plan.job.launches.emplace_back(source.entries[at].name);
    launch.cooperative = kernel.cooperative;
    for (size_t axis = 0; axis < kernel.launch.size(); ++axis) {
      const int64_t size = evaluate(kernel.launch[axis], sizes);
      if (size < 1 || size > target.max_launch[axis]) {
        return problem("gpu-launch", cat("`", kernel.name, "` needs ", launch_size_names[axis], " = ", size,
                                         ", and the GPU allows 1 to ", target.max_launch[axis]));
      }
      launch.shape[axis] = static_cast<uint32_t>(size);
    }
    const int64_t shared = evaluate(source.entries[at].dynamic_shared, sizes);
    if (shared > target.max_shared_per_block) {
      return problem("gpu-launch",
                     cat("`", kernel.name, "` needs ", byte_count(shared),
                         " of shared memory, and the GPU allows ", byte_count(target.max_shared_per_block)));
    }
    if (kernel.cluster_blocks() > target.max_cluster_blocks) {
      return problem("gpu-launch", cat("`", kernel.name, "` needs a cluster of ", kernel.cluster_blocks(),
                                       " blocks, and the GPU allows ", target.max_cluster_blocks));
    }
    launch.dynamic_shared = static_cast<uint32_t>(shared);
    for (const ir::BufferId id : kernel.globals) {
      const ir::BufferId owner = program.owner_of(id);
      if (!positions.contains(owner)) add(owner, describe(program.buffers[owner], sizes), {});
      launch.parameters.push_back({.buffer = positions[owner]});
    }
    for (const TensorId id : kernel.scalars) {
      const auto scalar = std::ranges::find(program.scalars, id, &ir::Scalar::tensor);
      launch.parameters.push_back(
          by_value(arguments.scalars.at(scalar - program.scalars.begin()), cuda::passed_type(scalar->type)));
    }
    for (const Expr& size : kernel.sizes)
      launch.parameters.push_back(by_value(evaluate(size, sizes), program.index_type));
    for (const ir::TensorMap& map : kernel.maps)
      launch.maps.push_back(describe(program, map, sizes, positions[program.owner_of(map.buffer)]));
  }
  return plan;
}

Target target_of(const Card& card) {
  Target target = target_for_capability(static_cast<int>(card.capability));
  target.is_typical = false;
  if (card.cluster_blocks > 0) target.max_cluster_blocks = static_cast<int>(card.cluster_blocks);
  target.card = card.name;
  target.multiprocessors = static_cast<int>(card.multiprocessors);
  target.max_threads_per_multiprocessor = static_cast<int>(card.threads_per_multiprocessor);
  target.max_blocks_per_multiprocessor = static_cast<int>(card.blocks_per_multiprocessor);
  target.max_shared_per_block = card.shared_per_block;
  target.shared_per_multiprocessor = card.shared_per_multiprocessor;
  return target;
}

}  // namespace fusescope::gpu
