#include "schedule/promote.h"

#include <algorithm>

#include "base/text.h"
#include "schedule/index_maps.h"

namespace fusescope {
namespace {

class DomainBuilder {
 public:
  DomainBuilder(const Schedule& schedule, StageId stage)
      : schedule_(schedule),
        stage_(schedule.stages[stage]),
        own_(stage_.domain),
        image_(own_.axes.size()),
        shared_(own_.axes.size()) {
    run_.shape = schedule.tensors[stage_.tensor()].shape;
  }

  /// Takes over the reader's outer loops. Returns the axis at fault, if any.
  AxisId adopt(const Promotion& promotion) {
    const RunDomain& reader = *promotion.reader;
    const std::span<const AxisId> outer = std::span(reader.loops).first(promotion.depth);
    const Table<AxisId, bool> above = reader.ancestry(outer);
    Table<AxisId, AxisId> copy(reader.axes.size());
    const auto copied = [&](AxisId axis) {
      if (!copy[axis]) {
        Axis like = reader.axes[axis];
        like.kind = AxisKind::Iteration;
        copy[axis] = add(std::move(like), counterpart(reader, *promotion.match, axis));
      }
      return copy[axis];
    };
    for (Transform transform : reader.transforms) {
      if (!above[transform.whole]) continue;
      for (AxisId* axis : {&transform.whole, &transform.outer, &transform.inner}) *axis = copied(*axis);
      transform.locked = false;
      run_.transforms.push_back(transform);
    }
    std::vector<AxisId> own_outer;
    for (const AxisId loop : outer) {
      run_.loops.push_back(copied(loop));
      if (const AxisId own = run_.own[copy[loop]]) own_outer.push_back(own);
    }
    shared_ = own_.ancestry(own_outer);

    std::vector<AxisId> real;
    std::vector<size_t> windowed;
    for (size_t k = 0; k < own_.logical.size(); ++k) {
      const AxisId axis = own_.logical[k];
      if (!axis || own_.axes[axis].unit || !shared_[axis]) continue;
      const AxisId root = promotion.same_root[k];
      const auto window = std::ranges::find(reader.windows, root, &Window::axis);
      if (root && above[root]) {
        real.push_back(image_[axis] = copy[root]);
        note_coverage(axis, reader, root);
      } else if (window != reader.windows.end() && above[window->tile] && reader.depth <= promotion.depth) {
        image_[axis] = add(own_.axes[axis], axis);
        run_.windows.push_back({image_[axis], copy[window->tile], window->origin});
        real.push_back(copy[window->tile]);
        run_.covers_all = false;
      } else {
        windowed.push_back(k);
      }
    }
    const Table<AxisId, bool> depends = run_.descent(real);
    for (const AxisId axis : reader.axes.ids()) {
      const AxisId mine = copy[axis];
      if (!mine) continue;
      run_.ghost[mine] = !depends[mine];
      run_.repeats = run_.repeats || (!depends[mine] && !run_.axes[mine].extent.is(1));
      if (above[axis] || !depends[mine]) continue;
      if (!run_.own[mine]) return own_outer.front();
      image_[run_.own[mine]] = mine;
    }
    for (const size_t k : windowed) {
      if (!add_window(k, promotion)) return own_.logical[k];
    }
    run_.repeats = run_.repeats || !run_.windows.empty();
    return {};
  }

  /// Adds all that is the stage's own: what its results are made from, and its inner loops.
  RunDomain finish(int depth) {
    for (const AxisId axis : own_.logical) {
      if (axis && !image_[axis] && !own_.axes[axis].unit) image_[axis] = add(own_.axes[axis], axis);
    }
    const Table<AxisId, bool> before_result = own_.ancestry(own_.logical);
    std::vector<Transform> locked;
    for (const AxisId root : own_.roots) {
      if (!image_[root] && !own_.axes[root].unit) image_[root] = add(own_.axes[root], root);
    }
    for (const Transform& transform : own_.transforms) {
      if (transform.is_split() ? before_result[transform.outer] || before_result[transform.inner]
                               : before_result[transform.whole]) {
        keep_locked(transform, locked);
      } else if (!shared_[transform.whole]) {
        replay(transform);
      }
    }
    run_.transforms.insert(run_.transforms.begin(), locked.begin(), locked.end());
    for (const AxisId loop : own_.loops) {
      if (own_.axes[loop].unit || shared_[loop]) continue;
      ensure(bool(image_[loop]), "an inner loop has no axis to run on");
      run_.loops.push_back(image_[loop]);
    }
    const auto unless_unit = [&](AxisId axis) {
      return axis && !own_.axes[axis].unit ? image_[axis] : AxisId();
    };
    std::ranges::transform(own_.roots, std::back_inserter(run_.roots), unless_unit);
    std::ranges::transform(own_.logical, std::back_inserter(run_.logical), unless_unit);
    run_.depth = depth;
    return std::move(run_);
  }

 private:
  AxisId add(Axis axis, AxisId own) {
    run_.own.push_back(own);
    run_.ghost.push_back(false);
    return run_.axes.add(std::move(axis));
  }

