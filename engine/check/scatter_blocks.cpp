#include "check/scatter_blocks.h"

#include <ranges>

#include "base/failure.h"
#include "tensor/indexed_extents.h"

namespace fusescope {
namespace {

/// With more for each element, the few that a verdict needs take most blocks anyway.
constexpr int64_t most_usual_writes = 256;
constexpr int64_t most_followed_writes = 4 * most_usual_writes;

/// The unit's reads that an index is made from. Empty unless all ops in between keep elements apart, and none
/// of their results is `stored`.
std::set<TensorId> sources_of_index(TensorId index, const Subfusion& part, const std::set<TensorId>& stored) {
  const Fusion& fusion = part.fusion;
  std::set<TensorId> seen;
  std::set<TensorId> sources;
  for (std::vector pending{index}; !pending.empty();) {
    const TensorId id = pending.back();
    pending.pop_back();
    const Tensor& tensor = fusion.tensors[id];
    if (std::ranges::contains(part.reads, id)) sources.insert(id);
    if (!seen.insert(id).second || tensor.is_scalar() || sources.contains(id)) continue;
    if (!tensor.producer || !follows_one_element(fusion.ops[tensor.producer].kind) ||
        stored.contains(part.origins[id]))
      return {};
    for (const Operand& operand : fusion.ops[tensor.producer].in) {
      if (const auto* read = std::get_if<TensorId>(&operand)) pending.push_back(*read);
    }
  }
  return sources;
}

bool scatters_by_data(const BlockSearch& search) {
  return std::ranges::any_of(search.graph().accesses, [&](const IndexGraph::Access& access) {
    return access.writes && search.varies_with_data(access.element);
  });
}

}  // namespace

std::set<ir::BufferId> followable_scatters(const ir::Program& program, const Unit& unit,
                                           const Subfusion& part, double seconds) {
  const Fusion& fusion = part.fusion;
  const SizeValues sizes = fusion.size_values();
  const auto count = [&](TensorId id) { return element_count(evaluate(fusion.tensors[id].shape, sizes)); };
  const auto is_scattered = [&](const Operand& operand) {
    const auto* const id = std::get_if<TensorId>(&operand);
    return id != nullptr && fusion.tensors[*id].producer && !std::ranges::contains(part.reads, *id) &&
           is_scatter(fusion.ops[fusion.tensors[*id].producer].kind);
  };
  std::set<ir::BufferId> results;
  for (const auto& [result, output] : std::views::zip(unit.results, fusion.outputs)) {
    if (is_scattered(output.tensor)) results.insert(result.buffer);
  }
  if (results.empty()) return {};

  std::set<TensorId> stored;
  for (const size_t number : unit.kernels) {
    const BlockSearch search(program, number, sizes);
    if (scatters_by_data(search)) {
      seconds -= static_cast<double>(search.block_count()) *
                 estimate_block_seconds(program, program.kernels[number], sizes);
    }
    for (const IndexGraph::Access& access : search.graph().accesses) {
      if (access.writes) stored.insert(program.buffers[access.buffer].tensor);
    }
  }
  const auto hinders = [&](const Op& op) {
    if (std::ranges::any_of(op.in | std::views::drop(is_scatter(op.kind) ? 1 : 0), is_scattered)) return true;
    if (!is_scattered(op.out.front())) return false;
    const auto index = std::get<TensorId>(op.in[1]);
    return count(index) / most_usual_writes > count(op.out.front()) ||
           sources_of_index(index, part, stored).empty();
  };
  if (seconds > 0 || std::ranges::any_of(fusion.ops, hinders)) return {};
  return results;
}

/// A kernel may leave the places for a later one, which then reads no index.
void ScatterFollower::add_readers(Elements indices, BlockChoice& choice) const {
  for (size_t position = 0; position < choice.blocks.size(); ++position) {
    const BlockSearch& search = chooser.search(position);
    BlockSet readers;
    for (const auto& [buffer, elements] : indices)
      chooser.add_readers(position, buffer, ElementRanges(elements), readers);
    for (const IndexGraph::Access& access : search.graph().accesses) {
      if (!access.writes || search.varies_with_data(access.element) ||
          std::ranges::contains(unit.results, access.buffer, &Stored::buffer))
        continue;
      for (const int64_t block : readers) search.add_elements(access, block, indices[access.buffer]);
    }
    choice.blocks[position].merge(readers);
  }
}

/// A block also has terms for other elements, and reads what earlier kernels have made of their indices.
void ScatterFollower::add_earlier_readers(const Elements& indices, BlockChoice& choice) const {
  for (size_t position = choice.blocks.size(); position-- > 1;) {
    const auto earlier =
        std::views::iota(size_t{0}, position) |
        std::views::filter([&](size_t one) { return scatters_by_data(chooser.search(one)); }) |
        std::ranges::to<std::vector>();
    if (earlier.empty()) return;
    chooser.complete(choice);
    const BlockSearch& search = chooser.search(position);
    Elements read;
    for (const IndexGraph::Access& access : search.graph().accesses) {
      if (access.writes || !indices.contains(access.buffer)) continue;
      for (const int64_t block : choice.blocks[position])
        search.add_elements(access, block, read[access.buffer]);
    }
    BlockChoice before{{choice.blocks.begin(), choice.blocks.begin() + static_cast<ptrdiff_t>(position)}};
    add_readers(std::move(read), before);
    std::ranges::move(before.blocks, choice.blocks.begin());
  }
}

void ScatterFollower::add_writers(TensorId result, std::vector<int64_t>& elements,
                                  BlockChoice& choice) const {
  const std::vector<std::optional<Reference::Reads>> reads =
      or_fail(reference.index_reads(result, elements, part.reads, most_followed_writes, stop));
  const bool needs_all = seeks_verdict && std::ranges::contains(reads, std::optional<Reference::Reads>());
  std::set<TensorId> index_sources;
  for (const Op& op : part.fusion.ops) {
    if (is_scatter(op.kind)) index_sources.merge(sources_of_index(std::get<TensorId>(op.in[1]), part, {}));
  }
  Elements indices;
  const SizeValues sizes = part.fusion.size_values();
  for (const auto& [stored, tensor] : std::views::zip(unit.reads, part.reads)) {
    if (!index_sources.contains(tensor)) continue;
    const std::vector<int64_t> shape = evaluate(part.fusion.tensors[tensor].shape, sizes);
    const std::vector<int64_t> strides = evaluate(stored.strides, sizes);
    std::vector<ValueRange>& own = indices[stored.buffer];
    for (const std::optional<Reference::Reads>& some : reads) {
      for (const auto& [read, index] : some.value_or(Reference::Reads())) {
        if (read == tensor)
          own.push_back(ValueRange::of(static_cast<double>(offset_of(index, shape, strides))));
      }
    }
  }
  for (size_t position = 0; needs_all && position < choice.blocks.size(); ++position) {
    const BlockSearch& search = chooser.search(position);
    if (!scatters_by_data(search)) continue;
    for (int64_t block = 0; block < search.block_count(); ++block)
      choice.blocks[position].insert(choice.blocks[position].end(), block);
  }
  add_readers(indices, choice);
  add_earlier_readers(indices, choice);
  size_t at = 0;
  std::erase_if(elements, [&](int64_t /*element*/) { return !reads[at++] && !needs_all; });
}

}  // namespace fusescope
