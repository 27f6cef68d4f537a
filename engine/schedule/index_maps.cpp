#include "schedule/index_maps.h"

#include <algorithm>

#include "base/text.h"
#include "schedule/cells.h"
#include "schedule/symbol_ids.h"
#include "schedule/updates.h"

namespace fusescope {
namespace {

using Shape = std::span<const Expr>;

Shape operand_shape(const Schedule& schedule, const Op& op, size_t operand) {
  return schedule.tensors[std::get<TensorId>(op.in[operand])].shape;
}

/// Unlike those of `mma`, its operands are not broadcast to one shape.
bool has_own_k_axis(OpKind kind) { return is_matmul(kind) && kind != OpKind::Mma; }

/// Whether a reduction takes the operand only when it finishes a result.
bool is_finishing_operand(const Op& op, size_t operand) {
  if (is_scatter(op.kind)) return operand == 0 || (operand == 2 && op.kind == OpKind::Scatter);
  return is_reduction(op.kind) && operand >= (is_matmul(op.kind) ? 2 : 1);
}

/// Lines the operand up with the last of `at`, as broadcasting does.
std::vector<Expr> broadcast_index(Shape shape, Shape at) {
  std::vector<Expr> index;
  index.reserve(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    index.push_back(shape[axis].is(1) ? 0 : at[at.size() - shape.size() + axis]);
  }
  return index;
}

/// Reshapes run by run, so that axes which a reshape leaves alone keep their plain indices.
std::vector<Expr> reshaped_index(Shape from, Shape to, Shape at) {
  std::vector<Expr> index(from.size());
  size_t first = 0;
  size_t next = 0;
  while (first < from.size()) {
    size_t last = first + 1;
    size_t stop = to.size();
    for (; last < from.size(); ++last) {
      const Expr count = product(from.subspan(first, last - first));
      for (stop = next; stop <= to.size() && product(to.subspan(next, stop - next)) != count;) ++stop;
      if (stop <= to.size()) break;
    }
    if (last == from.size()) stop = to.size();
    Expr flat;
    for (; next < stop; ++next) flat = flat * to[next] + at[next];
    for (size_t axis = last - 1; axis > first; --axis) {
      index[axis] = flat % from[axis];
      flat = flat / from[axis];
    }
    index[first] = from[first].is(1) ? 0 : flat;
    first = last;
  }
  return index;
}

OperandMap guarded_map(std::vector<Expr> index, Shape shape) {
  Expr guard = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    guard = both(guard, both(less_equal(0, index[axis]), less(index[axis], shape[axis])));
  }
  return {std::move(index), guard};
}

/// A scatter's index and source may be shorter than its result, and do not broadcast.
OperandMap unbroadcast_map(Shape shape, std::vector<Expr> at) {
  at.resize(shape.size());
  OperandMap map = guarded_map(std::move(at), shape);
  map.index = broadcast_index(shape, map.index);
  return map;
}

/// For a scan or a scatter `per_result`, whose last root runs over the places along its axis.
OperandMap term_map(const Op& op, Shape shape, Shape at) {
  std::vector<Expr> index(at.begin(), at.end() - 1);
  index[op.attributes.axis] = at.back();
  if (is_scatter(op.kind)) return unbroadcast_map(shape, std::move(index));
  const Expr& own = at[op.attributes.axis];
  return {std::move(index), op.attributes.reverse ? less_equal(own, at.back()) : less_equal(at.back(), own)};
}

std::vector<Expr> factor_index(const Schedule& schedule, const Op& op, size_t operand, Shape at) {
  const Shape shape = operand_shape(schedule, op, operand);
  const Expr& k = at.back();
  if (shape.size() == 1) return broadcast_index(shape, {&k, 1});
  const size_t n = at.size() - 2;
  if (op.kind == OpKind::Linear) {
    std::vector<Expr> rows(at.begin(), at.begin() + n);
    rows.push_back(k);
    return broadcast_index(shape, operand == 0 ? rows : std::vector{at[n], k});
  }
  const size_t matrix_axes =
      (operand_shape(schedule, op, 0).size() > 1) + (operand_shape(schedule, op, 1).size() > 1);
  const size_t batch = at.size() - 1 - matrix_axes;
  std::vector<Expr> full(at.begin(), at.begin() + batch);
  full.push_back(operand == 0 ? at[batch] : k);
  full.push_back(operand == 0 ? k : at[n]);
  return broadcast_index(shape, full);
}

OperandMap movement_map(const Schedule& schedule, const Op& op, size_t operand, Shape at) {
  const Attributes& attributes = op.attributes;
  const Shape shape = operand_shape(schedule, op, operand);
  const auto listed = [&](size_t axis) {
    return std::ranges::contains(attributes.axes, static_cast<int>(axis));
  };
  const auto each_axis = [&](auto place) {
    std::vector<Expr> index;
    index.reserve(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) index.push_back(place(axis));
    return index;
  };
  size_t next = 0;
  switch (op.kind) {
    case OpKind::Broadcast:
      return {each_axis([&](size_t) {
        while (listed(next)) ++next;
        return at[next++];
      })};
    case OpKind::Squeeze: return {each_axis([&](size_t axis) { return listed(axis) ? 0 : at[next++]; })};
    case OpKind::Permute:
      return {each_axis([&](size_t axis) {
        return at[std::ranges::find(attributes.axes, static_cast<int>(axis)) - attributes.axes.begin()];
      })};
    case OpKind::Reshape:
    case OpKind::Flatten: return {reshaped_index(shape, schedule.tensors[op.out[0]].shape, at)};
    case OpKind::Slice:
      return {
          each_axis([&](size_t axis) { return attributes.start[axis] + at[axis] * attributes.step[axis]; })};
    case OpKind::Pad:
      return guarded_map(each_axis([&](size_t axis) { return at[axis] - attributes.widths[axis].first; }),
                         shape);
    case OpKind::Cat: {
      std::vector<Expr> index(at.begin(), at.end());
      for (size_t before = 0; before < operand; ++before) {
        index[attributes.axis] =
            index[attributes.axis] - operand_shape(schedule, op, before)[attributes.axis];
      }
      return guarded_map(std::move(index), shape);
    }
    case OpKind::Shift:
      return guarded_map(each_axis([&](size_t axis) { return at[axis] - attributes.offsets[axis]; }), shape);
    case OpKind::GatherWindow:
      return guarded_map(each_axis([&](size_t axis) {
                           return at[axis] * attributes.strides[axis] + at[shape.size() + axis] -
                                  attributes.widths[axis].first;
                         }),
                         shape);
    case OpKind::ViewAsReal: return {broadcast_index(shape, at.first(shape.size()))};
    case OpKind::Flip:
      return {each_axis([&](size_t axis) { return listed(axis) ? shape[axis] - 1 - at[axis] : at[axis]; })};
    case OpKind::Triu:
    case OpKind::Tril: {
      const Expr above = at.back() - at[at.size() - 2] - attributes.diagonal;
      return {{at.begin(), at.end()}, op.kind == OpKind::Triu ? less_equal(0, above) : less_equal(above, 0)};
    }
    case OpKind::Select: {
      if (operand == 1) return {};
      const bool is_data = attributes.start.empty();
      std::vector<Expr> index(at.begin(), at.end());
      index.insert(index.begin() + attributes.axis, is_data ? 0 : attributes.start.front());
      return {.index = std::move(index), .lookup_axis = is_data ? attributes.axis : -1};
    }
    case OpKind::Gather:
    case OpKind::IndexSelect:
    case OpKind::TakeAlongAxis:
      if (operand == 0) return {.index = broadcast_index(shape, at), .lookup_axis = attributes.axis};
      return {broadcast_index(shape, op.kind == OpKind::IndexSelect ? at.subspan(attributes.axis, 1) : at)};
    default: return {broadcast_index(shape, at)};
  }
}

}  // namespace

