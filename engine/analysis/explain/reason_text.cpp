#include "analysis/explain/reason_text.h"

#include <utility>

#include "algebra/print.h"
#include "base/text.h"

namespace fusescope {
namespace {

const Stage& stage_of(const Schedule& schedule, TensorId tensor) {
  return schedule.stages[schedule.tensors[tensor].stage];
}

/// Null where the loop is a reader's, or the tensor as a whole is meant.
const Axis* axis_of(const Schedule& schedule, const Origin& origin) {
  return origin.axis ? &stage_of(schedule, origin.tensor).domain.axes[origin.axis] : nullptr;
}

std::string bound_text(const Schedule& schedule, const Origin& origin) {
  const std::string& name = schedule.tensors[origin.tensor].name;
  const Axis* axis = axis_of(schedule, origin);
  if (axis == nullptr) return cat("It keeps the code of ", name, " within its elements.");
  return cat("It keeps axis ", axis->name, " of ", name, " below its extent, ", to_string(axis->extent), '.');
}

std::string split_text(const Schedule& schedule, const Origin& origin) {
  const Axis* axis = axis_of(schedule, origin);
  const Transform* split =
      axis != nullptr ? stage_of(schedule, origin.tensor).domain.use_of(origin.axis) : nullptr;
  const std::string which = origin.step < 0 ? "a split"
                                            : cat("the split of ", schedule.step_name(origin.step), " (",
                                                  schedule.steps[origin.step], ')');
  // An inlined tensor runs in its reader's loops, which need not be split as its own axes are.
  if (split == nullptr || !split->is_split() || split->step != origin.step)
    return cat("In its reader's loops, ", which, " need not be even, and can run past the end.");
  return cat(axis->name, " need not be a multiple of ", to_string(split->factor), ", so ", which,
             " can run past its end.");
}

std::string op_text(const Schedule& schedule, TensorId tensor) {
  const Stage& stage = stage_of(schedule, tensor);
  const auto name = [&](TensorId one) { return schedule.tensors[one].name; };
  return cat(name(tensor), " = ", name_of(stage.parts.front().op.kind), '(',
             join(stage.operands(), ", ", name), ')');
}

}  // namespace

std::string reason_text(const Schedule& schedule, const ir::Reason& reason) {
  using Kind = ir::Reason::Kind;
  const Origin& origin = reason.origin;
  const std::string name = origin.tensor ? schedule.tensors[origin.tensor].name : "";
  const std::string_view along = name_of(reason.along);
  const std::string only_first =
      cat("Only the first ", is_block(reason.along) ? "block" : "thread", " along ", along, " does this.");
  switch (reason.kind) {
    case Kind::Tail: return bound_text(schedule, origin);
    case Kind::UnevenSplit: return split_text(schedule, origin);
    case Kind::Halo: return cat(name, " is a tile with a halo, which can reach past the tensor's edges.");
    case Kind::LargerLaunch: return cat(bound_text(schedule, origin), " The launch is larger, or may be.");
    case Kind::Margin:
      return cat("It tells the margins of ", name, ", where nothing is computed, from the rest.");
    case Kind::OperandEdge:
      return cat("Reads here can fall outside their operand: ", op_text(schedule, origin.tensor), '.');
    case Kind::BadIndex:
      return cat("It reports an index that is out of range in ", op_text(schedule, origin.tensor), '.');
    case Kind::ZeroFill:
      return cat("Tensor cores read whole tiles, so the places of ", name,
                 " that have no element get zeros.");
    case Kind::RepeatedWork:
      if (reason.along == Parallel::Serial)
        return cat("One thread does this for all that would repeat it for ", name, '.');
      return cat(only_first, ' ', name, " has no ", along,
                 " axis, so the others would only repeat its work.");
    case Kind::OneResult:
      if (reason.along == Parallel::Serial)
        return cat("The threads that reduce ", name, " all have the block's result, so one passes it on.");
      return cat(only_first, ' ', name, " is reduced along ", along,
                 ", so there is one result for all of them.");
    case Kind::FirstLane:
      return "Only the first lane of those that have shuffled does this: they all hold the same partial "
             "result.";
    case Kind::PartialResult:
      return "It picks the threads that have a partial result to fetch or join in this round.";
    case Kind::LastBlock:
      return "Only the last block to arrive does this: it sees what all the others wrote.";
    case Kind::EarlierPart:
      return "A scan takes the totals of those threads or blocks only that come before this one.";
    case Kind::OneRanking: return "All ranks are read from one sorted list, so each term goes into it once.";
    case Kind::OneWriter:
      return "Several elements of the source may go to one place, and this picks the one that writes there.";
    case Kind::Prologue:
      return cat("Before the loop starts, all the stages of ", name, " but one are filled.");
    case Kind::LoadAhead:
      return cat(name, " is filled ahead of its loop, and must not run past that loop's end.");
    case Kind::PreviousStage:
      return "The wgmmas run on into the next iteration, so each releases the stage of the one before. The "
             "first has none.";
    case Kind::IssuesTma: return "One thread asks TMA for a whole box.";
    case Kind::SetsUpMbarriers: return "One thread sets the mbarriers up for all.";
    case Kind::FirstTurn:
      return "The warpgroups take turns. The last gives the first its first turn, and the first takes back "
             "the last.";
    case Kind::OwnTile:
      return "Two warpgroups take the iterations in turn. The first waits for none, and the last passes none "
             "on.";
    case Kind::BaseMoved:
      return "The base of the running maximum seldom moves. Until it does in a row of the warp, each factor "
             "is 1.";
    case Kind::Unmasked:
      return "The mask leaves all of this tile as it is, so this copy of the loop does not test it.";
    case Kind::WarpRoles:
      return "These warps compute. The block's last row of threads takes the other branch, and only loads.";
    case Kind::WholeVector:
      return "It is tested once for all the lanes of a vector. Where it holds, the accesses are wide.";
    case Kind::Alignment: return "Where the address is aligned for it, the access is wide.";
    case Kind::Unswitched:
      return "It is tested once for a whole loop. Where it holds, a copy of the loop runs without the tests "
             "inside.";
  }
  std::unreachable();
}

}  // namespace fusescope
