// The loops of a nest while it is being planned: stages are put into them, and loops are made one.
#pragma once
#include "schedule/nest.h"

namespace fusescope {

/// Every change can be taken back, so that the planner can try an inline position and give it up.
class LoopForest {
 public:
  LoopForest(const Schedule& schedule, Nest& nest)
      : schedule_(schedule), nest_(nest), placed_(nest.stages.size()) {}

  /// Why two loops cannot be one, or a stage cannot stand in a loop.
  struct Clash {
    enum class Kind : uint8_t { Extents, Types, TypeTwice, Between };
    Kind kind = Kind::Extents;
    StageId stage;  ///< The one that binds a type twice, or has to run between the two loops.
    int depth = 0;
    Parallel type = Parallel::Serial;
    Parallel other_type = Parallel::Serial;
  };

  /// Makes the first `depth` loops of `b` those of `a`. Adds the stages whose loops changed to `moved`.
  std::optional<Clash> fuse(StageId a, StageId b, int depth, std::vector<StageId>& moved);
  /// Gives the stage, whose domain is set, the first `domain.depth` loops of `reader` and new ones inside.
  std::optional<Clash> place(StageId stage, StageId reader);

  /// Takes back all changes since the last `keep`.
  void undo();
  void keep() { undo_.clear(); }

  /// Fills in `Nest::sequence`.
  void finish();

 private:
  std::optional<Clash> bind(LoopId loop, int depth, Parallel type, bool padded);
  [[nodiscard]] std::optional<Clash> type_twice(StageId stage) const;
  [[nodiscard]] StageId stage_between(LoopId from, LoopId to, int depth) const;
  void order_stages(const std::vector<StageId>& stages, size_t depth);

  const Schedule& schedule_;
  Nest& nest_;
  Table<StageId, bool> placed_;
  std::vector<std::function<void()>> undo_;
};

}  // namespace fusescope
