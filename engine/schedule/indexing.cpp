#include "schedule/indexing.h"

#include <algorithm>

#include "algebra/bounds.h"
#include "schedule/symbol_ids.h"

namespace fusescope {
namespace {

/// Indices, where they are known so far.
struct PartialIndices {
  explicit PartialIndices(const Domain& domain) : of(domain.axes.size()), known(domain.axes.size()) {}

  void set(AxisId axis, Expr index) {
    of[axis] = std::move(index);
    known[axis] = true;
  }

  Table<AxisId, Expr> of;
  Table<AxisId, bool> known;
};

/// Works out the inputs of each transform whose outputs are known, and then the windows' axes.
void index_upwards(const RunDomain& domain, std::span<const Expr> loops, PartialIndices& at) {
  for (auto one = domain.transforms.rbegin(); one != domain.transforms.rend(); ++one) {
    if (domain.ghost[one->whole]) continue;
    const Expr& extent = domain.axes[one->inner].extent;
    if (one->is_split() && at.known[one->outer] && at.known[one->inner]) {
      at.set(one->whole, at.of[one->outer] * extent + at.of[one->inner] + one->trim_start);
    } else if (!one->is_split() && at.known[one->whole]) {
      at.set(one->outer, at.of[one->whole] / extent);
      at.set(one->inner, at.of[one->whole] % extent);
    }
  }
  for (const Window& window : domain.windows) {
    at.set(window.axis, substitute(window.origin, SymbolUse::Depth, loops) + at.of[window.tile]);
  }
}

/// Works out the outputs of each transform whose inputs are known, unless they are known too. A split
/// like one of the reader's gives back the reader's own indices, which no simplifier could always find.
void index_downwards(const RunDomain& domain, std::span<const AxisIndices::Split> splits,
                     PartialIndices& at) {
  for (const Transform& one : domain.transforms) {
    const Expr& extent = domain.axes[one.inner].extent;
    if (one.is_split() && at.known[one.whole] && !at.known[one.outer]) {
      const Expr whole = at.of[one.whole] - one.trim_start;
      const auto same = std::ranges::find_if(splits, [&](const AxisIndices::Split& split) {
        return split.whole == whole && split.extent == extent;
      });
      if (same != splits.end()) {
        at.set(one.outer, same->outer);
        at.set(one.inner, same->inner);
      } else {
        const bool undivided = domain.axes[one.outer].extent.is(1);
        at.set(one.outer, undivided ? 0 : whole / extent);
        at.set(one.inner, undivided ? whole : whole % extent);
      }
    } else if (!one.is_split() && at.known[one.outer] && at.known[one.inner] && !at.known[one.whole]) {
      at.set(one.whole, at.of[one.outer] * extent + at.of[one.inner]);
    }
  }
}

std::vector<RangeTest> range_tests(const RunDomain& domain, const PartialIndices& at) {
  std::vector<RangeTest> tests;
  const auto require = [&](AxisId axis, const Expr& holds) {
    if (!holds.is(1) && !std::ranges::contains(tests, holds, &RangeTest::holds))
      tests.push_back({axis, holds});
  };
  for (size_t k = 0; k < domain.logical.size(); ++k) {
    const AxisId axis = domain.logical[k];
    if (!axis || !at.known[axis]) continue;
    require(axis, less_equal(0, at.of[axis]));
    require(axis, less(at.of[axis], domain.shape[k]));
  }
  for (const Transform& one : domain.transforms) {
    if (!one.is_split() || domain.ghost[one.whole] || !at.known[one.whole]) continue;
    // The outer half of a split is in range wherever the whole is.
    const Transform* made_by = domain.definition_of(one.whole);
    if (made_by != nullptr && made_by->is_split() && made_by->outer == one.whole) continue;
    require(one.whole, less(at.of[one.whole], domain.axes[one.whole].extent - one.trim_stop));
  }
  return tests;
}

std::vector<Expr> indices_of(std::span<const AxisId> axes, const PartialIndices& at) {
  std::vector<Expr> indices;
  indices.reserve(axes.size());
  for (const AxisId axis : axes) indices.push_back(axis ? at.of[axis] : 0);
  return indices;
}

PartialIndices from_element(const RunDomain& producer, const AxisIndices& reader,
                            std::span<const Expr> element) {
  PartialIndices at(producer);
  for (size_t k = 0; k < element.size(); ++k) {
    if (producer.logical[k]) at.set(producer.logical[k], element[k]);
  }
  for (const Window& window : producer.windows) {
    const bool single = producer.axes[window.tile].extent.is(1) && !producer.own[window.tile];
    at.set(window.tile,
           single ? 0 : at.of[window.axis] - substitute(window.origin, SymbolUse::Depth, reader.loops));
  }
  return at;
}

/// The shared loops and the tile axes, and all that lies above them.
PartialIndices from_link(const RunDomain& producer, const Link& link, const AxisIndices& reader,
                         std::span<const Expr> element) {
  PartialIndices direct = from_element(producer, reader, element);
  if (link.depth == 0) return direct;
  for (const auto& [axis, counterpart] : link.counterparts) direct.set(axis, reader.of[counterpart]);
  const std::vector<AxisId> tile = producer.tile_axes(link.depth);
  if (!std::ranges::all_of(tile, [&](AxisId axis) { return direct.known[axis]; })) {
    index_downwards(producer, reader.splits, direct);
  }
  PartialIndices at(producer);
  for (const AxisId axis : producer.axes.ids()) at.known[axis] = bool(producer.ghost[axis]);
  for (const AxisId axis : tile) {
    if (direct.known[axis]) at.set(axis, direct.of[axis]);
  }
  for (int depth = 0; depth < link.depth; ++depth) at.set(producer.loops[depth], reader.loops[depth]);
  index_upwards(producer, reader.loops, at);
  return at;
}

/// Walks up from the shared loops in both domains for as long as they were made alike.
std::vector<std::pair<AxisId, AxisId>> find_counterparts(const RunDomain& producer, const RunDomain& reader,
                                                         int depth) {
  Table<AxisId, AxisId> other(producer.axes.size());
  for (int k = 0; k < depth; ++k) other[producer.loops[k]] = reader.loops[k];
  std::vector<std::pair<AxisId, AxisId>> siblings;
  for (auto one = producer.transforms.rbegin(); one != producer.transforms.rend(); ++one) {
    const AxisId made = !one->is_split() ? one->whole : other[one->outer] ? one->outer : one->inner;
    const Transform* like =
        other[made] && !producer.ghost[one->whole] ? reader.definition_of(other[made]) : nullptr;
    if (like == nullptr || like->kind != one->kind || (like->outer == other[made]) != (one->outer == made))
      continue;
    for (const auto& [own, theirs] :
         {std::pair(one->outer, like->outer), std::pair(one->inner, like->inner)}) {
      if (one->is_split() && !other[own] && producer.axes[own].extent == reader.axes[theirs].extent) {
        siblings.emplace_back(own, theirs);
      }
      other[own] = theirs;
    }
    other[one->whole] = like->whole;
  }
  return siblings;
}

bool yields_element(const RunDomain& producer, const Link& link, const AxisIndices& reader,
                    std::span<const Expr> element, const Expr& known) {
  const PartialIndices at = from_link(producer, link, reader, element);
  // Only a tile axis that is the reader's own, or comes straight from the element, is surely in range.
  for (const AxisId axis : producer.tile_axes(link.depth)) {
    const bool direct =
        std::ranges::contains(producer.logical, axis) || producer.definition_of(axis) == nullptr;
    if (!direct && !std::ranges::contains(link.counterparts, axis, &std::pair<AxisId, AxisId>::first))
      return false;
  }
  for (size_t k = 0; k < element.size(); ++k) {
    const AxisId axis = producer.logical[k];
    if (axis && (!at.known[axis] || at.of[axis] != element[k])) return false;
  }
  Expr facts = known;
  for (size_t k = 0; k < element.size(); ++k) {
    facts = both(facts, both(less_equal(0, element[k]), less(element[k], producer.shape[k])));
  }
  return std::ranges::all_of(range_tests(producer, at),
                             [&](const RangeTest& test) { return implies(facts, test.holds); });
}

}  // namespace

AxisIndices index_axes(const RunDomain& domain, std::vector<Expr> loops) {
  PartialIndices at(domain);
  // An axis that is neither a loop nor transformed is a ghost, or a window of one place.
  for (const AxisId axis : domain.axes.ids()) at.known[axis] = true;
  for (size_t k = 0; k < loops.size(); ++k) at.of[domain.loops[k]] = loops[k];
  index_upwards(domain, loops, at);
  AxisIndices result{.loops = std::move(loops),
                     .roots = indices_of(domain.roots, at),
                     .logical = indices_of(domain.logical, at),
                     .tests = range_tests(domain, at)};
  for (const Transform& one : domain.transforms) {
    if (domain.ghost[one.whole]) continue;
    result.splits.push_back({at.of[one.whole] - one.trim_start, domain.axes[one.inner].extent,
                             at.of[one.outer], at.of[one.inner]});
  }
  result.of = std::move(at.of);
  return result;
}

std::vector<Expr> depth_symbols(const RunDomain& domain) {
  std::vector<Expr> symbols;
  symbols.reserve(domain.loops.size());
  for (const AxisId loop : domain.loops) {
    const Axis& axis = domain.axes[loop];
    symbols.push_back(axis.extent.is(1) ? 0
                                        : index_symbol(symbol_id(SymbolUse::Depth, symbols.size()), axis.name,
                                                       axis.extent));
  }
  return symbols;
}

std::vector<Expr> index_roots_by_tile(const RunDomain& domain, int depth) {
  const std::vector<Expr> loops = depth_symbols(domain);
  const Table<AxisId, bool> above = domain.ancestry(std::span(domain.loops).first(depth));
  PartialIndices at(domain);
  const auto open = [&](AxisId axis) {
    const Axis& whole = domain.axes[axis];
    if (!above[axis])
      at.set(axis, whole.extent.is(1)
                       ? 0
                       : index_symbol(symbol_id(SymbolUse::Tile, axis.index()), whole.name, whole.extent));
  };
  for (const AxisId axis : domain.axes.ids()) {
    const Transform* made_by = domain.definition_of(axis);
    if (made_by == nullptr || (made_by->is_split() && above[made_by->whole])) open(axis);
  }
  for (int k = 0; k < depth; ++k) at.set(domain.loops[k], loops[k]);
  index_upwards(domain, loops, at);
  return indices_of(domain.roots, at);
}

Table<AxisId, Expr> locate(const RunDomain& producer, const Link& link, const AxisIndices& reader,
                           std::span<const Expr> element) {
  PartialIndices at = from_link(producer, link, reader, element);
  index_downwards(producer, reader.splits, at);
  return std::move(at.of);
}

bool arrives_at_loops(const RunDomain& producer, const AxisIndices& reader, std::span<const Expr> element,
                      int depth) {
  if (!producer.covers_all) return false;
  PartialIndices at = from_element(producer, reader, element);
  index_downwards(producer, reader.splits, at);
  for (int k = 0; k < depth; ++k) {
    const AxisId loop = producer.loops[k];
    if (!producer.ghost[loop] && (!at.known[loop] || at.of[loop] != reader.loops[k])) return false;
  }
  return true;
}

std::optional<Link> prove_link(const RunDomain& producer, const RunDomain& reader, const AxisIndices& indices,
                               std::span<const Expr> element, const Expr& known, int depth) {
  if (depth == 0) return Link();
  Link link{depth, find_counterparts(producer, reader, depth)};
  if (yields_element(producer, link, indices, element, known)) return link;
  if (arrives_at_loops(producer, indices, element, depth)) return Link{depth};
  return std::nullopt;
}

}  // namespace fusescope
