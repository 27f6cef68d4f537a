#include "lower/emit/block_reduction.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "algebra/print.h"
#include "base/text.h"

namespace fusescope::lowering {
namespace {

constexpr int64_t most_scratch_bytes = 32 * 1024;
/// Up to this many partial results, every thread simply reads them all.
constexpr int64_t most_read_in_turn = 8;
/// The same for a state of several numbers, whose join costs more than its shuffles.
constexpr int64_t most_joined_in_turn = 4;

/// Which threads meet, and how.
struct Meeting {
  int64_t lanes = 1;  ///< This many neighbours are joined by shuffles first.
  Expr lane;
  Flat rank;            ///< Among the partial results that are left then.
  Flat segment;         ///< Among the independent reductions of a block.
  std::string members;  ///< In words.
};

Meeting plan_meeting(const Plan& plan, int kernel, Dimensions along) {
  const Expr& width = plan.program.kernels[kernel].launch[index_of(Parallel::TIDx)];
  const Expr& x = plan.kernels[kernel].index[index_of(Parallel::TIDx)];
  const Dimensions rows = along - Dimensions::of(Parallel::TIDx);
  Meeting meeting{.rank = position_in(plan, kernel, rows),
                  .segment = position_in(plan, kernel, Dimensions::threads() - along)};
  std::vector<std::string_view> dimensions;
  for (const Parallel type : launch_dimensions) {
    if (along.has(type)) dimensions.push_back(launch_index_names[index_of(type)]);
  }
  meeting.members = join(dimensions, " and ");
  if (!along.has(Parallel::TIDx)) return meeting;
  meeting.lanes = shuffling_lanes(plan, kernel);
  meeting.lane = x % meeting.lanes;
  meeting.rank.append(x / meeting.lanes, width / meeting.lanes);
  return meeting;
}

class ReductionWriter {
 public:
  ReductionWriter(std::span<const Reducer> reducers, const Meeting& meeting, int64_t batch,
                  std::vector<ir::BufferId> values, std::vector<ir::BufferId> scratch)
      : reducers_(reducers),
        meeting_(meeting),
        batch_(batch),
        values_(std::move(values)),
        scratch_(std::move(scratch)) {}

  void write(Code& code) const {
    each(code, [&](Code& inside, const Expr& k) { butterfly(inside, k, meeting_.lanes); });
    const Expr& count = meeting_.rank.size;
    if (count.is(1)) return;
    code.when(is_first_lane(), [&](Code& leader) {
      each(leader, [&](Code& inside, const Expr& k) { copy(inside, slots(k, meeting_.rank.index), own(k)); });
    });
    code.add(ir::Barrier{.orders = scratch_});
    // A block has at most 32 warps.
    const bool fits_lanes =
        count.is_constant() ? count.constant() <= meeting_.lanes : meeting_.lanes == warp_size;
    const bool joins_are_dear =
        std::ranges::any_of(reducers_, [](const Reducer& one) { return one.size() > 1; });
    if (count.is_constant() &&
        count.constant() <= (fits_lanes && joins_are_dear ? most_joined_in_turn : most_read_in_turn))
      return read_in_turn(code);
    if (fits_lanes) return read_by_lane(code);
    halve(code);
  }

 private:
  [[nodiscard]] ir::Predicate is_first_lane() const { return {equal(meeting_.lane, 0), {Why::FirstLane}}; }

  void each(Code& code, const std::function<void(Code&, const Expr&)>& body) const {
    code.repeat("slot", batch_, Parallel::Unroll, body);
  }

  [[nodiscard]] static std::vector<ir::Element> elements(std::span<const ir::BufferId> buffers,
                                                         const Expr& index) {
    std::vector<ir::Element> all;
    all.reserve(buffers.size());
    for (const ir::BufferId buffer : buffers) all.push_back({buffer, index});
    return all;
  }

  [[nodiscard]] std::vector<ir::Element> own(const Expr& k) const { return elements(values_, k); }

  [[nodiscard]] std::vector<ir::Element> slots(const Expr& k, const Expr& rank) const {
    return elements(scratch_,
                    (k * meeting_.rank.size + rank) * meeting_.segment.size + meeting_.segment.index);
  }

  static void copy(Code& code, State to, State from) { store_all(code, to, load_all(code, from)); }

  void join(Code& code, State state, State other) const {
    join_all(code, reducers_, state, load_all(code, other));
  }

