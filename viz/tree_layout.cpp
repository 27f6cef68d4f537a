#include "viz/tree_layout.h"

#include <algorithm>

namespace fusescope::viz {
namespace {

constexpr float spacing = 8;
constexpr float wire_width = 4;

struct Item {
  size_t cell = 0;
  float wanted = 0;
  float width = 0;
};

/// Keeps the order, and moves the items as little as it can: runs that collide are centred together.
std::vector<float> spread(const std::vector<Item>& items) {
  struct Run {
    size_t count;
    float sum;  // Of where its items want the whole row to start.
    [[nodiscard]] float start() const { return sum / static_cast<float>(count); }
  };
  std::vector<float> centres;
  std::vector<Run> runs;
  float used = 0;
  for (const Item& item : items) {
    centres.push_back(used + item.width / 2);
    used += item.width + spacing;
    Run run{1, item.wanted - centres.back()};
    for (; !runs.empty() && runs.back().start() > run.start(); runs.pop_back()) {
      run = {run.count + runs.back().count, run.sum + runs.back().sum};
    }
    runs.push_back(run);
  }
  auto centre = centres.begin();
  for (const Run& run : runs) {
    for (size_t i = 0; i < run.count; ++i) *centre++ += run.start();
  }
  return centres;
}

TreeLayout assign_levels(const Card& card) {
  TreeLayout layout{.levels = 1, .tracks = std::vector<Track>(card.tree.size(), {.x = {0}})};
  const auto extend = [](Track& track, int last) { track.x.resize(last - track.first_level + 1); };
  for (const Joint& joint : card.joints) {
    int level = 0;
    for (const int input : joint.inputs) level = std::max(level, layout.tracks[input].level);
    for (const int input : joint.inputs) extend(layout.tracks[input], level);
    for (const int output : joint.outputs) {
      layout.tracks[output].level = layout.tracks[output].first_level = level + 1;
    }
    layout.levels = std::max(layout.levels, level + 2);
  }
  for (const int leaf : card.leaves) {
    layout.tracks[leaf].level = layout.levels - 1;
    extend(layout.tracks[leaf], layout.levels - 1);
  }
  return layout;
}

}  // namespace

TreeLayout lay_out_tree(const Card& card, const std::vector<float>& widths,
                        const std::vector<float>& leaf_x) {
  TreeLayout layout = assign_levels(card);
  std::vector<Track>& tracks = layout.tracks;
  std::vector<float> wanted(tracks.size());
  for (size_t k = 0; k < card.leaves.size(); ++k) wanted[card.leaves[k]] = leaf_x[k];

  bool any = false;
  for (int level = layout.levels - 1; level >= 0; --level) {
    for (const Joint& joint : card.joints) {
      if (tracks[joint.outputs.front()].first_level != level + 1) continue;
      float x = (tracks[joint.outputs.front()].x.front() + tracks[joint.outputs.back()].x.front()) / 2;
      for (const int input : joint.inputs) {
        wanted[input] = x;
        x += 0.01F;  // A merge's outer axis stays left of its inner one.
      }
    }
    std::vector<Item> items;
    for (size_t cell = 0; cell < tracks.size(); ++cell) {
      if (level < tracks[cell].first_level || level > tracks[cell].last_level()) continue;
      items.push_back({cell, wanted[cell], level == tracks[cell].level ? widths[cell] : wire_width});
    }
    // Roots keep the tensor's own order, so that a reorder shows as a crossing.
    if (level > 0 || layout.levels == 1) std::ranges::stable_sort(items, {}, &Item::wanted);
    const std::vector<float> centres = spread(items);
    for (size_t i = 0; i < items.size(); ++i) {
      Track& track = tracks[items[i].cell];
      track.x[level - track.first_level] = wanted[items[i].cell] = centres[i];
      const float left = centres[i] - items[i].width / 2;
      layout.left = any ? std::min(layout.left, left) : left;
      layout.right = std::max(layout.right, left + items[i].width);
      any = true;
    }
  }
  return layout;
}

}  // namespace fusescope::viz
