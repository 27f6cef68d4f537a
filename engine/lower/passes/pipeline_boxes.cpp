// for i: fill(i); use(i)   becomes   for i: load(i + ahead); wait until i is filled; use(i); release(i)
// where a load first waits until its stage has been released. Warps of their own load with no `ahead`: they
// run ahead by themselves.
#include <algorithm>

#include "lower/code.h"
#include "lower/passes.h"
#include "lower/rewriting.h"

namespace fusescope::lowering {
namespace {

using Kind = ir::Intrinsic::Kind;

class RingWriter {
 public:
  RingWriter(Lowering& lowering, const Ring& ring)
      : lowering_(lowering), ring_(ring), has_own_warps_(lowering.kernels[ring.kernel].has_producer_warps) {
    const Stage& first = lowering.schedule.stages[ring.stages.front()];
    origin_ = {
        .tensor = first.tensor(), .step = std::max(first.step, first.storage.step), .pass = lowering.pass};
  }

  void write_once(ir::Block& body) {
    take_loads(body);
    const auto is_declaration = [](const ir::Statement& statement) {
      return statement.as<ir::Allocate>() != nullptr;
    };
    ir::Block start;
    load(start, 0, 1);
    start.push_back(on_stage(Kind::WaitFilled, ring_.turn));
    body.insert(std::ranges::find_if_not(body, is_declaration), start.begin(), start.end());
  }

  /// Appends the loop, with what comes before and after it.
  void write_loop(ir::Statement statement, ir::Block& out) {
    ir::For& loop = *statement.as<ir::For>();
    take_loads(loop.body);
    const int ahead = has_own_warps_ ? 0 : ring_.depth - 1;
    Code(lowering_, out, origin_)
        .repeat(ring_.loop.symbol().name, ahead, Parallel::Serial, [&](Code& early, const Expr& index) {
          ir::Block loads;
          load(loads, index, less(index, loop.extent));
          for (ir::Statement& one : loads) early.add(std::move(one.node));
        });
    const std::optional<ir::Statement> last_wait = leave_products_running(loop.body);
    ir::Block body;
    const auto load_ahead = [&] { load(body, ring_.loop + ahead, less(ring_.loop + ahead, loop.extent)); };
    if (!last_wait || ahead == 0) load_ahead();
    body.push_back(on_stage(Kind::WaitFilled, ring_.turn));
    std::ranges::move(loop.body, std::back_inserter(body));
    if (last_wait)
      append_if(body, less(0, ring_.loop), {on_stage(Kind::Release, ring_.turn - 1)}, {}, origin_);
    if (last_wait && ahead > 0) load_ahead();
    if (!last_wait) body.push_back(on_stage(Kind::Release, ring_.turn));
    loop.body = std::move(body);
    const Expr last_turn = substitute(ring_.turn, ring_.loop, loop.extent - 1);
    out.push_back(std::move(statement));
    if (last_wait) out.insert(out.end(), {*last_wait, on_stage(Kind::Release, last_turn)});
  }

 private:
  [[nodiscard]] ir::Statement on_stage(Kind kind, const Expr& turn) const {
    const bool is_filled = kind == Kind::WaitFilled || kind == Kind::ExpectBytes;
    // Adding a whole round keeps the index of the turn before the first from being negative.
    const Expr stage = (turn.range().min < 0 ? turn + ring_.depth : turn) % ring_.depth;
    ir::Intrinsic intrinsic{kind, {{is_filled ? ring_.filled : ring_.released, stage}}};
    if (kind == Kind::WaitFilled || kind == Kind::WaitReleased)
      intrinsic.values = {(turn / ring_.depth + (is_filled ? 0 : 1)) % 2};
    if (kind == Kind::ExpectBytes) intrinsic.number = bytes_;
    if (kind == Kind::Release)
      intrinsic.number = ring_.multicast ? lowering_.program.kernels[ring_.kernel].cluster_blocks() : 1;
    return {std::move(intrinsic), origin_};
  }

