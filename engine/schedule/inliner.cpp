#include "schedule/inliner.h"

#include <algorithm>
#include <ranges>

#include "algebra/bounds.h"
#include "schedule/digits.h"
#include "schedule/index_maps.h"
#include "schedule/obstacles.h"
#include "schedule/running_max.h"
#include "schedule/symbol_ids.h"
#include "schedule/tensorized.h"
#include "schedule/updates.h"

namespace fusescope {
namespace {

int skip_units(const Domain& domain, int position, int limit) {
  while (position < limit && domain.loop(position).unit) ++position;
  return position;
}

bool cuts_by_constant(const Transform& transform) {
  return transform.is_split() && !transform.factor_is_outer && transform.factor.is_constant();
}

}  // namespace

const AxisIndices& Inliner::indices_of(StageId stage) {
  const RunDomain& domain = nest_.stages[stage].domain;
  if (!indices_.contains(stage)) indices_.emplace(stage, index_axes(domain, depth_symbols(domain)));
  return indices_.at(stage);
}

AxisMatch Inliner::match_with(StageId stage, const Use& use) const {
  const Domain& own = schedule_.stages[stage].domain;
  const Domain& reader = schedule_.stages[use.reader].domain;
  std::vector<AxisPair> pairs = pair_axes(reader, own.logical, read_of(use).index);
  std::erase_if(pairs, [&](const AxisPair& pair) { return own.axes[pair.target].unit; });
  // An axis that is read at i / d, such as one of packed bytes, has tiles that are d times shorter.
  std::optional<Domain> stretched;
  const std::vector<Expr> roots = root_symbols(reader);
  for (size_t k = 0; k < own.logical.size(); ++k) {
    const Transform* tiles = own.logical[k] ? own.use_of(own.logical[k]) : nullptr;
    if (tiles == nullptr || !cuts_by_constant(*tiles)) continue;
    for (const Transform& theirs : reader.transforms) {
      if (!cuts_by_constant(theirs) || theirs.factor.constant() % tiles->factor.constant() != 0) continue;
      const int64_t ratio = theirs.factor.constant() / tiles->factor.constant();
      const auto is_followed = [&](size_t root) {
        return read_of(use).index[k] == roots[root] / ratio &&
               reader.ancestry({&theirs.whole, 1})[reader.roots[root]];
      };
      if (ratio == 1 || std::ranges::contains(pairs, theirs.whole, &AxisPair::source) ||
          std::ranges::none_of(std::views::iota(size_t{0}, roots.size()), is_followed))
        continue;
      pairs.push_back({theirs.whole, own.logical[k], false});
      if (!stretched) stretched = own;
      stretched->transforms[tiles - own.transforms.data()].factor = theirs.factor;
      break;
    }
  }
  return match_axes(reader, stretched ? *stretched : own, pairs);
}

int Inliner::leading_lacking_loops(StageId stage) const {
  const std::vector<Use>& uses = nest_.stages[stage].uses;
  if (uses.empty()) return 0;
  const RunDomain& reader = nest_.stages[uses.front().reader].domain;
  const AxisMatch match = match_with(stage, uses.front());
  const auto has = [&](AxisId loop) { return !is_lacking(reader, match, loop); };
  return static_cast<int>(std::ranges::find_if(reader.loops, has) - reader.loops.begin());
}

std::optional<Obstacle> Inliner::try_inline(StageId stage, const InlineRequest& request) {
  const Stage& own = schedule_.stages[stage];
  const std::vector<Use>& uses = nest_.stages[stage].uses;
  const Obstacles why{schedule_, nest_, stage};
  const bool whole = request.depth < 0 ? skip_units(own.domain, 0, request.position) == request.position &&
                                             request.extra_loops == 0
                                       : request.depth == 0;
  if (whole)
    return settle({stage, {}, {.position = uses.empty() ? 0 : request.position}},
                  plain_domain(schedule_, stage, 0), {});
  if (uses.empty()) return why.unread();
  if (own.is_cut()) return why.is_cut(stage);
  for (const Use& use : uses) {
    if (own.loops_over_source() || reads_base(schedule_, use.reader, read_of(use)))
      return why.around_update(stage, use.reader);
  }
  if (own.parts.front().is_running && passes_reduction(stage, request)) return run_along(stage, request);
  for (int position = 0; position < request.position; ++position) {
    if (own.domain.loop(position).is_reduction() && !own.domain.loop(position).unit)
      return why.own_reduction(position);
  }
  // Any reader may lend its loops. The first one's reason is the one given, unless another's has a remedy.
  std::optional<Obstacle> first;
  constexpr size_t most_tried = 4;
  std::vector<StageId> tried;
  for (const Use& use : uses) {
    if (std::ranges::contains(tried, use.reader) || tried.size() == most_tried) continue;
    tried.push_back(use.reader);
    std::optional<Obstacle> obstacle = follow_reader({stage, use.reader, request}, match_with(stage, use));
    if (!obstacle) return std::nullopt;
    forest_.undo();
    if (!first || (obstacle->between && !first->between)) first = std::move(obstacle);
  }
  if (!follow_positions({stage, uses.front().reader, request})) return std::nullopt;
  forest_.undo();
  return first;
}

bool Inliner::passes_reduction(StageId stage, const InlineRequest& request) const {
  const Domain& own = schedule_.stages[stage].domain;
  for (int position = 0, depth = 0; std::cmp_less(position, own.loops.size()); ++position) {
    if (request.depth >= 0 ? depth == request.depth : position == request.position) break;
    if (own.loop(position).unit) continue;
    if (own.loop(position).is_reduction()) return true;
    ++depth;
  }
  return false;
}

/// A running maximum takes the loops of a sum that it rescales, the reduced ones too.
std::optional<Obstacle> Inliner::run_along(StageId maximum, const InlineRequest& request) {
  const std::vector<Use>& uses = nest_.stages[maximum].uses;
  const TensorId rescale = schedule_.stages[maximum].parts.front().op.out[rescale_result];
  const auto sum = std::ranges::find(uses, rescale, [&](const Use& use) { return read_of(use).tensor; });
  const StageId reader = (sum == uses.end() ? uses.front() : *sum).reader;
  std::optional<Obstacle> obstacle = follow_positions({maximum, reader, request});
  if (obstacle) forest_.undo();
  return obstacle;
}

/// Shares the loops that the axis maps pair up, and those between them that the stage lacks.
std::optional<Obstacle> Inliner::follow_reader(Attempt attempt, const AxisMatch& match) {
  const Domain& own = schedule_.stages[attempt.stage].domain;
  const RunDomain& reader = nest_.stages[attempt.reader].domain;
  const Obstacles why{schedule_, nest_, attempt.stage, attempt.reader};
  InlineRequest& request = attempt.request;
  const bool by_depth = request.depth >= 0;
  const int limit = by_depth ? static_cast<int>(own.loops.size()) : request.position;
  int position = skip_units(own, 0, limit);
  int depth = 0;
  int extra = 0;
  for (; by_depth ? depth < request.depth : position < limit || extra < request.extra_loops; ++depth) {
    if (std::cmp_greater_equal(depth, reader.loops.size())) return why.loops_differ(position, depth);
    const AxisId loop = reader.loops[depth];
    if (is_lacking(reader, match, loop)) {
      ++extra;
    } else if (position < limit && counterpart(reader, match, loop) == own.loops[position]) {
      position = skip_units(own, position + 1, limit);
      extra = 0;
    } else {
      return why.loops_differ(position, depth);
    }
  }
  request = {.position = position, .extra_loops = extra, .depth = depth, .in_bulk = request.in_bulk};

  std::vector<StageId> moved;
  if (auto obstacle = fuse_readers(attempt, moved)) return obstacle;
  auto domain = promote(schedule_, {.stage = attempt.stage,
                                    .reader = &reader,
                                    .match = &match,
                                    .depth = depth,
                                    .same_root = same_roots(attempt),
                                    .needed = [&](size_t axis) { return needed_range(attempt, axis); }});
  if (!domain) return why.no_tile(domain.error());
  return settle(attempt, *std::move(domain), moved);
}

/// Shares loops by their positions alone, which is how a reshape's operand joins its reader.
std::optional<Obstacle> Inliner::follow_positions(Attempt attempt) {
  const Domain& own = schedule_.stages[attempt.stage].domain;
  const RunDomain& reader = nest_.stages[attempt.reader].domain;
  InlineRequest& request = attempt.request;
  const Obstacles why{schedule_, nest_, attempt.stage, attempt.reader};
  const bool is_running = schedule_.stages[attempt.stage].parts.front().is_running;
  const bool by_depth = request.depth >= 0;
  int position = 0;
  int depth = 0;
  for (; by_depth ? depth < request.depth : position < request.position; ++position) {
    if (std::cmp_less(position, own.loops.size()) && own.loop(position).unit) continue;
    if (std::cmp_equal(position, own.loops.size()) || std::cmp_equal(depth, reader.loops.size()) ||
        (own.loop(position).is_reduction() && !is_running) ||
        own.loop(position).extent != reader.loop(depth).extent) {
      return why.loops_differ(position, depth);
    }
    ++depth;
  }
  if (request.extra_loops > 0) return why.loops_differ(position, depth);
  request = {.position = position, .depth = depth, .in_bulk = request.in_bulk};
  std::vector<StageId> moved;
  if (auto obstacle = fuse_readers(attempt, moved)) return obstacle;
  return settle(attempt, plain_domain(schedule_, attempt.stage, depth), moved);
}

std::optional<Obstacle> Inliner::fuse_readers(const Attempt& attempt, std::vector<StageId>& moved) {
  const Obstacles why{schedule_, nest_, attempt.stage, attempt.reader};
  int finished_depth = 0;
  for (int position = 0; position < attempt.request.position; ++position) {
    const Axis& loop = schedule_.stages[attempt.stage].domain.loop(position);
    if (loop.is_reduction() && !loop.unit) break;
    finished_depth += loop.unit ? 0 : 1;
  }
  const bool runs = passes_reduction(attempt.stage, {attempt.request.position});
  for (const Use& use : nest_.stages[attempt.stage].uses) {
    const bool needs_result = runs && !is_running_result(schedule_, read_of(use).tensor);
    // What joins the parts of a row needs them all.
    if (needs_result && schedule_.stages[attempt.stage].parts.front().phase == Part::Phase::Partial) continue;
    if (const auto clash = forest_.fuse(attempt.stage, attempt.reader, use.reader,
                                        needs_result ? finished_depth : attempt.request.depth, moved))
      return why.clash(*clash);
  }
  const std::span<const LoopId> shared =
      std::span(nest_.stages[attempt.reader].path).first(attempt.request.depth);
  const auto stops = [&](LoopId loop) { return stops_bulk_inlining(nest_.loop(loop).parallel); };
  if (attempt.request.in_bulk && std::ranges::any_of(shared, stops)) return why.stops_bulk();
  return std::nullopt;
}

std::vector<AxisId> Inliner::same_roots(const Attempt& attempt) const {
  std::vector<AxisId> roots(schedule_.stages[attempt.stage].domain.logical.size());
  for (size_t k = 0; k < roots.size(); ++k) {
    std::optional<std::pair<Expr, Expr>> common;
    bool plain = true;
    for (const Use& use : nest_.stages[attempt.stage].uses) {
      const Expr& index = read_of(use).index[k];
      const auto root = index.kind() == ExprKind::Symbol ? root_of(index.symbol()) : std::nullopt;
      plain = plain && root.has_value();
      if (!plain) break;
      // Readers whose own windows differ need different ranges, though each reads at its own index.
      const RunDomain& reader = nest_.stages[use.reader].domain;
      const auto window = std::ranges::find(reader.windows, reader.roots[*root], &Window::axis);
      const auto reach = window == reader.windows.end()
                             ? std::pair<Expr, Expr>()
                             : std::pair(window->origin, reader.axes[window->tile].extent);
      plain = reach == common.value_or(reach);
      common = reach;
      if (use.reader == attempt.reader && !roots[k]) roots[k] = reader.roots[*root];
    }
    if (!plain) roots[k] = {};
  }
  return roots;
}

std::optional<Extent> Inliner::needed_range(const Attempt& attempt, size_t axis) const {
  const int depth = attempt.request.depth;
  const SymbolFilter is_outer = [&](const Symbol& symbol) {
    const auto number = symbol_number(symbol, SymbolUse::Depth);
    return number && std::cmp_less(*number, depth);
  };
  const auto is_inner = [&](const Symbol& symbol) { return varies(symbol) && !is_outer(symbol); };
  std::optional<Expr> anchor;
  Expr first;
  Expr last;
  for (const Use& use : nest_.stages[attempt.stage].uses) {
    const Expr index = substitute(read_of(use).index[axis], SymbolUse::Root,
                                  index_roots_by_tile(nest_.stages[use.reader].domain, depth));
    std::vector<SumTerm> moving = terms_of(index);
    std::erase_if(moving, [&](const SumTerm& term) { return !mentions(term.part, is_outer); });
    const Expr outer = sum_of(std::move(moving));
    const auto least = lower_bound(index - outer, is_inner);
    const auto most = upper_bound(index - outer, is_inner);
    if (mentions(outer, is_inner) || !least || !most || outer != anchor.value_or(outer)) return std::nullopt;
    first = anchor ? min(first, *least) : *least;
    last = anchor ? max(last, *most) : *most;
    anchor = outer;
  }
  return Extent{*anchor + first, max(last - first + 1, 1)};
}

std::optional<Obstacle> Inliner::link(const Attempt& attempt, StageId producer, const Use& use,
                                      std::vector<std::pair<Use, Link>>& links) {
  const Obstacles why{schedule_, nest_, attempt.stage, attempt.reader};
  const StageNest& made = nest_.stages[producer];
  const StageNest& reader = nest_.stages[use.reader];
  const Read& read = read_of(use);
  const int depth = nest_.common_depth(producer, use.reader);
  if (producer != attempt.stage && depth == reader.links[use.read].depth) return std::nullopt;
  if (depth == 0) return std::nullopt;
  if (schedule_.stages[producer].is_cut()) return why.is_cut(producer);
  if (schedule_.stages[producer].loops_over_source() || reads_base(schedule_, use.reader, read))
    return why.around_update(producer, use.reader);
  if (depth > made.reduction_depth()) {
    if (!is_running_result(schedule_, read.tensor))
      return why.unfinished(producer, use.reader, made.reduction_depth());
    if (const auto fault = running_fault(schedule_, nest_, producer, depth))
      return why.provisional(producer, *fault);
  }
  for (const StageId end : {producer, use.reader}) {
    for (int k = 0; k < depth; ++k) {
      const AxisId own = nest_.stages[end].domain.own[nest_.stages[end].domain.loops[k]];
      if (own && schedule_.stages[end].domain.axes[own].digit) return why.in_lanes(end, k);
    }
  }
  if (read.at_finish && depth > reader.reduction_depth())
    return why.unfinished(producer, use.reader, reader.reduction_depth());

  if (const auto& tensorized = schedule_.stages[use.reader].tensorized;
      tensorized && depth > instruction_depth(reader.domain, *tensorized))
    return why.in_instruction(use.reader, instruction_depth(reader.domain, *tensorized));

  if (const Stage& scan = schedule_.stages[use.reader]; scan.is_running_scan()) {
    std::vector<Parallel> types;
    types.reserve(reader.path.size());
    for (const LoopId loop : reader.path) types.push_back(nest_.loop(loop).parallel);
    const auto digits = scan_digits(reader.domain, scan.parts.front().op.attributes.axis, types);
    if (digits && depth > digits->tile_depth)
      return why.in_scan_tile(producer, use.reader, digits->tile_depth);
  }

  const AxisIndices& indices = indices_of(use.reader);
  const auto at_loops = [&](const Expr& expr) { return substitute(expr, SymbolUse::Root, indices.roots); };
  std::vector<Expr> element = read.index;
  for (Expr& index : element) index = at_loops(index);
  Expr known = at_loops(both(read.guard, read.at_finish ? reader.reads.computed
                                                        : both(reader.reads.computed, reader.reads.reduced)));
  for (const RangeTest& test : indices.tests) {
    if (!read.at_finish || !reader.domain.axes[test.axis].is_reduction()) known = both(known, test.holds);
  }
  auto proven = prove_link(made.domain, reader.domain, indices, element, known, depth);
  if (!proven) {
    // Where an inner split does not divide, only the range of what it cuts shows that a read stays in its
    // tile.
    const std::vector<Expr> by_tile = index_roots_by_tile(reader.domain, depth);
    for (size_t k = 0; k < element.size(); ++k)
      element[k] = substitute(read.index[k], SymbolUse::Root, by_tile);
    if (!arrives_at_loops(made.domain, indices, element, depth))
      return why.other_iteration(producer, use.reader, depth);
    proven = Link{depth};
  }
  links.emplace_back(use, *std::move(proven));
  return std::nullopt;
}

/// Checks the stage's own readers, and every read whose two ends have come to share more loops.
std::optional<Obstacle> Inliner::settle(const Attempt& attempt, RunDomain domain,
                                        std::span<const StageId> moved) {
  const Obstacles why{schedule_, nest_, attempt.stage, attempt.reader};
  Stage& own = stages_[attempt.stage];
  if (!domain.exactly_once() && schedule_.is_output(attempt.stage)) return why.recomputed();
  if (domain.repeats && attempt.request.in_bulk && !own.is_plain()) return why.stops_bulk();
  if (own.is_running_scan() && !covers_scan_axis(domain, own.parts.front().op.attributes.axis))
    return why.part_of_scan();
  planned_[attempt.stage].domain = std::move(domain);
  if (const auto clash = forest_.place(attempt.stage, attempt.reader)) return why.clash(*clash);

  std::vector<std::pair<Use, Link>> links;
  for (const StageId stage : moved) {
    const StageNest& planned = nest_.stages[stage];
    for (const Use& use : planned.uses) {
      if (auto obstacle = link(attempt, stage, use, links)) return obstacle;
    }
    for (int k = 0; std::cmp_less(k, planned.reads.reads.size()); ++k) {
      const Read& read = planned.reads.reads[k];
      const StageId producer = schedule_.tensors[read.tensor].stage;
      if (!producer || read.kind != Read::Kind::Stored || producer == attempt.stage) continue;
      if (auto obstacle = link(attempt, producer, {stage, k}, links)) return obstacle;
    }
  }
  for (const Use& use : nest_.stages[attempt.stage].uses) {
    if (auto obstacle = link(attempt, attempt.stage, use, links)) return obstacle;
  }
  for (auto& [use, proven] : links) planned_[use.reader].links[use.read] = std::move(proven);
  own.placement.position = attempt.request.position;
  own.placement.extra_loops = attempt.request.extra_loops;
  forest_.keep();
  return std::nullopt;
}

}  // namespace fusescope
