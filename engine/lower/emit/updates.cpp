// An element of the source has a position along the axis, and its index names a place there. Of those with
// one place, one is the leader. Totals lie at the leaders' positions, so they take as much room as the
// source, and `leaders`, which has an entry for each place, is touched only where the index points.
#include "lower/emit/updates.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/rounding.h"
#include "base/text.h"
#include "lower/emit/exact_sum.h"
#include "lower/emit/op_values.h"
#include "lower/emit/stage_values.h"
#include "lower/plan/stage_predicates.h"
#include "lower/plan/storage_layout.h"
#include "lower/rewriting.h"
#include "schedule/index_maps.h"
#include "schedule/updates.h"

namespace fusescope::lowering {
namespace {

using ir::Atomic;
using ir::Primitive;
using ir::Value;
using At = std::vector<Expr>;

/// The stage as any thread outside its loops sees it, at an element of its source or base.
StageRun seen_at(const StageRun& run, At at) {
  StageRun seen = run;
  seen.roots = std::move(at);
  seen.indices.splits.clear();
  return seen;
}

class UpdateWriter {
 public:
  UpdateWriter(const Plan& plan, ir::Program& program, StageId stage)
      : plan_(plan),
        program_(program),
        id_(stage),
        run_(plan.stages[stage]),
        update_(*run_.update),
        op_(plan.schedule.stages[stage].parts.front().op),
        name_(plan.schedule.name_of(stage)),
        origin_(plan.origin_of(stage)),
        before_(program, origin_, run_.kernel, true),
        after_(program, origin_, run_.kernel, false) {}

  void write_iteration(Code& code) {
    StageValues values(plan_, code, id_, false);
    const Value term = values.operand(0, op_.in.size() - 1, term_type());
    const At& at = run_.roots;
    if (!is_scatter(op_.kind)) return code.store(target(at, 0), term);
    const Expr place = looked_up();
    switch (update_.method) {
      case UpdateMethod::Direct:
        return code.when(is_valid(place), [&](Code& inside) { join(inside, target(at, place), term); });
      case UpdateMethod::Atomic:
        return code.when(is_valid(place),
                         [&](Code& inside) { inside.add(ir::Store{target(at, place), term, atomic()}); });
      case UpdateMethod::LookAhead:
        return code.when(is_last(code, place) & is_valid(place),
                         [&](Code& inside) { inside.store(target(at, place), term); });
      case UpdateMethod::Election: return write_elected(code, place, term);
      case UpdateMethod::WideAtomics: return write_wide(code, place, term);
      case UpdateMethod::ExactSum: return write_exact(code, place, term);
    }
  }

 private:
  /// What an element does once the leaders are known.
  using Action = std::function<void(Code&, const At&, const Expr& place, const Value& term)>;

  [[nodiscard]] int axis() const { return op_.attributes.axis; }
  [[nodiscard]] bool only_stores() const { return op_.kind == OpKind::Scatter || !is_scatter(op_.kind); }
  [[nodiscard]] DType term_type() const {
    return only_stores() ? op_.promoted : arithmetic_type(op_.promoted);
  }
  [[nodiscard]] Atomic atomic() const {
    if (op_.kind == OpKind::Scatter) return Atomic::Store;
    if (op_.kind == OpKind::ScatterMin) return Atomic::Min;
    return op_.kind == OpKind::ScatterMax || op_.promoted == DType::Bool ? Atomic::Max : Atomic::Add;
  }
  [[nodiscard]] Value position(const Expr& index) const {
    return ir::index_value(index, update_.position_type);
  }
  [[nodiscard]] ir::Predicate is_valid(const Expr& place) const {
    return {less_equal(0, place), {Why::BadIndex, {.tensor = origin_.tensor}}};
  }
  [[nodiscard]] ir::Predicate picks(const Expr& test) const { return {test, {Why::OneWriter, origin_}}; }

  [[nodiscard]] Expr looked_up() const {
    const StageReads& reads = plan_.nest.stages[id_].reads;
    return plan_.refine(reads.reads[reads.parts.front()[1].read].index.front());
  }

  [[nodiscard]] ir::Element target(const At& at, const Expr& place) const {
    Op refined = op_;
    refined.attributes.start = plan_.refine(op_.attributes.start);
    refined.attributes.step = plan_.refine(op_.attributes.step);
    return strided_element(plan_.buffers[op_.out.front()],
                           target_index(refined, run_.domain.shape, at, place));
  }

