#include "autoschedule/block_group.h"

#include <algorithm>
#include <ranges>

#include "autoschedule/downstream.h"
#include "autoschedule/recipes/recipes.h"
#include "schedule/find_uses.h"
#include "schedule/tensorized.h"

namespace fusescope::autoschedule {
namespace {

constexpr size_t most_block_members = 24;

int64_t elements_of(const StepWriter& writer, TensorId tensor) {
  return evaluate(product(writer.now().tensors[tensor].shape), writer.sizes);
}

class BlockGatherer {
 public:
  BlockGatherer(const StepWriter& writer, const Table<StageId, bool>& open, int64_t most_terms)
      : writer_(writer), schedule_(writer.now()), open_(open), most_terms_(most_terms) {}

  BlockGroup gather(StageId lead, const RowDigits& digits) {
    large_ = term_count(writer_, lead) / 4;
    admit(lead, digits);
    for (bool grew = true; std::exchange(grew, false);) {
      for (const auto& [rank, stage] : neighbours_) {
        if (group_.members.size() < most_block_members && !group_.members.contains(stage))
          grew |= consider(stage);
      }
    }
    return std::move(group_);
  }

 private:
  [[nodiscard]] const std::vector<Read>& reads_by(StageId stage) const {
    return schedule_.nest->stages[stage].reads.reads;
  }
  [[nodiscard]] bool is_made_here(TensorId tensor) const {
    return group_.members.contains(schedule_.tensors[tensor].stage);
  }

  /// Readers of different slices have nothing to share.
  [[nodiscard]] bool reads_most_of(StageId stage, TensorId tensor) const {
    return 2 * term_count(writer_, stage) > elements_of(writer_, tensor);
  }

