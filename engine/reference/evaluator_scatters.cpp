// Scatters in time that follows their size: the index is turned round once, so that each element of the
// result finds just the terms that go to it.
#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>
#include <unordered_set>

#include "base/hash.h"
#include "base/rounding.h"
#include "fusion/indexed_axes.h"
#include "reference/choices.h"
#include "reference/elementwise.h"
#include "reference/evaluator.h"
#include "reference/inexact_ops.h"

namespace fusescope::reference {

int64_t Evaluator::scattered_element(const Node& node, size_t operand, const Coordinates& at, int64_t term) {
  int64_t element = index_in(node.sources[operand], 0, at);
  for (size_t axis = node.reduced.size(); axis-- > 0; term /= node.reduced[axis].extent)
    element += term % node.reduced[axis].extent * node.reduced[axis].steps[operand - 1];
  return element;
}

Evaluator::InvertedIndex Evaluator::invert_index(TensorId tensor, const Coordinates& at, int64_t places) {
  const Node& node = nodes_[tensor];
  InvertedIndex inverted;
  inverted.writes.reserve(node.reduced_count);
  for (int64_t term = 0; term < node.reduced_count; ++term) {
    const Bounds place = checked_index(tensor, scattered_element(node, 1, at, term), places);
    inverted.writes.push_back({place.integer, term, true, place.least == place.most});
    if (place.least == place.most) continue;
    const std::optional<Choices> choices = choices_of(place);
    if (!choices) inverted.unknown.emplace_back(place.least, place.most);
    for (const int64_t other : choices.value_or(Choices())) {
      if (other != place.integer) inverted.writes.push_back({other, term, false, false});
    }
  }
  std::ranges::stable_sort(inverted.writes, {}, &InvertedIndex::Write::place);
  std::ranges::sort(inverted.unknown);
  for (size_t next = 1; next < inverted.unknown.size(); ++next)
    inverted.unknown[next].second =
        std::max(inverted.unknown[next].second, inverted.unknown[next - 1].second);
  return inverted;
}

Evaluator::Writes Evaluator::writes_to(const Op& op, TensorId tensor, const Coordinates& at) {
  Node& node = nodes_[tensor];
  const std::vector<int> axes = indexed_axes(op);
  int64_t place = 0;
  int64_t places = 1;
  for (const int axis : axes) {
    place = (place * node.shape[axis]) + at[axis];
    places *= node.shape[axis];
  }
  const Node& indices = nodes_[node.sources[1].tensor];
  int64_t key = 0;
  for (int axis = 0; axis < std::ssize(node.shape); ++axis) {
    if (std::ranges::contains(axes, axis)) continue;
    if (at[axis] >= indices.shape[axis]) return {};
    if (!indices.is_constant_along[axis]) key += at[axis] * node.strides[axis];
  }
  if (!node.inverted.contains(key))
    spend_shared(node.reduced_count, [&] { node.inverted.emplace(key, invert_index(tensor, at, places)); });
  const InvertedIndex& inverted = node.inverted.at(key);
  const auto beyond =
      std::ranges::upper_bound(inverted.unknown, place, {}, &std::pair<int64_t, int64_t>::first);
  return {std::ranges::equal_range(inverted.writes, place, {}, &InvertedIndex::Write::place),
          beyond != inverted.unknown.begin() && std::prev(beyond)->second >= place};
}

Bounds Evaluator::scattered(const Op& op, TensorId tensor, int64_t index, const Coordinates& at) {
  using enum OpKind;
  const Node& node = nodes_[tensor];
  const DType type = arithmetic_type(op.promoted);
  const auto operand = [&](size_t i, int64_t where) {
    return convert(read(node.sources[i], where, op.promoted), op.promoted, type);
  };
  Bounds total = operand(0, index);
  const auto [writes, has_unknown] = writes_to(op, tensor, at);
  reference::Sum sum(type, {std::ssize(writes) + 1, worst_case});
  if (op.kind == ScatterAdd) sum.add(total);
  for (const InvertedIndex::Write& write : writes) {
    const auto perhaps = [&](const Bounds& with, const Bounds& without) {
      if (write.is_certain) return with;
      return write.is_likely ? either(with, without, type) : either(without, with, type);
    };
    const Bounds term = operand(2, scattered_element(node, 2, at, write.term));
    if (op.kind == ScatterAdd) {
      sum.add(perhaps(term, of_number(int64_t{0}, type)));
    } else {
      total = perhaps(
          op.kind == Scatter ? term : compute(op.kind == ScatterMax ? Maximum : Minimum, total, term, type),
          total);
    }
  }
  if (op.kind == ScatterAdd) total = sum.total();
  if (node.inexact != nullptr && !writes.empty())
    total = summed_atomically(node.inexact->tolerance, total, std::ssize(writes), type);
  total = convert(total, type, op.promoted);
  return has_unknown ? anything_like(total, op.promoted) : total;
}

Bounds Evaluator::with_slice(const Op& op, TensorId tensor, int64_t index, const Coordinates& at) {
  const Node& node = nodes_[tensor];
  Coordinates within;
  for (size_t axis = 0; axis < node.shape.size(); ++axis) {
    const auto [start, stop, step] = node.slice[axis];
    if (at[axis] < start || at[axis] >= stop || (at[axis] - start) % step != 0)
      return read(node.sources[0], index, op.promoted);
    within[axis] = (at[axis] - start) / step;
  }
  const Bounds written = read(node.sources[1], index_in(node.sources[1], 0, within), op.promoted);
  return is_narrow_float(op.promoted) ? rounded(written, op.promoted) : written;
}

std::optional<int64_t> Evaluator::target_of(const Op& op, TensorId tensor, std::span<const int64_t> source) {
  const Node& node = nodes_[tensor];
  std::vector<int64_t> at(source.begin(), source.end());
  for (size_t axis = 0; axis < node.slice.size(); ++axis)
    at[axis] = node.slice[axis][0] + (at[axis] * node.slice[axis][2]);
  if (is_scatter(op.kind)) {
    const std::vector<int64_t>& strides = nodes_[node.sources[1].tensor].strides;
    int64_t place = read(node.sources[1],
                         std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0}), DType::I64)
                        .integer;
    for (const int axis : std::views::reverse(indexed_axes(op))) {
      if (place < 0) return std::nullopt;
      at[axis] = place % node.shape[axis];
      place /= node.shape[axis];
    }
    if (place != 0) return std::nullopt;
  }
  return std::inner_product(at.begin(), at.end(), node.strides.begin(), int64_t{0});
}

