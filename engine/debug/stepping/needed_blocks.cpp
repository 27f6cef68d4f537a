#include "debug/stepping/needed_blocks.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace fusescope {
namespace {

using ReadElements = std::map<ir::BufferId, std::vector<ValueRange>>;

/// Those of a cluster, of a grid barrier or of a grid reduction.
void add_fellow_blocks(const ir::Kernel& kernel, const BlockSearch& search, BlockSet& blocks) {
  for (size_t dimension = 0; dimension < search.grid().size(); ++dimension) {
    const auto is_reduced = [&](const IndexGraph::Arrival& arrival) {
      return !search.varies_along(arrival.counter, dimension);
    };
    if (!kernel.cooperative && kernel.cluster[dimension] == 1 &&
        std::ranges::none_of(search.graph().arrivals, is_reduced))
      continue;
    BlockSet lines;
    for (const int64_t block : blocks) {
      if (lines.contains(block)) continue;
      std::array<int64_t, 3> place = search.place_of(block);
      for (place[dimension] = 0; place[dimension] < search.grid()[dimension]; ++place[dimension])
        lines.insert(search.block_at(place));
    }
    blocks = std::move(lines);
  }
}

void add_read_elements(const ir::Program& program, const BlockSearch& search, const BlockSet& blocks,
                       ReadElements& read) {
  // Beyond this, the search would take longer than it saves.
  constexpr size_t most_searched_blocks = 512;
  for (const IndexGraph::Access& access : search.graph().accesses) {
    const ir::Role role = program.buffers[access.buffer].role;
    if (access.writes || role == ir::Role::Input || role == ir::Role::Counter || role == ir::Role::Status)
      continue;
    if (blocks.size() > most_searched_blocks) {
      read[access.buffer].emplace_back();
      continue;
    }
    for (const int64_t block : blocks) search.add_elements(access, block, read[access.buffer]);
  }
}

BlockSet blocks_that_write(const BlockSearch& search, const ReadElements& read) {
  BlockSet blocks;
  for (const IndexGraph::Access& access : search.graph().accesses) {
    if (!access.writes || !read.contains(access.buffer)) continue;
    const ElementRanges wanted(read.at(access.buffer));
    search.add_all({access.reached, access.element, &wanted}, blocks);
  }
  return blocks;
}

}  // namespace

std::optional<std::vector<BlockSample>> needed_blocks(const ir::Program& program, const SizeValues& sizes,
                                                      size_t kernel, const BlockSet& blocks,
                                                      std::span<const size_t> earlier, double seconds) {
  std::vector<BlockSample> sample;
  ReadElements read;
  const BlockSearch own(program, kernel, sizes);
  BlockSet all = blocks;
  add_fellow_blocks(program.kernels[kernel], own, all);
  sample.push_back({kernel, {all.begin(), all.end()}});
  if (!earlier.empty()) add_read_elements(program, own, all, read);
  for (const size_t number : std::views::reverse(earlier)) {
    const ir::Kernel& code = program.kernels[number];
    if (std::ranges::none_of(code.globals, [&](ir::BufferId id) { return read.contains(id); }) &&
        code.maps.empty())
      continue;
    const BlockSearch search(program, number, sizes);
    BlockSet writers = blocks_that_write(search, read);
    if (writers.empty()) continue;
    add_fellow_blocks(code, search, writers);
    seconds -= estimate_block_seconds(program, code, sizes) * static_cast<double>(writers.size());
    if (seconds < 0) return std::nullopt;
    sample.push_back({number, {writers.begin(), writers.end()}});
    add_read_elements(program, search, writers, read);
  }
  std::ranges::reverse(sample);
  return sample;
}

}  // namespace fusescope