Domain domain_of(const Schedule& schedule, const Part& part) {
  const Op& op = part.op;
  std::vector<Expr> extents = schedule.tensors[op.out[0]].shape;
  std::vector<int> reduced;
  if (has_own_k_axis(op.kind)) {
    reduced = {static_cast<int>(extents.size())};
    extents.push_back(operand_shape(schedule, op, 0).back());
  } else if (part.per_result) {
    reduced = {static_cast<int>(extents.size())};
    extents.push_back(operand_shape(schedule, op, is_scan(op.kind) ? 0 : 1)[op.attributes.axis]);
  } else if (is_update(op.kind)) {
    extents = source_shape(schedule, op);
  } else if (is_reduction(op.kind)) {
    reduced = op.attributes.axes;
    const Shape first = operand_shape(schedule, op, 0);
    extents.assign(first.begin(), first.end());
    for (size_t axis = 0; op.kind == OpKind::Mma && axis < extents.size(); ++axis) {
      if (extents[axis].is(1)) extents[axis] = operand_shape(schedule, op, 1)[axis];
    }
  }
  Domain domain;
  for (size_t k = 0; k < extents.size(); ++k) {
    std::string name = extents[k].kind() == ExprKind::Symbol ? extents[k].symbol().name : cat('d', k);
    while (std::ranges::contains(domain.axes, name, &Axis::name)) name += '\'';
    const bool reduces = std::ranges::contains(reduced, static_cast<int>(k));
    const AxisId root = domain.axes.add({.name = std::move(name),
                                         .extent = extents[k],
                                         .kind = reduces ? AxisKind::Reduction : AxisKind::Iteration,
                                         .unit = extents[k].is(1)});
    domain.roots.push_back(root);
    if (!reduces || op.attributes.keepdim) domain.logical.push_back(reduces ? AxisId() : root);
  }
  if (op.kind == OpKind::Topk) {
    const int64_t count = op.attributes.k;
    std::string name = "rank";
    while (std::ranges::contains(domain.axes, name, &Axis::name)) name += '\'';
    domain.roots.push_back(domain.axes.add({.name = std::move(name), .extent = count, .unit = count == 1}));
    domain.logical.insert(domain.logical.begin() + op.attributes.axis, domain.roots.back());
  }
  if (is_update(op.kind) && !part.per_result) std::ranges::fill(domain.logical, AxisId());
  domain.loops = domain.roots;
  return domain;
}