  void butterfly(Code& code, const Expr& k, int64_t lanes) const {
    code.repeat(
        "level", std::countr_zero(static_cast<uint64_t>(lanes)), join_loop_type(reducers_),
        [&](Code& inside, const Expr& level) {
          std::vector<ir::Value> other;
          for (const ir::Element& element : own(k)) {
            other.push_back(ir::compute(ir::Primitive::ShuffleXor,
                                        {inside.load(element), ir::index_value(pow2(level), DType::I32)}));
          }
          join_all(inside, reducers_, own(k), other);
        });
  }

  void read_in_turn(Code& code) const {
    each(code, [&](Code& inside, const Expr& k) {
      copy(inside, own(k), slots(k, 0));
      inside.repeat("other", meeting_.rank.size - 1, join_loop_type(reducers_),
                    [&](Code& turn, const Expr& other) { join(turn, own(k), slots(k, other + 1)); });
    });
  }

  void read_by_lane(Code& code) const {
    const Expr& count = meeting_.rank.size;
    const int64_t lanes = count.is_constant()
                              ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count.constant())))
                              : warp_size;
    const Expr lane = meeting_.lane % lanes;
    each(code, [&](Code& inside, const Expr& k) {
      inside.when({!less(lane, count).is(1), {Why::PartialResult}}, [&](Code& idle) {
        auto value = values_.begin();
        for (const Reducer& reducer : reducers_) {
          for (size_t part = 0; part < reducer.size(); ++part)
            idle.store({*value++, k}, reducer.identity(part));
        }
      });
      inside.when({less(lane, count), {Why::PartialResult}},
                  [&](Code& reader) { copy(reader, own(k), slots(k, lane)); });
      butterfly(inside, k, lanes);
    });
  }

  void halve(Code& code) const {
    constexpr int64_t most_threads = 1024;
    const auto& [rank, count] = meeting_.rank;
    const int levels =
        std::bit_width(static_cast<uint64_t>((count.is_constant() ? count.constant() : most_threads) - 1));
    code.repeat("level", levels, join_loop_type(reducers_), [&](Code& inside, const Expr& level) {
      const Expr distance = pow2(levels - 1 - level);
      const ir::Predicate has_partner(both(less(rank, distance), less(rank + distance, count)),
                                      {Why::PartialResult});
      inside.when(is_first_lane() & has_partner, [&](Code& active) {
        each(active, [&](Code& one, const Expr& k) {
          join(one, own(k), slots(k, rank + distance));
          copy(one, slots(k, rank), own(k));
        });
      });
      inside.add(ir::Barrier{.orders = scratch_});
    });
    each(code, [&](Code& inside, const Expr& k) { copy(inside, own(k), slots(k, 0)); });
  }

  std::span<const Reducer> reducers_;
  const Meeting& meeting_;
  int64_t batch_;
  std::vector<ir::BufferId> values_;
  std::vector<ir::BufferId> scratch_;
};

ir::FunctionId reduction_function(const Plan& plan, ReductionFunctions& functions, ir::Program& program,
                                  int kernel, std::span<const Reducer> reducers, const Meeting& meeting,
                                  int64_t batch) {
  const std::string summary =
      cat("Gives every thread the ", join(reducers, " and ", [](const Reducer& one) { return one.name(); }),
          " over ", meeting.members, batch > 1 ? cat(", of ", batch, " values each") : "", '.');
  std::string key = cat(summary, join(std::span(plan.program.kernels[kernel].launch).last(3), ",",
                                      [](const Expr& size) { return to_string(size); }));
  for (const Reducer& reducer : reducers)
    key += join(reducer.slots, ",", [](const StateSlot& slot) { return name_of(slot.type); });
  const auto [entry, is_new] = functions.try_emplace(key);
  if (!is_new) return entry->second;

  const bool uses_scratch = !meeting.rank.size.is(1);
  ir::Function function{
      .name = cat(uses_scratch ? "block_" : "warp_", reducers.size() == 1 ? reducers[0].name() : "reduce"),
      .summary = summary,
      .key = key};
  const auto parameters = [&](Memory memory, std::string_view stem, const Expr& size) {
    std::vector<ir::BufferId> made;
    for (const Reducer& reducer : reducers) {
      for (size_t k = 0; k < reducer.size(); ++k) {
        made.push_back(
            program.buffers.add({.name = cat(stem, reducer.size() == 1 ? "" : reducer.slots[k].suffix),
                                 .type = reducer.slots[k].type,
                                 .memory = memory,
                                 .role = ir::Role::Parameter,
                                 .size = size}));
        function.parameters.push_back(made.back());
      }
    }
    return made;
  };
  std::vector<ir::BufferId> values = parameters(Memory::Local, "value", batch);
  std::vector<ir::BufferId> scratch;
  if (uses_scratch)
    scratch = parameters(Memory::Shared, "scratch", meeting.rank.size * meeting.segment.size * batch);
  Code code(program, function.body, {});
  ReductionWriter(reducers, meeting, batch, std::move(values), std::move(scratch)).write(code);
  return entry->second = program.functions.add(std::move(function));
}

}  // namespace