  void join(Code& code, const ir::Element& element, const Value& term) const {
    if (only_stores()) return code.store(element, term);
    const Primitive joins = op_.kind == OpKind::ScatterAdd   ? Primitive::Add
                            : op_.kind == OpKind::ScatterMax ? Primitive::Max
                                                             : Primitive::Min;
    code.store(element, arithmetic(joins, ir::cast(code.load(element), term->type), term));
  }

  /// A symbol for a value in -1 … `extent` - 1.
  Expr define(Code& code, std::string_view suffix, const Expr& extent, const Value& value) {
    Expr symbol(Symbol{
        .id = new_symbol_id(program_), .name = cat(name_, suffix), .min = -1, .extent = max(extent, 1)});
    code.add(ir::Let{symbol, value});
    return symbol;
  }

  /// Stores the index of another element. The stage's own iteration reports it if it is out of range.
  void store_index(Code& code, const At& at, const std::function<void(Code&, const Expr& place)>& store) {
    ir::Block block;
    Code own(program_, block, origin_);
    const StageValues index(plan_, own, id_, seen_at(run_, at), 1);
    store(own, looked_up());
    std::erase_if(block, [&](const ir::Statement& statement) {
      bool reports = false;
      ir::for_each_access_within(statement, [&](const ir::Access& access) {
        reports = reports || program_.buffers[access.buffer].role == ir::Role::Status;
      });
      return reports;
    });
    code.append(duplicate(program_, std::move(block)));
  }

  ir::Predicate is_last(Code& code, const Expr& place) {
    const Value own = code.load(code.variable(cat(name_, "_place"), position(place)));
    const ir::Element overtaken =
        code.variable(cat(name_, "_is_overtaken"), ir::constant(false, DType::Bool));
    code.repeat("other", update_.shape[axis()], Parallel::Serial, [&](Code& loop, const Expr& other) {
      At at = run_.roots;
      const Value is_later = ir::index_value(less(std::exchange(at[axis()], other), other), DType::Bool);
      store_index(loop, at, [&](Code& inside, const Expr& theirs) {
        const Value overtakes =
            compute(Primitive::And, {is_later, compute(Primitive::Eq, {position(theirs), own})});
        inside.store(overtaken, compute(Primitive::Or, {inside.load(overtaken), overtakes}));
      });
    });
    return picks(equal(define(code, "_gives_way", 2, ir::cast(code.load(overtaken), DType::I32)), 0));
  }

  ir::BufferId scratch(std::string_view suffix, DType type, const Expr& size) {
    return program_.buffers.add({.name = cat(name_, suffix),
                                 .type = type,
                                 .memory = Memory::Global,
                                 .size = size,
                                 .origin = origin_});
  }

  [[nodiscard]] At with(At at, const Expr& on_axis) const {
    at[axis()] = on_axis;
    return at;
  }
  [[nodiscard]] Expr in_source(const At& at) const { return flat_index(update_.shape, at); }
  [[nodiscard]] Expr in_index(const At& at) const { return flat_index(update_.index_shape, at); }
  [[nodiscard]] ir::Element leader_entry(const At& at, const Expr& place) const {
    return {leaders_, flat_index(with(update_.index_shape, update_.places), with(at, place))};
  }

  Expr saved_place(Code& code, const At& at) {
    return define(code, "_place", update_.places, code.load({places_, in_index(at)}));
  }

  /// -1 for an index out of range.
  Expr leader(Code& code, const At& at, const Expr& place) {
    const ir::Element found = code.variable(cat(name_, "_found"), position(-1));
    code.when(is_valid(place),
              [&](Code& inside) { inside.store(found, inside.load(leader_entry(at, place))); });
    return define(code, "_leader", update_.shape[axis()], code.load(found));
  }

  Sweep offer(Atomic how) {
    return {update_.index_shape, [this, how](Code& code, const At& at) {
              if (how == Atomic::Store && !update_.is_deferred)
                store_index(code, at, [&](Code& own, const Expr& place) {
                  own.store({places_, in_index(at)}, position(place));
                });
              const Expr place = saved_place(code, at);
              code.when(is_valid(place), [&](Code& inside) {
                inside.add(ir::Store{leader_entry(at, place), position(at[axis()]), how});
              });
            }};
  }