Expr root_symbol(size_t k, const Expr& extent) {
  return extent.is(1) ? 0 : index_symbol(symbol_id(SymbolUse::Root, k), cat('r', k), extent);
}

std::optional<size_t> root_of(const Symbol& symbol) { return symbol_number(symbol, SymbolUse::Root); }

std::vector<Expr> root_symbols(const Domain& domain) {
  std::vector<Expr> symbols;
  symbols.reserve(domain.roots.size());
  for (const AxisId root : domain.roots)
    symbols.push_back(root_symbol(symbols.size(), domain.axes[root].extent));
  return symbols;
}

std::vector<TensorId> part_operands(const Part& part) {
  std::vector<TensorId> operands = part.partials;
  for (size_t k = 0; k < part.op.in.size(); ++k) {
    const auto* tensor = std::get_if<TensorId>(&part.op.in[k]);
    const bool read =
        is_finishing_operand(part.op, k) ? part.phase != Part::Phase::Partial : part.partials.empty();
    operands.push_back(tensor != nullptr && read ? *tensor : TensorId());
  }
  if (part.rescale) operands.push_back(part.rescale->by);
  return operands;
}

OperandMap operand_map(const Schedule& schedule, const Stage& stage, const Part& part, size_t operand) {
  const Domain& domain = stage.domain;
  const std::vector<Expr> at = root_symbols(domain);
  if (operand < part.partials.size()) return {at};
  operand -= part.partials.size();
  const Op& op = part.op;
  if (operand == op.in.size()) return {part.rescale->index};
  if (!part.spread_index.empty()) return {part.spread_index};
  if (stage.loops_over_source()) {
    const Shape shape = operand_shape(schedule, op, operand);
    if (operand > 0) return {broadcast_index(shape, at)};
    OperandMap base{.at_finish = true};
    for (const Expr& extent : shape) base.index.push_back(root_symbol(base.index.size(), extent));
    return base;
  }
  if (is_finishing_operand(op, operand)) {
    std::vector<Expr> result = result_index(domain);
    const Shape shape = operand_shape(schedule, op, operand);
    if (op.kind != OpKind::Scatter || operand == 0 || shape.empty())
      return {.index = broadcast_index(shape, result), .at_finish = true};
    result[op.attributes.axis] = 0;
    OperandMap source = unbroadcast_map(shape, std::move(result));
    source.lookup_axis = op.attributes.axis;
    source.at_finish = true;
    return source;
  }
  if (part.per_result) return term_map(op, operand_shape(schedule, op, operand), at);
  if (op.kind == OpKind::Topk) return {{at.begin(), at.end() - 1}};
  if (has_own_k_axis(op.kind)) return {factor_index(schedule, op, operand, at)};
  return movement_map(schedule, op, operand, at);
}

std::vector<Margin> root_margins(const Schedule& schedule, const Stage& stage) {
  const Domain& domain = stage.domain;
  const Part& part = stage.parts.front();
  const bool skips =
      stage.is_reduction() && has_trait(part.op.kind, OpTrait::ReducesAxes) && part.partials.empty();
  std::vector<Margin> margins;
  if (skips) margins = schedule.tensors[std::get<TensorId>(part.op.in[0])].margins;
  margins.resize(domain.roots.size());
  if (skips) return margins;
  for (size_t k = 0; k < domain.logical.size(); ++k) {
    const auto root = std::ranges::find(domain.roots, domain.logical[k]);
    if (root != domain.roots.end())
      margins[root - domain.roots.begin()] = schedule.tensors[stage.tensor()].margins[k];
  }
  return margins;
}

Expr is_specified(Shape index, Shape shape, std::span<const Margin> margins) {
  Expr inside = 1;
  for (size_t axis = 0; axis < margins.size(); ++axis) {
    if (margins[axis].start > 0) inside = both(inside, less_equal(margins[axis].start, index[axis]));
    if (margins[axis].stop > 0) inside = both(inside, less(index[axis], shape[axis] - margins[axis].stop));
  }
  return inside;
}

Expr flat_index(std::span<const Expr> shape, std::span<const Expr> at) {
  Expr flat;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    flat = flat * shape[axis] + (shape[axis].is(1) ? 0 : at[axis]);
  return flat;
}

}  // namespace fusescope