std::optional<Evaluator::Reads> Evaluator::index_reads(TensorId tensor, int64_t index,
                                                       std::span<const TensorId> borders,
                                                       int64_t most_writes) {
  const auto place_of = [&](TensorId id, int64_t element) {
    Coordinates at = {};
    std::ranges::copy(coordinates_of(element, shape(id)), at.begin());
    return at;
  };
  Reads pending;
  for (OpId id; (id = fusion_.tensors[tensor].producer) && is_scatter(fusion_.ops[id].kind) &&
                !std::ranges::contains(borders, tensor);
       tensor = nodes_[tensor].sources[0].tensor) {
    const Coordinates at = place_of(tensor, index);
    const auto [writes, has_unknown] = writes_to(fusion_.ops[id], tensor, at);
    if (has_unknown || std::ssize(writes) > most_writes) return std::nullopt;
    for (const InvertedIndex::Write& write : writes)
      pending.emplace_back(nodes_[tensor].sources[1].tensor,
                           scattered_element(nodes_[tensor], 1, at, write.term));
  }
  Reads reads;
  for (std::set<Reads::value_type> seen; !pending.empty();) {
    const auto [id, element] = pending.back();
    pending.pop_back();
    if (!seen.emplace(id, element).second) continue;
    if (std::ranges::contains(borders, id)) {
      reads.emplace_back(id, element);
      continue;
    }
    const Coordinates at = place_of(id, element);
    for (const Source& source : nodes_[id].sources) {
      if (source.tensor) pending.emplace_back(source.tensor, index_in(source, element, at));
    }
  }
  return reads;
}

std::vector<int64_t> Evaluator::updated_elements(TensorId tensor, int64_t runs) {
  constexpr int64_t run = 32;
  std::vector<TensorId> updates;
  std::set<TensorId> seen;
  for (std::vector pending{tensor}; !pending.empty() && element_count(shape(tensor)) > 0;) {
    const TensorId next = pending.back();
    pending.pop_back();
    if (!fusion_.tensors[next].producer || !seen.insert(next).second) continue;
    const std::vector<Source>& sources = nodes_[next].sources;
    if (is_update(fusion_.ops[fusion_.tensors[next].producer].kind)) {
      updates.push_back(next);
      pending.push_back(sources.front().tensor);
    }
    for (const Source& source : sources) {
      if (source.tensor && source.same_index) pending.push_back(source.tensor);
    }
  }
  std::vector<int64_t> elements;
  for (int64_t draw = 0; !updates.empty() && draw < std::max(runs, 2 * std::ssize(updates)); ++draw) {
    const TensorId update = updates[draw % updates.size()];
    const Op& op = fusion_.ops[fusion_.tensors[update].producer];
    std::vector<int64_t> written =
        is_scatter(op.kind) ? shape(nodes_[update].sources[1].tensor) : std::vector<int64_t>();
    for (const auto& [start, stop, step] : nodes_[update].slice)
      written.push_back(divide_up(stop - start, step));
    const int64_t count = element_count(written);
    const int64_t all_runs = divide_up(count, run);
    // The last run and the first come before any other.
    const int64_t turn = draw / std::ssize(updates);
    if (turn >= all_runs) continue;
    const bool takes_all = all_runs * std::ssize(updates) <= runs;
    const int64_t number = turn == 0 ? all_runs - 1
                           : turn == 1 || takes_all
                               ? turn - 1
                               : static_cast<int64_t>(hash_mix(update.index(), turn) % all_runs);
    for (int64_t source = number * run; source < std::min((number + 1) * run, count); ++source) {
      if (const std::optional<int64_t> target = target_of(op, update, coordinates_of(source, written)))
        elements.push_back(*target);
    }
  }
  std::unordered_set<int64_t> listed;
  std::erase_if(elements, [&](int64_t element) { return !listed.insert(element).second; });
  return elements;
}

}  // namespace fusescope::reference
