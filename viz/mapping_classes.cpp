#include "viz/mapping_classes.h"

#include <algorithm>
#include <map>

#include "viz/tensor_text.h"

namespace fusescope::viz {
namespace {

/// An operand's axis of size 1 has no index for `map_axes` to follow, but a permissive view should still
/// show which axis it is broadcast along.
void add_broadcast_links(const Schedule& schedule, std::vector<AxisLink>& links) {
  for (const StageId id : schedule.order) {
    const Stage& reader = schedule.stages[id];
    const OpKind kind = reader.parts.front().op.kind;
    if (!is_elementwise(kind) && kind != OpKind::Expand) continue;
    const std::vector<AxisId>& roots = reader.domain.roots;
    for (const TensorId operand : reader.operands()) {
      const std::vector<Expr>& shape = schedule.tensors[operand].shape;
      for (size_t k = 0; k < shape.size(); ++k) {
        const AxisId own = shape[k].is(1) ? domain_of(schedule, operand).logical[k] : AxisId();
        if (own)
          links.push_back({stage_tensor(schedule, operand), own, reader.tensor(),
                           roots[roots.size() - shape.size() + k]});
      }
    }
  }
}

}  // namespace

MappingClasses::MappingClasses(const Schedule& schedule, MapKind kind)
    : links_(map_axes(schedule, kind)), classes_(schedule.tensors.size()) {
  if (kind == MapKind::Permissive) add_broadcast_links(schedule, links_);
  using Member = std::pair<TensorId, AxisId>;
  std::map<Member, std::vector<Member>> linked;
  for (const AxisLink& link : links_) {
    linked[{link.producer, link.producer_axis}].emplace_back(link.reader, link.reader_axis);
    linked[{link.reader, link.reader_axis}].emplace_back(link.producer, link.producer_axis);
  }
  std::vector<std::pair<int, Member>> by_age;
  for (const auto& [member, others] : linked) {
    const StageId stage = schedule.tensors[member.first].stage;
    by_age.emplace_back(stage ? schedule.stages[stage].domain.axes[member.second].step : -1, member);
  }
  std::ranges::sort(by_age);

  const auto claim = [&](Member member) {
    if (of(member.first, member.second) >= 0) return;
    Table<AxisId, int>& axes = classes_[member.first];
    axes.resize(std::max(axes.size(), member.second.index() + 1), -1);
    axes[member.second] = static_cast<int>(members_.size()) - 1;
    members_.back().push_back(member);
  };
  for (const auto& [step, first] : by_age) {
    if (of(first.first, first.second) >= 0) continue;
    members_.emplace_back();
    claim(first);
    for (size_t next = 0; next < members_.back().size(); ++next) {
      std::ranges::for_each(linked[members_.back()[next]], claim);
    }
  }
}

int MappingClasses::of(TensorId tensor, AxisId axis) const {
  return axis.index() < classes_[tensor].size() ? classes_[tensor][axis] : -1;
}

std::string class_tag(int number) {
  const auto letter = static_cast<char>('a' + number % 26);
  return number < 26 ? std::string(1, letter) : class_tag(number / 26 - 1) + letter;
}

}  // namespace fusescope::viz