  void take_loads(ir::Block& body) {
    ir::Block fillings;
    for (const StageId stage : ring_.stages) {
      const TensorId tensor = lowering_.schedule.stages[stage].tensor();
      // A ring that is filled once has its declaration in the same block.
      for (ir::Statement& taken : take_filling(lowering_, body, tensor)) {
        if (taken.as<ir::Allocate>() != nullptr)
          body.insert(body.begin(), std::move(taken));
        else
          fillings.push_back(std::move(taken));
      }
      const ir::Buffer& tile = lowering_.program.buffers[lowering_.buffers[tensor].near];
      bytes_ += static_cast<int>(lowering_.value_of(tile.size) / ring_.depth * size_of(tile.type));
    }
    if (!ring_.loop.is_constant()) loads_.push_back(on_stage(Kind::WaitReleased, ring_.turn));
    loads_.push_back(on_stage(Kind::ExpectBytes, ring_.turn));
    std::ranges::move(fillings, std::back_inserter(loads_));
  }

  void load(ir::Block& out, const Expr& iteration, const Expr& condition) {
    ir::Block copy = duplicate(lowering_, loads_);
    if (!ring_.loop.is_constant()) substitute_in(copy, ring_.loop, iteration);
    const Expr is_first = equal(position_in(lowering_, ring_.kernel, Dimensions::threads()).index, 0);
    append_if(out, has_own_warps_ ? condition : both(is_first, condition), std::move(copy), {}, origin_);
  }

  /// If the loop only sums one wgmma product of the ring's tiles, lets each group run on into the next
  /// iteration, and returns the wait for the last.
  std::optional<ir::Statement> leave_products_running(ir::Block& body) const {
    const TensorId tensor = body.empty() ? TensorId() : body.back().origin.tensor;
    if (ring_.depth < 2 || !tensor) return std::nullopt;
    const StageId stage = lowering_.schedule.tensors[tensor].stage;
    const StageRun& run = lowering_.stages[stage];
    const auto is_in_ring = [&](const OperandPlan& operand) {
      return std::ranges::contains(ring_.stages, operand.tile);
    };
    const auto level = std::ranges::find(run.indices.loops, ring_.loop) - run.indices.loops.begin();
    if (!run.product || !std::ranges::all_of(run.product->operands, is_in_ring) ||
        level >= run.product->depth || !run.domain.loop(level).is_reduction())
      return std::nullopt;
    bool is_alone = true;
    ir::Statement* wait = nullptr;
    ir::for_each_block(body, [&](ir::Block& block) {
      for (ir::Statement& statement : block) {
        is_alone &= statement.origin.tensor == tensor;
        if (const auto* intrinsic = statement.as<ir::Intrinsic>();
            intrinsic != nullptr && intrinsic->kind == Kind::WgmmaWait)
          wait = &statement;
      }
    });
    if (!is_alone || wait == nullptr) return std::nullopt;
    ir::Statement last = *wait;
    wait->as<ir::Intrinsic>()->values = {1};
    return last;
  }

  Lowering& lowering_;
  const Ring& ring_;
  bool has_own_warps_;
  Origin origin_;
  ir::Block loads_;
  int bytes_ = 0;
};

bool fills(const ir::Statement& statement, const Ring& ring) {
  bool found = false;
  ir::for_each_access_within(statement,
                             [&](const ir::Access& access) { found |= access.buffer == ring.filled; });
  return found;
}

}  // namespace

void pipeline_boxes(Lowering& lowering) {
  for (const Ring& ring : lowering.rings) {
    ir::Block& body = lowering.program.kernels[ring.kernel].body;
    if (ring.loop.is_constant()) RingWriter(lowering, ring).write_once(body);
    replace_statements(body, [&](ir::Statement& statement, ir::Block& out) {
      const auto* loop = statement.as<ir::For>();
      if (loop == nullptr || loop->index != ring.loop || !fills(statement, ring)) return false;
      RingWriter(lowering, ring).write_loop(std::move(statement), out);
      return true;
    });
    prune(body);
  }
}

}  // namespace fusescope::lowering