  /// Makes the buffers for leaders, and returns where the kernels that find them go.
  FlatKernels& prepare(Code& code, const Expr& place, const Value& term) {
    places_ = scratch("_places", update_.position_type, product(update_.index_shape));
    leaders_ = scratch("_leaders", update_.position_type, product(with(update_.index_shape, update_.places)));
    if (!update_.is_deferred) return before_;
    terms_ = scratch("_terms", term->type, product(update_.shape));
    code.store({terms_, in_source(run_.roots)}, term);
    Expr is_first = 1;
    for (size_t k = 0; k < run_.roots.size(); ++k) {
      if (update_.index_shape[k].is(1)) is_first = both(is_first, equal(run_.roots[k], 0));
    }
    code.when(picks(is_first),
              [&](Code& inside) { inside.store({places_, in_index(run_.roots)}, position(place)); });
    return after_;
  }

  Sweep over_saved(Action action) {
    return {update_.shape, [this, action = std::move(action)](Code& code, const At& at) {
              const Expr place = saved_place(code, at);
              action(code, at, place,
                     terms_ ? code.named(cat(name_, "_term"), code.load({terms_, in_source(at)})) : nullptr);
            }};
  }

  /// In the stage's own loops if it can be.
  void act(Code& code, const Expr& place, const Value& term, const Action& action) {
    if (!update_.is_deferred) return action(code, run_.roots, place, term);
    after_.add(cat('`', name_, "` takes the elements that it set aside, now that they have leaders"),
               {over_saved(action)});
  }

  /// `action` gets the element that is its leader.
  Action at_leader(const std::function<void(Code&, const At&, const Value& term)>& action) {
    return [this, action](Code& code, const At& at, const Expr& place, const Value& term) {
      const Expr first = leader(code, at, place);
      code.when(is_valid(first), [&](Code& inside) { action(inside, with(at, first), term); });
    };
  }

  Action if_leader(const Action& action) {
    return [this, action](Code& code, const At& at, const Expr& place, const Value& term) {
      code.when(picks(equal(leader(code, at, place), at[axis()])),
                [&](Code& inside) { action(inside, at, place, term); });
    };
  }

  [[nodiscard]] std::string finds_leaders() const {
    return cat('`', name_, "` picks a leader for each place that it writes");
  }
  [[nodiscard]] std::string stores_totals() const {
    return cat("the leaders of `", name_, "` store the finished totals");
  }

  void write_elected(Code& code, const Expr& place, const Value& term) {
    FlatKernels& kernels = prepare(code, place, term);
    const std::string reason = cat('`', name_, "` finds the last write to each place");
    if (update_.elects_in_one_block) {
      const int64_t threads = std::min<int64_t>(
          divide_up(plan_.value_of(product(update_.index_shape)), warp_size) * warp_size, 1024);
      kernels.add_one_block(reason, threads, {offer(Atomic::Store), offer(Atomic::Max)}, leaders_);
    } else {
      kernels.add(finds_leaders(), {offer(Atomic::Store)});
      kernels.add(reason, {offer(Atomic::Max)});
    }
    act(code, place, term, if_leader([&](Code& inside, const At& at, const Expr& where, const Value& value) {
          inside.store(target(at, where), value);
        }));
  }

  void write_wide(Code& code, const Expr& place, const Value& term) {
    FlatKernels& kernels = prepare(code, place, term);
    const DType wide = is_float(op_.promoted) ? DType::F32 : DType::I32;
    const ir::BufferId totals = scratch("_totals", wide, product(update_.shape));
    const double far = wide == DType::F32 ? std::numeric_limits<double>::infinity() : 0x1p30;
    const double identity = op_.kind == OpKind::ScatterAdd   ? -0.0
                            : op_.kind == OpKind::ScatterMax ? -far
                                                             : far;
    kernels.add(finds_leaders(), {offer(Atomic::Store), kernels.fill(totals, identity)});
    act(code, place, term, at_leader([&](Code& inside, const At& first, const Value& value) {
          inside.add(ir::Store{{totals, in_source(first)}, ir::cast(value, wide), atomic()});
        }));
    after_.add(stores_totals(),
               {over_saved(if_leader([&](Code& inside, const At& at, const Expr& where, const Value&) {
                 join(inside, target(at, where), inside.load({totals, in_source(at)}));
               }))});
  }

