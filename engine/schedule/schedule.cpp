#include "schedule/schedule.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "base/text.h"
#include "schedule/index_maps.h"
#include "schedule/plan.h"

namespace fusescope {

std::vector<TensorId> Stage::results() const {
  std::vector<TensorId> all;
  for (const Part& part : parts) all.insert(all.end(), part.op.out.begin(), part.op.out.end());
  return all;
}

std::vector<AxisId> Stage::stored_loops() const {
  std::vector<AxisId> stored(domain.loops.begin() + placement.position, domain.loops.end());
  std::erase_if(stored, [&](AxisId loop) { return domain.axes[loop].is_reduction(); });
  return stored;
}

std::vector<TensorId> Stage::operands() const {
  std::vector<TensorId> all;
  for (const Part& part : parts) {
    for (const TensorId operand : part_operands(part)) {
      if (operand && !std::ranges::contains(all, operand)) all.push_back(operand);
    }
  }
  return all;
}

std::vector<TensorId> Stage::named_operands() const {
  std::vector<TensorId> all;
  for (const Part& part : parts) {
    all.insert(all.end(), part.partials.begin(), part.partials.end());
    if (part.rescale) all.push_back(part.rescale->by);
    for (const Operand& operand : part.op.in) {
      if (const auto* tensor = std::get_if<TensorId>(&operand)) all.push_back(*tensor);
    }
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

void Stage::for_each_step(const std::function<void(int&)>& visit) {
  for (int* one : {&placement.step, &storage.step, &cut_step, &cluster_step, &multicast_step,
                   &producer_warps_step, &lag_step, &alternate_step, &pingpong_step, &step})
    visit(*one);
  if (tensorized) visit(tensorized->step);
  for (Axis& axis : domain.axes) {
    visit(axis.step);
    visit(axis.parallel_step);
    visit(axis.skip_step);
  }
  for (Transform& transform : domain.transforms) visit(transform.step);
}

std::string Schedule::step_name(int step) const {
  if (std::cmp_less(step, step_numbers.size())) return cat("step ", step_numbers[step]);
  // A step that is only being tried has no place in a history yet.
  return step_numbers.empty() ? cat("step ", step + 1) : "this step";
}

TensorId Schedule::find(std::string_view name) const {
  if (by_name.empty()) return {};
  const std::vector<TensorId>& bucket = by_name[hash_text(name) % by_name.size()];
  const auto found = std::ranges::find_if(bucket, [&](TensorId id) { return tensors[id].name == name; });
  return found == bucket.end() ? TensorId() : *found;
}

TensorId Schedule::add_tensor(ScheduledTensor tensor) {
  // Steps add only a few tensors for each of the fusion's, so the buckets need not grow.
  by_name.resize(fusion->tensors.size() + 16);
  by_name[hash_text(tensor.name) % by_name.size()].emplace_back(tensors.size());
  return tensors.add(std::move(tensor));
}

bool Schedule::is_output(StageId stage) const {
  return std::ranges::any_of(stages[stage].results(),
                             [&](TensorId result) { return bool(tensors[result].output); });
}

std::string unused_name(const Schedule& schedule, const std::string& wanted) {
  std::string name = wanted;
  for (int number = 2;
       schedule.find(name) || std::ranges::contains(schedule.fusion->sizes, name, &Size::name); ++number) {
    name = cat(wanted, number);
  }
  return name;
}

Schedule unscheduled(std::shared_ptr<const Fusion> fusion) {
  Schedule schedule{.fusion = std::move(fusion)};
  for (const Tensor& tensor : schedule.fusion->tensors) {
    schedule.add_tensor(
        {.name = tensor.name, .dtype = tensor.dtype, .shape = tensor.shape, .margins = tensor.margins});
  }
  for (const Output& output : schedule.fusion->outputs)
    schedule.tensors[output.tensor].output = output.tensor;
  for (const OpId id : schedule.fusion->ops.ids()) {
    const Op& op = schedule.fusion->ops[id];
    const Part part{.op = op, .source = id};
    const StageId stage = schedule.stages.add({.parts = {part}, .domain = domain_of(schedule, part)});
    for (const TensorId result : op.out) schedule.tensors[result].stage = stage;
    schedule.order.insert(stage);
  }
  ensure(plan_nest(schedule).has_value(), "a fusion cannot run unscheduled");
  return schedule;
}

}  // namespace fusescope
