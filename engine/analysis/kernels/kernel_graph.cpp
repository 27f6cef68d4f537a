#include "analysis/kernels/kernel_graph.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/text.h"
#include "fusion/op_table.h"
#include "kernel/walk.h"
#include "schedule/step_table.h"
#include "sim/position.h"

namespace fusescope {
namespace {

/// Visits the tensor, what it reads, and what that reads if it is folded. `enter` says whether one is new.
void visit_with_operands(const Schedule& schedule, TensorId tensor,
                         const std::function<bool(TensorId)>& enter) {
  enter(tensor);
  for (std::vector<TensorId> open = {tensor}; !open.empty();) {
    const Stage& stage = schedule.stages[schedule.tensors[open.back()].stage];
    open.pop_back();
    for (const TensorId operand : stage.operands()) {
      const StageId producer = schedule.tensors[operand].stage;
      if (enter(operand) && producer && schedule.stages[producer].placement.folded) open.push_back(operand);
    }
  }
}

/// Each of the fusion's ops once, however many stages share it.
std::set<OpId> ops_of(const Schedule& schedule, std::span<const TensorId> tensors) {
  std::set<TensorId> reached;
  for (const TensorId tensor : tensors)
    visit_with_operands(schedule, tensor, [&](TensorId one) { return reached.insert(one).second; });
  std::set<OpId> ops;
  for (const TensorId tensor : reached) {
    const StageId stage = schedule.tensors[tensor].stage;
    if (!stage || !(schedule.stages[stage].placement.folded || std::ranges::contains(tensors, tensor)))
      continue;
    for (const Part& part : schedule.stages[stage].parts) {
      if (part.source) ops.insert(part.source);
    }
  }
  return ops;
}

double flops_of(const Fusion& fusion, const Op& op) {
  if (!is_matmul(op.kind)) return 0;
  const SizeValues sizes = fusion.size_values();
  const auto elements = [&](TensorId tensor) {
    return static_cast<double>(evaluate(product(fusion.tensors[tensor].shape), sizes));
  };
  const std::vector<Expr>& first = fusion.tensors[std::get<TensorId>(op.in.front())].shape;
  Expr terms = op.kind == OpKind::Mma ? 1 : first.back();
  for (const int axis : op.attributes.axes) terms = terms * first[axis];
  return 2 * elements(op.out.front()) * static_cast<double>(evaluate(terms, sizes));
}

/// Matmuls, then other reductions, scans and scatters, then the dearer functions. Movement says least.
int weight_of(OpKind kind) {
  using enum OpKind;
  if (is_matmul(kind)) return 4;
  if (is_reduction(kind) || is_scan(kind) || is_update(kind)) return 3;
  return is_elementwise(kind) && kind != Cast && kind != Set ? 2 : 1;
}

std::string summary_of(const Fusion& fusion, const std::set<OpId>& ops) {
  constexpr size_t most_named = 4;
  std::vector<std::pair<OpKind, int>> counts;
  for (const OpId id : ops) {
    const OpKind kind = fusion.ops[id].kind;
    const auto known = std::ranges::find(counts, kind, &std::pair<OpKind, int>::first);
    ++(known == counts.end() ? counts.emplace_back(kind, 0) : *known).second;
  }
  std::ranges::stable_sort(counts, std::greater(), [](const auto& one) { return weight_of(one.first); });
  std::erase_if(counts, [least = counts.empty() ? 0 : std::min(weight_of(counts.front().first), 2)](
                            const auto& one) { return weight_of(one.first) < least; });
  counts.resize(std::min(counts.size(), most_named));
  return join(counts, ", ", [](const auto& one) {
    return cat(one.second > 1 ? cat(one.second, " ") : "", spec_of(one.first).name);
  });
}

std::string launch_text(const ir::Kernel& kernel, const SizeValues& sizes) {
  const LaunchShape shape = LaunchShape::of(kernel, sizes);
  const auto spell = [](std::span<const int64_t> three) {
    while (three.size() > 1 && three.back() == 1) three = three.first(three.size() - 1);
    return join(three, "×");
  };
  return cat("grid ", spell(shape.grid()), ", block ", spell(shape.block()));
}

void add_operands(KernelNode& node, const ir::Program& program, int number, const SizeValues& sizes,
                  std::map<ir::BufferId, int>& writers) {
  std::set<ir::BufferId> read;
  std::set<ir::BufferId> written;
  ir::for_each_statement(program.kernels[number].body, [&](const ir::Statement& statement) {
    ir::for_each_access(statement, [&](const ir::Access& access) {
      const ir::Buffer& buffer = program.buffers[access.buffer];
      if (buffer.memory == Memory::Global && buffer.role != ir::Role::Counter &&
          buffer.role != ir::Role::Status)
        (access.writes ? written : read).insert(access.buffer);
    });
  });
  const auto operand = [&](ir::BufferId id) {
    const ir::Buffer& buffer = program.buffers[id];
    return KernelOperand{buffer.name, buffer.tensor, evaluate(buffer.size, sizes) * size_of(buffer.type)};
  };
  for (const ir::BufferId id : read) {
    const auto writer = writers.find(id);
    // What only this kernel writes and reads back, as a grid reduction does, passes to no other.
    if (writer == writers.end() && written.contains(id) && program.buffers[id].role != ir::Role::InOut)
      continue;
    node.reads.emplace_back(operand(id)).from = writer == writers.end() ? -1 : writer->second;
  }
  for (const ir::BufferId id : written) {
    node.writes.push_back(operand(id));
    writers[id] = number;
  }
}

}  // namespace

double KernelGraph::time_us() const {
  return std::transform_reduce(kernels.begin(), kernels.end(), 0.0, std::plus(),
                               std::mem_fn(&KernelNode::time_us));
}

int KernelGraph::slowest() const {
  return static_cast<int>(std::ranges::max_element(kernels, {}, &KernelNode::time_us) - kernels.begin());
}

KernelGraph kernel_graph(const Schedule& schedule, const Lowered& lowered, const TimeEstimate* estimate) {
  const ir::Program& program = lowered.program;
  const Fusion& fusion = *schedule.fusion;
  const SizeValues sizes = fusion.size_values();
  KernelGraph graph{std::vector<KernelNode>(program.kernels.size())};
  for (const TensorId tensor : lowered.tensors.ids()) {
    if (lowered.tensors[tensor].kernel >= 0)
      graph.kernels[lowered.tensors[tensor].kernel].tensors.push_back(tensor);
  }
  std::map<ir::BufferId, int> writers;
  std::set<OpId> counted;
  for (int number = 0; std::cmp_less(number, graph.kernels.size()); ++number) {
    KernelNode& node = graph.kernels[number];
    const ir::Kernel& kernel = program.kernels[number];
    const std::set<OpId> ops = ops_of(schedule, node.tensors);
    node.name = kernel.name;
    node.summary = ops.empty() ? "copy" : summary_of(fusion, ops);
    node.reason = kernel.reason;
    node.launch = launch_text(kernel, sizes);
    // The kernel that finishes a split sum has the same op, and multiplies nothing.
    for (const OpId op : ops)
      node.matmul_flops += counted.insert(op).second ? flops_of(fusion, fusion.ops[op]) : 0;
    add_operands(node, program, number, sizes, writers);
    if (estimate != nullptr) node.estimate = estimate->kernels[number];
  }
  for (const Step& step : schedule.steps) {
    const TensorId skipping =
        step.spec().name == "skip" ? schedule.find(tensors_in(step).front()) : TensorId();
    if (!skipping || lowered.tensors[skipping].kernel < 0) continue;
    // Without a mask, only turns past the tensor's end are skipped.
    KernelNode& node = graph.kernels[lowered.tensors[skipping].kernel];
    node.skips_tiles = std::ranges::any_of(ops_of(schedule, node.tensors),
                                           [&](OpId op) { return fusion.ops[op].kind == OpKind::Where; });
  }
  if (estimate == nullptr) return graph;
  graph.card = estimate->card;
  graph.floor_us = estimate->floor_us;
  return graph;
}

Table<TensorId, int> kernels_of_tensors(const Schedule& schedule, const Lowered& lowered) {
  Table<TensorId, int> kernels;
  for (const TensorPlan& plan : lowered.tensors) kernels.push_back(plan.kernel);
  for (const TensorId tensor : lowered.tensors.ids()) {
    const int own = lowered.tensors[tensor].kernel;
    if (own < 0) continue;
    visit_with_operands(schedule, tensor, [&](TensorId read) {
      const bool is_first = lowered.tensors[read].kernel < 0 && (kernels[read] < 0 || kernels[read] > own);
      if (is_first) kernels[read] = own;
      return is_first;
    });
  }
  return kernels;
}

Table<TensorId, bool> tensors_of_kernel(const Schedule& schedule, const Lowered& lowered, int kernel) {
  Table<TensorId, bool> own(lowered.tensors.size());
  for (const TensorId tensor : lowered.tensors.ids()) {
    if (lowered.tensors[tensor].kernel != kernel) continue;
    visit_with_operands(schedule, tensor, [&](TensorId one) {
      const bool is_new = !own[one];
      own[one] = true;
      return is_new;
    });
  }
  return own;
}

double matmul_flops(const Schedule& schedule) {
  double flops = 0;
  for (const Op& op : schedule.fusion->ops) flops += flops_of(*schedule.fusion, op);
  return flops;
}

Result<int> find_kernel(const ir::Program& program, std::string_view word) {
  const auto named = std::ranges::find(program.kernels, word, &ir::Kernel::name);
  const int64_t number = parse_integer(word).value_or(named - program.kernels.begin() + 1);
  if (number >= 1 && number <= std::ssize(program.kernels)) return static_cast<int>(number - 1);
  return std::unexpected(
      Diagnostic{.code = "unknown-kernel",
                 .message = cat("there is no kernel `", word, "`: the schedule has ",
                                count_of(std::ssize(program.kernels), "kernel"), ", numbered from 1")});
}

}  // namespace fusescope
