// Where a stage runs, with the reason for each test.
#pragma once
#include "lower/plan/plan.h"

namespace fusescope::lowering {

/// The symbol that is 1 in the block that arrives last at a grid reduction.
Expr is_last_block(const Plan& plan, StageId reduction);
ir::Predicate in_last_block(const Plan& plan, StageId reduction);

/// The blocks and threads that take part in the stage's first `depth` loops, of all that are launched. Those
/// that only have no term to reduce count as taking part, unless `of_terms`.
ir::Predicate thread_predicate(const Plan& plan, StageId stage, int depth, bool of_terms);
/// One of the range tests of the stage's axes.
ir::Predicate range_predicate(const Plan& plan, StageId stage, const RangeTest& test);
/// Where the stage has an element to compute, or with `of_terms`, where it has a term to reduce.
ir::Predicate stage_predicate(const Plan& plan, StageId stage, bool of_terms);
/// Only the tests of splits within a thread, which keep the indices of registers in range.
ir::Predicate register_predicate(const Plan& plan, StageId stage);
/// The first of the threads or blocks along these dimensions, which all have the same element of the stage.
ir::Predicate first_along(const Plan& plan, StageId stage, Dimensions dimensions);

/// A split into one longer piece pads a tile that is stored by that piece. It is the axis itself if there is
/// none.
AxisId padded_axis(const StageRun& run, AxisId axis);

struct TilePredicates {
  Expr has_place = 1;    ///< Where an iteration has a place in the stage's tile.
  Expr has_element = 1;  ///< Where that place stands for an element of the tensor.
};
TilePredicates tile_predicates(const Plan& plan, StageId stage);

}  // namespace fusescope::lowering