  [[nodiscard]] std::optional<RowDigits> digits_of(StageId stage) const {
    for (const TensorId result : schedule_.stages[stage].results()) {
      if (const auto known = group_.tensors.find(result); known != group_.tensors.end())
        return digits_of_roots(writer_.domain(stage), known->second);
    }
    for (const Read& read : reads_by(stage)) {
      const auto known = group_.tensors.find(read.tensor);
      if (read.kind != Read::Kind::Stored || known == group_.tensors.end() ||
          !(is_made_here(read.tensor) || reads_most_of(stage, read.tensor)))
        continue;
      if (auto digits = digits_of_reader(writer_, stage, read, known->second)) return digits;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool stays_in_row(StageId stage, const RowDigits& digits) const {
    const std::optional<RowDigits> of_result = digits_of_result(writer_.domain(stage), digits);
    const auto reads_own_row = [&](const Read& read) {
      return read.kind != Read::Kind::Stored || !is_made_here(read.tensor) ||
             digits_of_operand(writer_, stage, read, digits) == group_.tensors.at(read.tensor);
    };
    const auto is_read_in_row = [&](const Use& use) {
      const auto reader = group_.members.find(use.reader);
      return reader == group_.members.end() ||
             digits_of_operand(writer_, use.reader, reads_by(use.reader)[use.read], reader->second) ==
                 of_result;
    };
    return of_result && std::ranges::all_of(reads_by(stage), reads_own_row) &&
           std::ranges::all_of(schedule_.nest->stages[stage].uses, is_read_in_row);
  }

  bool consider(StageId stage) {
    const Stage& declared = schedule_.stages[stage];
    if (stage.index() >= open_.size() || !open_[stage] || term_count(writer_, stage) > most_terms_ ||
        !(declared.is_plain() || declared.is_reduction()) || is_tiled_matmul(writer_, stage) ||
        has_wide_window(writer_, stage))
      return false;
    const std::optional<RowDigits> digits = digits_of(stage);
    if (!digits || !stays_in_row(stage, *digits)) return false;
    std::vector<StageId> members = group_.in_order(schedule_);
    members.push_back(stage);
    if (Downstream(schedule_, members).returns()) return false;
    admit(stage, *digits);
    return true;
  }

  void admit(StageId stage, const RowDigits& digits) {
    group_.members[stage] = digits;
    std::vector<TensorId> fresh = schedule_.stages[stage].results();
    for (const TensorId result : fresh)
      group_.tensors[result] = *digits_of_result(writer_.domain(stage), digits);
    for (const Read& read : reads_by(stage)) {
      if (read.kind != Read::Kind::Stored || read.index.empty() || group_.tensors.contains(read.tensor))
        continue;
      const std::optional<RowDigits> own = digits_of_operand(writer_, stage, read, digits);
      if (!own) continue;
      group_.tensors[read.tensor] = *own;
      meet(schedule_.tensors[read.tensor].stage);
      if (elements_of(writer_, read.tensor) >= large_ && reads_most_of(stage, read.tensor))
        fresh.push_back(read.tensor);
    }
    for (const StageId reader : stored_readers(schedule_, *schedule_.nest, fresh)) meet(reader);
  }

  void meet(StageId stage) {
    if (stage && schedule_.nest->stages[stage].runs) neighbours_.emplace(schedule_.order.rank(stage), stage);
  }

  const StepWriter& writer_;
  const Schedule& schedule_;
  const Table<StageId, bool>& open_;
  int64_t most_terms_;
  int64_t large_ = 0;  ///< Reading an operand of this many elements is reason enough to share a kernel.
  BlockGroup group_;
  std::set<std::pair<int64_t, StageId>> neighbours_;
};

/// The tensor's digits, if members alone read it, more than once, and each row all of its own part.
std::optional<RowDigits> digits_if_held(const StepWriter& writer, const BlockGroup& group, TensorId tensor) {
  const std::vector<Use> uses = reads_of(writer.now(), tensor);
  std::optional<RowDigits> digits;
  for (const Use& use : uses) {
    const auto member = group.members.find(use.reader);
    if (uses.size() < 2 || member == group.members.end() ||
        term_count(writer, use.reader) < elements_of(writer, tensor))
      return std::nullopt;
    const std::optional<RowDigits> own = digits_of_operand(
        writer, use.reader, writer.now().nest->stages[use.reader].reads.reads[use.read], member->second);
    if (!own || *own != digits.value_or(*own)) return std::nullopt;
    digits = own;
  }
  return digits;
}

}  // namespace

std::vector<StageId> BlockGroup::in_order(const Schedule& schedule) const {
  std::vector<StageId> all = std::ranges::to<std::vector>(std::views::keys(members));
  schedule.order.sort(all);
  return all;
}

BlockGroup gather_block_group(const StepWriter& writer, StageId lead, std::span<const AxisId> rows,
                              const Table<StageId, bool>& open, int64_t most_terms) {
  const std::vector<AxisId>& roots = writer.domain(lead).roots;
  RowDigits digits;
  for (const AxisId row : rows) {
    if (writer.extent(lead, row) > 1)
      digits.push_back(
          {static_cast<size_t>(std::ranges::find(roots, row) - roots.begin()), 1, writer.extent(lead, row)});
  }
  return BlockGatherer(writer, open, most_terms * writer.extent(lead, rows)).gather(lead, digits);
}

std::map<TensorId, RowDigits> operands_to_hold(const StepWriter& writer, const BlockGroup& group) {
  const Schedule& schedule = writer.now();
  int64_t largest = 0;
  for (const StageId stage : std::views::keys(group.members))
    largest = std::max(largest, term_count(writer, stage));
  std::map<TensorId, RowDigits> held;
  std::set<TensorId> loose;  // Large operands and their views that cannot be held.
  for (const StageId stage : group.in_order(schedule)) {
    const std::vector<Read>& reads = schedule.nest->stages[stage].reads.reads;
    for (const Read& read : reads) {
      const StageId producer = schedule.tensors[read.tensor].stage;
      const bool is_operand = read.kind == Read::Kind::Stored && !group.members.contains(producer);
      const bool views_one = read.kind == Read::Kind::Folded && read.operands.size() == 1 &&
                             read.operands.front().read >= 0 &&
                             loose.contains(reads[read.operands.front().read].tensor) &&
                             is_strided_view(schedule.stages[producer].kind());
      if (!(is_operand || views_one) || held.contains(read.tensor) || loose.contains(read.tensor) ||
          4 * elements_of(writer, read.tensor) < largest)
        continue;
      if (const std::optional<RowDigits> digits = digits_if_held(writer, group, read.tensor)) {
        held[read.tensor] = *digits;
      } else {
        loose.insert(read.tensor);
      }
    }
  }
  return held;
}

}  // namespace fusescope::autoschedule