  void note_coverage(AxisId axis, const RunDomain& reader, AxisId root) {
    const Transform* theirs = reader.use_of(root);
    const size_t k = std::ranges::find(own_.logical, axis) - own_.logical.begin();
    const Margin margin = schedule_.tensors[stage_.tensor()].margins[k];
    const bool trimmed =
        theirs != nullptr && (theirs->trim_start > margin.start || theirs->trim_stop > margin.stop);
    if (trimmed || reader.axes[root].extent != own_.axes[axis].extent) run_.covers_all = false;
  }

  bool add_window(size_t k, const Promotion& promotion) {
    const AxisId axis = own_.logical[k];
    const Table<AxisId, bool> below = own_.descent({&axis, 1});
    AxisId own_tile;
    for (const Transform& transform : own_.transforms) {
      if (!transform.is_split() || !shared_[transform.whole] || !below[transform.whole]) continue;
      for (const AxisId half : transform.outputs()) {
        if (shared_[half]) continue;
        // A tile of several pieces, or one that also runs along another axis, is no range of this one.
        const Table<AxisId, bool> behind = own_.ancestry({&half, 1});
        const auto is_behind = [&](AxisId other) { return other && behind[other] && !own_.axes[other].unit; };
        if (own_tile || std::ranges::count_if(own_.logical, is_behind) > 1) return false;
        own_tile = half;
      }
    }
    const std::optional<Extent> needed = promotion.needed(k);
    if (!needed) return false;
    image_[axis] = add(own_.axes[axis], axis);
    Axis tile = own_tile ? own_.axes[own_tile] : Axis{.name = cat(own_.axes[axis].name, ".halo")};
    tile.extent = needed->size;
    const AxisId made = add(std::move(tile), own_tile);
    run_.windows.push_back({image_[axis], made, needed->origin});
    if (own_tile) {
      image_[own_tile] = made;
    } else if (!needed->size.is(1)) {
      run_.loops.push_back(made);
    }
    return true;
  }

  /// A transform between the roots and the axes that an rfactor kept, whose images are fixed already.
  void keep_locked(Transform transform, std::vector<Transform>& locked) {
    if (own_.axes[transform.whole].unit) return;
    for (const AxisId made : transform.outputs()) {
      if (!image_[made]) image_[made] = add(own_.axes[made], made);
    }
    for (AxisId* axis : {&transform.whole, &transform.outer, &transform.inner}) {
      if (!image_[*axis]) image_[*axis] = add(own_.axes[*axis], *axis);
      *axis = image_[*axis];
    }
    locked.push_back(transform);
  }

  void replay(const Transform& transform) {
    if (own_.axes[transform.whole].unit) return;
    const auto image_of = [&](AxisId axis) {
      ensure(bool(image_[axis]), "an inner transform has no axis to work on");
      return image_[axis];
    };
    if (!transform.is_split() && (own_.axes[transform.outer].unit || own_.axes[transform.inner].unit)) {
      const AxisId kept = own_.axes[transform.outer].unit ? transform.inner : transform.outer;
      if (image_[kept]) run_.own[image_[transform.whole] = image_[kept]] = transform.whole;
      return;
    }
    const Transform made =
        transform.is_split()
            ? run_.split(image_of(transform.whole), transform, transform.step)
            : run_.merge(image_of(transform.outer), image_of(transform.inner), transform.step);
    const std::vector<AxisId> own_outputs = transform.outputs();
    const std::vector<AxisId> outputs = made.outputs();
    for (size_t k = 0; k < outputs.size(); ++k) {
      image_[own_outputs[k]] = outputs[k];
      run_.axes[outputs[k]].name = own_.axes[own_outputs[k]].name;
      run_.own.push_back(own_outputs[k]);
      run_.ghost.push_back(false);
    }
  }

  const Schedule& schedule_;
  const Stage& stage_;
  const Domain& own_;
  RunDomain run_;
  Table<AxisId, AxisId> image_;  ///< What each of the stage's own axes became.
  Table<AxisId, bool> shared_;   ///< The own axes that are shared loops, or lie above one.
};

}  // namespace

AxisId counterpart(const RunDomain& reader, const AxisMatch& match, AxisId axis) {
  return reader.own[axis] ? match.target[reader.own[axis]] : AxisId();
}

bool is_lacking(const RunDomain& reader, const AxisMatch& match, AxisId axis) {
  return !reader.own[axis] || match.lacking[reader.own[axis]];
}

RunDomain plain_domain(const Schedule& schedule, StageId stage, int depth) {
  return DomainBuilder(schedule, stage).finish(depth);
}

std::expected<RunDomain, AxisId> promote(const Schedule& schedule, const Promotion& promotion) {
  DomainBuilder builder(schedule, promotion.stage);
  if (const AxisId at_fault = builder.adopt(promotion)) return std::unexpected(at_fault);
  return builder.finish(promotion.depth);
}

}  // namespace fusescope
