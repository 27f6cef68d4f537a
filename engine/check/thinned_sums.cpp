#include "check/thinned_sums.h"

#include <ranges>

#include "base/hash.h"
#include "check/sampled_results.h"

namespace fusescope {
namespace {

constexpr int64_t most_box_elements = int64_t{1} << 18;
/// Along one axis that is summed, so that a box has terms for several threads of a block.
constexpr int64_t box_length = 8;
constexpr uint64_t least_drawn_blocks = 6;
constexpr uint64_t drawn_boxes = 64;

ElementBox whole_box(std::span<const int64_t> shape) {
  ElementBox box;
  for (const int64_t extent : shape) box.emplace_back(0, extent);
  return box;
}

bool accesses(const BlockSearch& search, ir::BufferId buffer, bool writes) {
  return std::ranges::any_of(search.graph().accesses, [&](const IndexGraph::Access& access) {
    return access.writes == writes && access.buffer == buffer;
  });
}

}  // namespace

ThinnedSums::ThinnedSums(const ir::Program& program, const Fusion& fusion, const Unit& unit,
                         const Subfusion& part)
    : unit_(unit),
      part_(part),
      sizes_(fusion.size_values()),
      chooser_(program, fusion, unit, {.partials = true}) {}

std::unique_ptr<ThinnedSums> ThinnedSums::of(const ir::Program& program, const Fusion& fusion,
                                             const Unit& unit, const Subfusion& part) {
  if (unit.kernels.empty() || std::ranges::any_of(part.fusion.ops, is_update, &Op::kind)) return nullptr;
  const ir::Kernel& first = program.kernels[unit.kernels.front()];
  if (first.cooperative) return nullptr;
  auto sums = std::make_unique<ThinnedSums>(program, fusion, unit, part);
  if (first.cluster_blocks() > 1 && !sums->chooser_.search(0).graph().arrivals.empty()) return nullptr;
  if (!sums->find_partials() || !sums->find_meeting() || !sums->find_sums() || !sums->find_muted())
    return nullptr;
  return sums;
}

bool ThinnedSums::find_partials() {
  std::set<ir::BufferId> own;
  for (const IndexGraph::Access& access : chooser_.search(0).graph().accesses) {
    if (!access.writes) continue;
    if (access.is_atomic) return false;
    if (access.follows_arrival || !own.insert(access.buffer).second) continue;
    const auto reads = [&](size_t position) {
      return accesses(chooser_.search(position), access.buffer, false);
    };
    if (std::ranges::any_of(std::views::iota(size_t{0}, unit_.kernels.size()), reads))
      partials_.push_back(access.buffer);
  }
  for (const Stored& result : unit_.results) {
    if (!own.contains(result.buffer)) finished_.insert(result.buffer);
  }
  // An input that is overwritten is no partial result.
  std::erase_if(partials_, [&](ir::BufferId buffer) {
    return std::ranges::contains(unit_.reads, buffer, &Stored::buffer);
  });
  return !partials_.empty() && !finished_.empty();
}

bool ThinnedSums::find_meeting() {
  const BlockSearch& search = chooser_.search(0);
  const std::vector<IndexGraph::Arrival>& arrivals = search.graph().arrivals;
  for (size_t dimension = 0; dimension < meets_.size() && !arrivals.empty(); ++dimension) {
    const auto is_shared = [&](const IndexGraph::Arrival& one) {
      return !search.varies_along(one.counter, dimension);
    };
    meets_[dimension] = std::ranges::all_of(arrivals, is_shared);
    if (meets_[dimension] != std::ranges::any_of(arrivals, is_shared)) return false;
    if (meets_[dimension]) partners_ *= search.grid()[dimension];
  }
  return std::ranges::all_of(arrivals, [&](const IndexGraph::Arrival& one) {
    const ValueRange blocks = search.graph().ranges[one.blocks];
    return blocks.is_point() && blocks.low == static_cast<double>(partners_);
  });
}

/// The last reductions on the way to the finished results.
bool ThinnedSums::find_sums() {
  const Fusion& fusion = part_.fusion;
  Table<TensorId, bool> is_needed(fusion.tensors.size());
  for (const auto& [result, output] : std::views::zip(unit_.results, fusion.outputs))
    is_needed[output.tensor] = finished_.contains(result.buffer);
  for (const Op& op : std::views::reverse(fusion.ops)) {
    if (std::ranges::none_of(op.out, [&](TensorId result) { return is_needed[result]; })) continue;
    if (is_reduction(op.kind) || is_scan(op.kind)) {
      sums_.push_back(op.out.front());
      continue;
    }
    for (const Operand& operand : op.in) {
      if (const auto* read = std::get_if<TensorId>(&operand)) is_needed[*read] = true;
    }
  }
  return !sums_.empty();
}

std::vector<Support> ThinnedSums::sums_with(const Muted* open, const ElementBox& box) const {
  Table<TensorId, Support> supports(part_.fusion.tensors.size());
  for (const Muted& input : muted_) supports[input.tensor].emplace();
  if (open != nullptr) supports[open->tensor] = {box};
  propagate_supports(part_.fusion, supports);
  std::vector<Support> of_sums;
  of_sums.reserve(sums_.size());
  for (const TensorId sum : sums_) of_sums.push_back(supports[sum]);
  return of_sums;
}

/// As few as will do, and the larger ones.
bool ThinnedSums::find_muted() {
  for (const auto& [stored, tensor] : std::views::zip(unit_.reads, part_.reads)) {
    const Tensor& declared = part_.fusion.tensors[tensor];
    if (!declared.producer && is_float(declared.dtype) &&
        accesses(chooser_.search(0), stored.buffer, false) &&
        !std::ranges::contains(evaluate(stored.strides, sizes_), 0))
      muted_.push_back({tensor, &stored, evaluate(declared.shape, sizes_)});
  }
  const auto silences = [&] {
    return std::ranges::all_of(sums_with(nullptr, {}),
                               [](const Support& one) { return one && one->empty(); });
  };
  if (!silences()) return false;
  std::ranges::stable_sort(muted_, {}, [](const Muted& input) { return element_count(input.shape); });
  for (ptrdiff_t at = 0; at < std::ssize(muted_);) {
    const Muted tried = muted_[at];
    muted_.erase(muted_.begin() + at);
    if (!silences()) muted_.insert(muted_.begin() + at++, tried);
  }
  return !muted_.empty() && std::ranges::all_of(muted_, [&](Muted& input) { return find_sides(input); });
}

/// A box is whole along the axes that the sums keep, so that it has terms for all their elements.
bool ThinnedSums::find_sides(Muted& input) const {
  const std::vector<Support> all = sums_with(&input, whole_box(input.shape));
  input.sides = input.shape;
  bool has_length = false;
  for (size_t axis = input.shape.size(); axis-- > 0;) {
    ElementBox slab = whole_box(input.shape);
    slab[axis] = {input.shape[axis] / 2, (input.shape[axis] / 2) + 1};
    if (input.shape[axis] == 1 || sums_with(&input, slab) != all) continue;
    // Neighbours in memory are mostly one block's.
    const int64_t length = axis + 1 == input.shape.size() ? 4 * box_length : box_length;
    input.sides[axis] = std::exchange(has_length, true) ? 1 : std::min(input.shape[axis], length);
  }
  return has_length && element_count(input.sides) <= most_box_elements;
}

void ThinnedSums::add_box(const Muted& input, int64_t index, bool may_add_blocks, BlockChoice& choice) const {
  const std::vector<int64_t> element = coordinates_of(index, input.shape);
  ElementBox box;
  for (size_t axis = 0; axis < element.size(); ++axis) {
    const int64_t first = std::min(element[axis], input.shape[axis] - input.sides[axis]);
    box.emplace_back(first, first + input.sides[axis]);
  }
  std::vector<ValueRange> ranges;
  for (const int64_t offset : offsets_in(std::span(&box, 1), evaluate(input.stored->strides, sizes_)))
    ranges.push_back(ValueRange::of(static_cast<double>(offset)));
  BlockSet readers;
  chooser_.add_readers(0, input.stored->buffer, ElementRanges(std::move(ranges)), readers);
  if (!may_add_blocks && !std::ranges::includes(choice.blocks.front(), readers)) return;
  choice.blocks.front().merge(readers);
  choice.supports[input.tensor].push_back(std::move(box));
}

std::optional<int64_t> ThinnedSums::element_read_by(int64_t block, const Muted& input, uint64_t draw) const {
  const BlockSearch& search = chooser_.search(0);
  std::vector<ValueRange> read;
  for (const IndexGraph::Access& access : search.graph().accesses) {
    if (read.empty() && !access.writes && access.buffer == input.stored->buffer)
      search.add_elements(access, block, read);
  }
  if (read.empty()) return std::nullopt;
  const ValueRange range = read[draw % read.size()];
  if (!range.is_bounded()) return std::nullopt;
  const uint64_t within = draw / read.size() % static_cast<uint64_t>(range.width() + 1);
  return StorageOrder(input.shape, evaluate(input.stored->strides, sizes_))
      .index_at(static_cast<int64_t>(range.low) + static_cast<int64_t>(within));
}

void ThinnedSums::even_out(BlockChoice& choice) const {
  const BlockSearch& search = chooser_.search(0);
  choice.partials = partials_;
  if (partners_ == 1) return;
  BlockSet groups;
  BlockSet members;
  for (const int64_t block : choice.blocks.front()) {
    std::array<int64_t, 3> place = search.place_of(block);
    for (size_t dimension = 0; dimension < place.size(); ++dimension)
      place[dimension] *= meets_[dimension] ? 1 : 0;
    members.insert(search.block_at(place));
    groups.insert(block - search.block_at(place));
  }
  for (const auto [group, member] : std::views::cartesian_product(groups, members))
    choice.blocks.front().insert(group + member);
  choice.absent_partners = partners_ - std::ssize(members);
}

BlockChoice ThinnedSums::silent() const {
  BlockChoice choice{std::vector<BlockSet>(unit_.kernels.size())};
  choice.blocks.front() = chooser_.with_partners(0, 0);
  for (const Muted& input : muted_) choice.supports[input.tensor];
  even_out(choice);
  return choice;
}

BlockChoice ThinnedSums::sparse(const BlockChooser::Wish& wish, double seconds) const {
  BlockChoice choice = chooser_.choose(wish);
  choice.blocks.front().clear();
  for (const Muted& input : muted_) {
    add_box(input, 0, true, choice);
    add_box(input, element_count(input.shape) - 1, true, choice);
    if (const auto index = element_read_by(chooser_.search(0).block_count() - 1, input, 0))
      add_box(input, *index, true, choice);
  }
  // Once time allows no more blocks, further boxes try other rounds of the loops of those that run.
  for (uint64_t draw = 0; draw < drawn_boxes; ++draw) {
    even_out(choice);
    const bool has_time =
        draw < least_drawn_blocks || chooser_.seconds_for(std::span(choice.blocks).first(1)) < seconds;
    const uint64_t bits = hash_mix(wish.seed, draw);
    const BlockSet& running = choice.blocks.front();
    for (const Muted& input : muted_) {
      const std::optional<int64_t> index =
          has_time
              ? static_cast<int64_t>(bits % element_count(input.shape))
              : element_read_by(*std::next(running.begin(), static_cast<ptrdiff_t>(draw % running.size())),
                                input, bits);
      if (index) add_box(input, *index, has_time, choice);
    }
  }
  even_out(choice);
  for (const Stored& result : unit_.results) {
    if (!finished_.contains(result.buffer)) choice.left_out.insert(result.buffer);
  }
  return choice;
}

BlockChoice ThinnedSums::dense(const BlockChooser::Wish& wish) const {
  BlockChoice choice = chooser_.choose(wish);
  for (BlockSet& later : choice.blocks | std::views::drop(1)) later.clear();
  even_out(choice);
  choice.left_out = finished_;
  return choice;
}

}  // namespace fusescope