  void write_exact(Code& code, const Expr& place, const Value& term) {
    prepare(code, place, term);
    const ExactSums sums(program_, origin_, name_, term->type, product(update_.shape));
    const ir::BufferId counts = scratch("_counts", update_.position_type, product(update_.index_shape));
    std::vector<Sweep> first = sums.clear(after_);
    first.insert(first.end(), {after_.fill(counts, int64_t{0}), offer(Atomic::Store)});
    after_.add(finds_leaders(), first);

    const Action count = at_leader([&](Code& inside, const At& at, const Value&) {
      inside.add(ir::Store{{counts, in_index(at)}, position(1), Atomic::Add});
    });
    after_.add(cat('`', name_, "` counts and measures the terms of each sum, to add them without rounding"),
               {{update_.index_shape,
                 [&](Code& inside, const At& at) { count(inside, at, saved_place(inside, at), nullptr); }},
                over_saved(at_leader([&](Code& inside, const At& at, const Value& value) {
                  sums.measure(inside, in_source(at), value);
                }))});
    after_.add(cat('`', name_, "` adds its terms, which gives the same bits in any order"),
               {over_saved(at_leader([&](Code& inside, const At& at, const Value& value) {
                 sums.add(inside, in_source(at), value, inside.load({counts, in_index(at)}));
               }))});
    terms_ = {};
    after_.add(stores_totals(),
               {over_saved(if_leader([&](Code& inside, const At& at, const Expr& where, const Value&) {
                 const ir::Element element = target(at, where);
                 inside.store(element,
                              sums.total(inside, in_source(at), ir::cast(inside.load(element), term->type)));
               }))});
  }

  const Plan& plan_;
  ir::Program& program_;
  StageId id_;
  const StageRun& run_;
  const UpdatePlan& update_;
  const Op& op_;
  const std::string& name_;
  Origin origin_;
  FlatKernels before_;
  FlatKernels after_;
  ir::BufferId places_;
  ir::BufferId leaders_;
  ir::BufferId terms_;
};

void copy_base(const Plan& plan, ir::Program& program, StageId stage) {
  const StageRun& run = plan.stages[stage];
  const Op& op = plan.schedule.stages[stage].parts.front().op;
  const TensorBuffers& buffers = plan.buffers[op.out.front()];
  std::vector<size_t> order(run.domain.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t axis) { return plan.value_of(buffers.strides[axis]); });
  Sweep sweep{.lanes = widest_lanes(op.promoted)};
  for (const size_t axis : order) sweep.shape.push_back(run.domain.shape[axis]);
  sweep.body = [&](Code& code, const At& in_memory) {
    At at(order.size());
    for (size_t k = 0; k < order.size(); ++k) at[order[k]] = in_memory[k];
    const StageRun seen = seen_at(run, at);
    code.store(strided_element(buffers, at),
               StageValues(plan, code, stage, seen, 0).operand(0, 0, op.promoted));
  };
  FlatKernels(program, plan.origin_of(stage), run.kernel, true)
      .add(cat(plan.quoted(stage), " starts as a copy of `",
               plan.schedule.tensors[std::get<TensorId>(op.in[0])].name, '`'),
           {sweep});
}

}  // namespace

void copy_bases(const Plan& plan, ir::Program& program, int kernel) {
  for (const StageId stage : plan.kernels[kernel].stages) {
    const StageRun& run = plan.stages[stage];
    if (run.update && !run.empty && !plan.slice.borders[plan.schedule.stages[stage].tensor()].takes)
      copy_base(plan, program, stage);
  }
}

void emit_update(const Plan& plan, Code& code, StageId stage) {
  const StageRun& run = plan.stages[stage];
  if (product(run.update->shape).is(0)) return;
  const Dimensions settled =
      run.after_last ? plan.stages[run.after_last].reduced & Dimensions::blocks() : Dimensions();
  const Dimensions repeated = plan.kernels[run.kernel].used - run.iterated - settled;
  code.when(stage_predicate(plan, stage, false) & first_along(plan, stage, repeated),
            [&](Code& inside) { UpdateWriter(plan, code.program(), stage).write_iteration(inside); });
}

}  // namespace fusescope::lowering
