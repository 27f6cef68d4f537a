#include "workspace/views/predicate_reasons.h"

#include <algorithm>
#include <set>

#include "algebra/print.h"
#include "viz/tensor_text.h"
#include "workspace/views/intrinsic_words.h"

namespace fusescope {
namespace {

using Sentences = std::vector<std::string>;

/// The index of every axis, from those of the loops in `uses`. The other loops stand at 0, as they do
/// in a test that was moved out of them.
Table<AxisId, Expr> axis_indices(const Domain& domain, TensorId tensor, const std::vector<IndexUse>& uses) {
  Table<AxisId, Expr> indices(domain.axes.size());
  for (const IndexUse& use : uses) {
    if (use.axis.first == tensor) indices[use.axis.second] = use.symbol;
  }
  for (auto made = domain.transforms.rbegin(); made != domain.transforms.rend(); ++made) {
    const Expr& inner_extent = domain.axes[made->inner].extent;
    if (made->is_split()) {
      indices[made->whole] = indices[made->outer] * inner_extent + indices[made->inner] + made->trim_start;
    } else {
      indices[made->outer] = indices[made->whole] / inner_extent;
      indices[made->inner] = indices[made->whole] % inner_extent;
    }
  }
  return indices;
}

/// With its sizes as `code` has them: knowing what the program requires of them, or compiled in.
Expr with_sizes_of(const Expr& expr, const Expr& code, const SizeValues& values) {
  const std::vector<Expr> known = symbols_in(code);
  return substitute(expr, [&](const Symbol& symbol) -> std::optional<Expr> {
    if (symbol.kind != SymbolKind::Size) return std::nullopt;
    const auto same =
        std::ranges::find_if(known, [&](const Expr& other) { return other.symbol().is(symbol); });
    return same != known.end() ? *same : Expr(values.at(symbol.name));
  });
}

/// If the condition is exactly that an axis stays below its extent: which, and the splits that overshoot it.
Sentences tail_reasons(const Schedule& schedule, TensorId tensor, const std::vector<IndexUse>& uses,
                       const Expr& condition) {
  const Domain domain = viz::domain_of(schedule, tensor);
  const Table<AxisId, Expr> indices = axis_indices(domain, tensor, uses);
  const auto as_coded = [&, values = schedule.fusion->size_values()](const Expr& expr) {
    return with_sizes_of(expr, condition, values);
  };
  for (const AxisId id : domain.axes.ids()) {
    const Axis& axis = domain.axes[id];
    if (less(as_coded(indices[id]), as_coded(axis.extent)) != condition) continue;
    Sentences reasons = {cat("It keeps axis ", axis.name, " of ", schedule.tensors[tensor].name,
                             " below its extent, ", to_string(axis.extent), ".")};
    if (is_launched(axis.parallel)) reasons.emplace_back("The launch is larger than this axis, or may be.");
    const Table<AxisId, bool> parts = domain.descent(std::span(&id, 1));
    for (const Transform& split : domain.transforms) {
      const Axis& whole = domain.axes[split.whole];
      if (!split.is_split() || !parts[split.whole] || (as_coded(whole.extent) % as_coded(split.factor)).is(0))
        continue;
      reasons.push_back(cat(whole.name, " need not be a multiple of ", to_string(split.factor),
                            ", so the split of ", schedule.step_name(split.step), " (",
                            schedule.steps[split.step], ") can run past its end."));
    }
    return reasons;
  }
  return {};
}

/// Among the tensor and those folded into it, the ones whose op reads its operand only in places.
void add_edge_readers(const Schedule& schedule, TensorId tensor, std::set<TensorId>& seen,
                      Sentences& readers) {
  if (!seen.insert(tensor).second) return;
  const Stage& stage = schedule.stages[schedule.tensors[tensor].stage];
  const OpKind kind = stage.parts.front().op.kind;
  if (kind == OpKind::Shift || kind == OpKind::Pad || kind == OpKind::Cat || kind == OpKind::GatherWindow ||
      kind == OpKind::Triu || kind == OpKind::Tril || is_lookup(kind) || is_scan(kind) || is_scatter(kind)) {
    readers.push_back(cat(schedule.tensors[tensor].name, " = ", viz::definition_text(schedule, tensor)));
  }
  for (const TensorId operand : stage.operands()) {
    const StageId producer = schedule.tensors[operand].stage;
    if (producer && schedule.stages[producer].placement.folded)
      add_edge_readers(schedule, operand, seen, readers);
  }
}

/// What else can ask for a test. These are possibilities, and say so.
Sentences edge_reasons(const Schedule& schedule, const SharedLoops& loops,
                       const std::vector<TensorId>& guarded) {
  Sentences reasons;
  Sentences readers;
  std::set<TensorId> seen;
  for (const TensorId tensor : guarded) {
    add_edge_readers(schedule, tensor, seen, readers);
    if (schedule.stages[schedule.tensors[tensor].stage].storage.pipeline_depth > 1) {
      reasons.push_back(cat(schedule.tensors[tensor].name,
                            " is filled ahead of its loop, and must not run past that loop's end."));
    }
    if (std::ranges::any_of(loops.of_tensor(tensor),
                            [&](const AxisRef& axis) { return loops.chip(axis)->loop.halo; })) {
      reasons.push_back(cat(schedule.tensors[tensor].name,
                            " is a tile with a halo, which can reach past the tensor's edges."));
    }
  }
  if (!readers.empty())
    reasons.push_back(cat("Reads here can fall outside their operand: ", join(readers, ", "), "."));
  return reasons;
}

}  // namespace

std::vector<std::string> predicate_reasons(const Analysis& analysis, const SharedLoops& loops,
                                           const ListingScope& scope, const SourceLine& line,
                                           const Expr& condition) {
  const Schedule& schedule = *analysis.schedule;
  const std::vector<TensorId> guarded = tensors_computed(line);
  const Expr plain = scope.without_names(condition);
  const std::vector<IndexUse> uses = scope.indices_in(plain);
  const std::vector<Expr> symbols = symbols_in(plain);
  if (const auto* branch = line.statement != nullptr ? line.statement->as<ir::If>() : nullptr) {
    if (std::string reason = copy_engine_reason(*branch, plain); !reason.empty()) return {std::move(reason)};
  }
  if (line.origin.pass.starts_with("unswitch")) {
    return {
        "It is tested once for a whole loop. Where it holds, a copy of the loop runs without the tests "
        "inside."};
  }
  if (symbols.size() == 1 && scope.is_arrival(symbols[0]))
    return {"Only the last block to arrive does this: it sees what all the others wrote."};
  for (int lanes = 2; lanes <= warp_size && symbols.size() == 1 && line.kernel < 0; lanes *= 2) {
    if (plain != equal(symbols[0] % lanes, 0) || plain == equal(symbols[0], 0)) continue;
    return {cat("Only the first lane of each ",
                lanes == warp_size ? "warp" : cat("group of ", lanes, " threads"),
                " does this: after the shuffles its lanes all hold the same partial result.")};
  }
  if (symbols.size() == 1 && symbols[0].symbol().kind == SymbolKind::Hardware &&
      (plain == equal(symbols[0], 0) || plain == less(symbols[0], 1))) {
    const Parallel type = launch_dimensions[symbols[0].symbol().id];
    Sentences reasons = {
        cat("Only the first ", is_block(type) ? "block" : "thread", " along ", name_of(type), " does this.")};
    if (!line.origin.tensor) return reasons;
    const std::string& name = schedule.tensors[line.origin.tensor].name;
    if (uses.empty()) {
      reasons.push_back(
          cat(name, " has no ", name_of(type), " axis, so the others would only repeat its work."));
    } else if (loops.chip(uses[0].axis)->reduction) {
      reasons.push_back(
          cat(name, " is reduced along ", name_of(type), ", so there is one result for all of them."));
    }
    return reasons;
  }
  if (line.kernel < 0)
    return {"It picks the threads that have a partial result to fetch or join in this round."};
  // A loop that several tensors share may have an axis in only some of them.
  std::set<TensorId> owners;
  for (const IndexUse& use : uses) owners.insert(use.axis.first);
  for (const TensorId tensor : owners) {
    std::vector<IndexUse> own = uses;
    for (IndexUse& use : own) use.axis = loops.as_seen_by(tensor, use.axis);
    if (Sentences reasons = tail_reasons(schedule, tensor, own, plain); !reasons.empty()) return reasons;
  }
  return edge_reasons(schedule, loops, guarded);
}

}  // namespace fusescope