int64_t shuffling_lanes(const Plan& plan, int kernel) {
  // A shuffle needs whole warps, and lanes that belong to one row.
  if (position_in(plan, kernel, Dimensions::threads()).size.multiple() % warp_size != 0) return 1;
  return std::gcd(plan.program.kernels[kernel].launch[index_of(Parallel::TIDx)].multiple(),
                  int64_t{warp_size});
}

Parallel join_loop_type(std::span<const Reducer> reducers) {
  constexpr size_t most_slots = 8;
  const auto is_long = [](const Reducer& reducer) { return reducer.size() > most_slots; };
  return std::ranges::any_of(reducers, is_long) ? Parallel::Serial : Parallel::Unroll;
}

void join_all(Code& code, std::span<const Reducer> reducers, std::span<const ir::Element> state,
              std::span<const ir::Value> other) {
  for (const Reducer& reducer : reducers) {
    const size_t count = reducer.size();
    reducer.join(code, state.first(count), {other.begin(), other.begin() + static_cast<ptrdiff_t>(count)});
    state = state.subspan(count);
    other = other.subspan(count);
  }
}

int64_t values_together(const Plan& plan, const ir::Program& program, std::span<const ir::Element> state,
                        const Expr& count, const Expr& places, int64_t most_bytes) {
  if (program.buffers[state.front().buffer].memory != Memory::Local) return 1;
  int64_t bytes = 0;
  for (const ir::Element& element : state) bytes += size_of(program.buffers[element.buffer].type);
  int64_t batch = count.constant();
  while (batch > 1 && (count.constant() % batch != 0 || plan.value_of(places * bytes * batch) > most_bytes))
    --batch;
  return batch;
}

static void meet(const Plan& plan, ReductionFunctions& functions, Code& code, int kernel,
                 const Meeting& meeting, std::span<const Reducer> reducers,
                 std::span<const ir::Element> state, const Expr& count) {
  ir::Program& program = code.program();
  const Expr partials = meeting.rank.size.is(1) ? 0 : meeting.rank.size * meeting.segment.size;
  const bool in_registers = program.buffers[state.front().buffer].memory == Memory::Local;
  const int64_t batch = values_together(plan, program, state, count, partials, most_scratch_bytes);
  if (batch == 0) return;
  const ir::FunctionId function =
      reduction_function(plan, functions, program, kernel, reducers, meeting, batch);

  code.repeat("round", count / batch, Parallel::Serial, [&](Code& inside, const Expr& k) {
    ir::Call call{function};
    for (const ir::Element& start : state) {
      const ir::Element element{start.buffer, start.index + k * batch};
      call.arguments.push_back(in_registers ? element : inside.variable("value", inside.load(element)));
    }
    for (size_t part = 0; part < state.size() && !partials.is(0); ++part) {
      const ir::Buffer like = program.buffers[state[part].buffer];
      const ir::BufferId scratch =
          inside.allocate(cat(like.name, "_scratch"), like.type, Memory::Shared, partials * batch);
      program.buffers[scratch].sharing = ir::Sharing::Block;
      call.arguments.push_back({scratch, 0});
    }
    inside.add(call);
    for (size_t part = 0; part < state.size() && !in_registers; ++part) {
      inside.store({state[part].buffer, state[part].index + k}, inside.load(call.arguments[part]));
    }
  });
}

void reduce_across_threads(const Plan& plan, ReductionFunctions& functions, Code& code, int kernel,
                           Dimensions along, std::span<const Reducer> reducers, State state,
                           const Expr& count) {
  along = along & plan.kernels[kernel].used & Dimensions::threads();
  if (along) meet(plan, functions, code, kernel, plan_meeting(plan, kernel, along), reducers, state, count);
}

void reduce_across_lanes(const Plan& plan, ReductionFunctions& functions, Code& code, int kernel, int lanes,
                         std::span<const Reducer> reducers, State state, const Expr& count) {
  meet(plan, functions, code, kernel, {.lanes = lanes, .members = cat("the ", lanes, " lanes of its row")},
       reducers, state, count);
}

}  // namespace fusescope::lowering
