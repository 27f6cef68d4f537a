// Puts one stage into its readers' loops, and proves that every read still finds its element.
#pragma once
#include "schedule/indexing.h"
#include "schedule/loop_forest.h"
#include "schedule/plan.h"
#include "schedule/promote.h"

namespace fusescope {

struct InlineRequest {
  int position = 0;
  int extra_loops = 0;
  int depth = -1;  ///< If given, it decides the two above.
  bool in_bulk = false;
};

constexpr bool stops_bulk_inlining(Parallel type) { return type == Parallel::Unroll || is_vector(type); }

/// All readers of a stage must have their place before it.
class Inliner {
 public:
  Inliner(Schedule& schedule, Nest& nest)
      : schedule_(schedule), nest_(nest), forest_(schedule, nest), indices_(nest.stages.size()) {}

  /// Places the stage and records its position, or changes nothing and says why.
  std::optional<Obstacle> try_inline(StageId stage, const InlineRequest& request);
  /// How many of a reader's first loops the stage has no axis for.
  [[nodiscard]] int leading_lacking_loops(StageId stage) const;
  void finish() { forest_.finish(); }

 private:
  struct Attempt {
    StageId stage;
    StageId reader;
    InlineRequest request;
  };

  [[nodiscard]] AxisMatch match_with(StageId stage, const Use& use) const;
  std::optional<Obstacle> follow_reader(Attempt attempt, const AxisMatch& match);
  std::optional<Obstacle> follow_positions(Attempt attempt);
  std::optional<Obstacle> fuse_readers(const Attempt& attempt, std::vector<StageId>& moved);
  std::optional<Obstacle> settle(const Attempt& attempt, RunDomain domain, std::span<const StageId> moved);
  std::optional<Obstacle> link(const Attempt& attempt, StageId producer, const Use& use,
                               std::vector<std::pair<Use, Link>>& links);
  [[nodiscard]] std::vector<AxisId> same_roots(const Attempt& attempt) const;
  [[nodiscard]] std::optional<Extent> needed_range(const Attempt& attempt, size_t axis) const;
  const AxisIndices& indices_of(StageId stage);
  [[nodiscard]] const Read& read_of(const Use& use) const {
    return nest_.stages[use.reader].reads.reads[use.read];
  }

  Schedule& schedule_;
  Nest& nest_;
  LoopForest forest_;
  Table<StageId, std::optional<AxisIndices>> indices_;  ///< Over Depth symbols, made when first needed.
};

}  // namespace fusescope
