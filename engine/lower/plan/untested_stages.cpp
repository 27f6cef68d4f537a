#include "lower/plan/untested_stages.h"

#include <algorithm>

#include "algebra/bounds.h"
#include "lower/plan/storage_layout.h"
#include "schedule/running_max.h"

namespace fusescope::lowering {
namespace {

bool is_below(const Expr& index, const Expr& extent) {
  return is_nonnegative(index) && is_nonnegative(extent - 1 - index);
}

class UntestedWalk {
 public:
  explicit UntestedWalk(const Plan& plan) : plan_(plan) {}

  bool is_untested(StageId id) {
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    const StageReads& reads = plan_.nest.stages[id].reads;
    bool is_safe = plan_.schedule.stages[id].is_plain() && is_private(plan_.schedule.stages[id].tensor()) &&
                   !plan_.stages[id].after_last && reads.computed.is(1);
    for (size_t k = 0; is_safe && k < reads.reads.size(); ++k) is_safe = is_always_there(id, k);
    return known_[id] = is_safe;
  }

 private:
  [[nodiscard]] bool is_private(TensorId tensor) const {
    const StageRun& run = plan_.stages[plan_.schedule.tensors[tensor].stage];
    return run.memory == Memory::Local && plan_.buffers[tensor].on_chip && !plan_.buffers[tensor].global &&
           !(run.reduced & plan_.kernels[run.kernel].used);
  }

  bool is_always_there(StageId reader, size_t number) {
    const StageRun& run = plan_.stages[reader];
    const Read& read = plan_.nest.stages[reader].reads.reads[number];
    if (read.kind != Read::Kind::Stored) return read.kind == Read::Kind::Folded;
    const ScheduledTensor& tensor = plan_.schedule.tensors[read.tensor];
    if (!tensor.stage || plan_.stages[tensor.stage].kernel != run.kernel)
      return std::ranges::equal(plan_.refine(read.index, run.roots), plan_.refine(tensor.shape), is_below);
    if (!is_private(read.tensor)) return false;
    const ir::Element element = on_chip_element(plan_, read.tensor, run.located[number]);
    if (!is_below(element.index, plan_.program.buffers[element.buffer].size)) return false;
    const StageRun& source = plan_.stages[tensor.stage];
    return source.matmul || (source.running_depth > 0 && is_running_result(plan_.schedule, read.tensor)) ||
           is_untested(tensor.stage);
  }

  const Plan& plan_;
  std::map<StageId, bool> known_;
};

}  // namespace

bool needs_no_test(const Plan& plan, StageId stage) {
  const auto has_matmul = [&](StageId other) { return plan.stages[other].matmul.has_value(); };
  return std::ranges::any_of(plan.kernels[plan.stages[stage].kernel].stages, has_matmul) &&
         UntestedWalk(plan).is_untested(stage);
}

}  // namespace fusescope::lowering
