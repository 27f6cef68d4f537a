#include "tensor/support.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "tensor/host_tensor.h"

namespace fusescope {
namespace {

using Extents = std::span<const int64_t>;

ElementBox broadcast_box(const ElementBox& box, Extents from, Extents to) {
  ElementBox wide;
  for (size_t axis = 0, added = to.size() - from.size(); axis < to.size(); ++axis)
    wide.push_back(axis < added || from[axis - added] == 1 ? std::pair(int64_t{0}, to[axis])
                                                           : box[axis - added]);
  return wide;
}

/// Axes are taken in the smallest groups that have as many elements on both sides.
ElementBox reshaped_box(const ElementBox& box, Extents from, Extents to) {
  ElementBox result;
  for (size_t next = 0; result.size() < to.size();) {
    int64_t first = 0;
    int64_t last = 0;
    size_t end = result.size() + 1;
    int64_t count = to[result.size()];
    for (int64_t taken = 1; taken != count;) {
      if (taken > count) {
        count *= to[end++];
        continue;
      }
      first = (first * from[next]) + box[next].first;
      last = (last * from[next]) + box[next].second - 1;
      taken *= from[next++];
    }
    for (bool is_apart = false; result.size() < end; first %= count, last %= count) {
      const int64_t extent = to[result.size()];
      count /= extent;
      result.emplace_back(is_apart ? 0 : first / count, is_apart ? extent : (last / count) + 1);
      is_apart |= first / count != last / count;
    }
  }
  return result;
}

class Propagator {
 public:
  Propagator(const Fusion& fusion, const Table<TensorId, Support>& supports)
      : fusion_(fusion), sizes_(fusion.size_values()), supports_(supports) {}

  [[nodiscard]] Support of(const Op& op) const {
    using enum OpKind;
    const Tensor& result = fusion_.tensors[op.out.front()];
    if (!is_float(result.dtype) || std::ranges::contains(shape_of(op.out.front()), 0) ||
        std::ranges::any_of(result.margins, [](Margin margin) { return margin != Margin(); }))
      return {};
    switch (op.kind) {
      case Set:
      case Cast:
      case Neg:
      case Abs:
      case Div:
      case Expand: return broadcast(op, 0);
      case Mul: return broadcast(op, 0).or_else([&] { return broadcast(op, 1); });
      case Add:
      case Sub: return united(broadcast(op, 0), broadcast(op, 1));
      case Where: return united(broadcast(op, 1), broadcast(op, 2));
      case Broadcast:
      case Squeeze:
      case Reshape:
      case Flatten: return mapped(op, 0, reshaped_box);
      case Permute:
      case Slice:
      case Pad:
      case Sum:
      case Mean:
        if (op.attributes.init || (op.kind == Pad && as_double(*op.attributes.value) != 0)) return {};
        return mapped(op, 0, [&](const ElementBox& box, Extents, Extents to) { return moved(op, box, to); });
      default: return {};
    }
  }

 private:
  [[nodiscard]] std::vector<int64_t> shape_of(TensorId id) const {
    return evaluate(fusion_.tensors[id].shape, sizes_);
  }

  [[nodiscard]] Support mapped(
      const Op& op, size_t operand,
      const std::function<ElementBox(const ElementBox&, Extents, Extents)>& map) const {
    if (const auto* literal = std::get_if<Number>(&op.in[operand]); literal && as_double(*literal) == 0)
      return std::vector<ElementBox>();
    const auto* const tensor = std::get_if<TensorId>(&op.in[operand]);
    if (tensor == nullptr || !supports_[*tensor]) return {};
    const std::vector<int64_t> from = shape_of(*tensor);
    const std::vector<int64_t> to = shape_of(op.out.front());
    std::vector<ElementBox> boxes;
    for (const ElementBox& box : *supports_[*tensor]) boxes.push_back(map(box, from, to));
    std::erase_if(boxes, [](const ElementBox& box) {
      return std::ranges::any_of(box, [](const auto& range) { return range.first >= range.second; });
    });
    return united(std::move(boxes), std::vector<ElementBox>());
  }

  [[nodiscard]] Support broadcast(const Op& op, size_t operand) const {
    return mapped(op, operand, broadcast_box);
  }

  static Support united(Support some, const Support& others) {
    constexpr size_t most_boxes = 4096;
    if (!some || !others || some->size() + others->size() > most_boxes) return {};
    some->insert(some->end(), others->begin(), others->end());
    std::ranges::sort(*some);
    some->erase(std::ranges::unique(*some).begin(), some->end());
    return some;
  }

  [[nodiscard]] ElementBox moved(const Op& op, const ElementBox& box, Extents to) const {
    const Attributes& attributes = op.attributes;
    ElementBox result;
    for (size_t axis = 0; axis < box.size(); ++axis) {
      const auto [first, end] = box[op.kind == OpKind::Permute ? attributes.axes[axis] : axis];
      if (op.kind == OpKind::Slice) {
        const int64_t start = evaluate(attributes.start[axis], sizes_);
        const int64_t step = evaluate(attributes.step[axis], sizes_);
        const auto place = [&](int64_t at) {
          return std::clamp<int64_t>((at - start + step - 1) / step, 0, to[axis]);
        };
        result.emplace_back(place(first), place(end));
      } else if (op.kind == OpKind::Pad) {
        const int64_t before = evaluate(attributes.widths[axis].first, sizes_);
        result.emplace_back(std::max<int64_t>(first + before, 0), std::min(end + before, to[axis]));
      } else if (op.kind == OpKind::Permute ||
                 !std::ranges::contains(attributes.axes, static_cast<int>(axis))) {
        result.emplace_back(first, end);
      } else if (attributes.keepdim) {
        result.emplace_back(0, 1);
      }
    }
    return result;
  }

  const Fusion& fusion_;
  SizeValues sizes_;
  const Table<TensorId, Support>& supports_;
};

}  // namespace

void propagate_supports(const Fusion& fusion, Table<TensorId, Support>& supports) {
  const Propagator propagator(fusion, supports);
  for (const Op& op : fusion.ops) supports[op.out.front()] = propagator.of(op);
}

std::vector<int64_t> offsets_in(std::span<const ElementBox> boxes, std::span<const int64_t> strides) {
  std::vector<int64_t> all;
  for (const ElementBox& box : boxes) {
    std::vector<int64_t> offsets = {0};
    for (size_t axis = 0; axis < box.size(); ++axis) {
      for (const int64_t outer : std::exchange(offsets, {})) {
        for (int64_t at = box[axis].first; at < box[axis].second; ++at)
          offsets.push_back(outer + (at * strides[axis]));
      }
    }
    all.insert(all.end(), offsets.begin(), offsets.end());
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

}  // namespace fusescope
