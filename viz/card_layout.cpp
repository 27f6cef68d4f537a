#include "viz/card_layout.h"

#include <algorithm>
#include <cmath>

#include "viz/label_text.h"
#include "viz/tree_layout.h"

namespace fusescope::viz {
namespace {

constexpr float margin = 9;
constexpr float gap = 8;
constexpr float cell_height = 20;
constexpr float row_pitch = 24;
constexpr float level_pitch = 50;
constexpr float joint_height = 14;
constexpr float text_size = 13;
constexpr float small_size = 11;
constexpr float chip_padding = 6;

/// A cell's words, starting at x = 0.
struct Words {
  std::vector<Label> labels;
  float width = 0;

  void add(const std::string& text, float size, Tone tone, bool bold) {
    if (text.empty()) return;
    if (!labels.empty()) width += 6;
    labels.push_back({.at = {width, 0}, .text = displayable(text), .size = size, .tone = tone, .bold = bold});
    width += text_width(labels.back().text, size);
  }
};

float tag_width(const Cell& cell) { return cell.tag.empty() ? 0 : text_width(cell.tag, small_size) + 10; }

Words words_of(const Cell& cell) {
  Words words;
  switch (cell.style) {
    case Cell::Style::Text: words.add(cell.text, text_size, Tone::Card, false); break;
    case Cell::Style::Title: words.add(cell.text, text_size, Tone::Card, true); break;
    case Cell::Style::Remark: words.add(cell.text, small_size, Tone::Canvas, false); break;
    case Cell::Style::Chip: words.add(cell.text, text_size - 1, cell.tone, false); break;
  }
  words.add(cell.detail, small_size, cell.style == Cell::Style::Chip ? Tone::Card : Tone::Canvas, false);
  return words;
}

float width_of(const Cell& cell) {
  return words_of(cell).width + (cell.style == Cell::Style::Chip ? tag_width(cell) + 2 * chip_padding : 0);
}

Curve wire(Point from, Point to, bool changed) {
  const float middle = (from.y + to.y) / 2;
  return {.points = {from, {from.x, middle}, {to.x, middle}, to},
          .tone = changed ? Tone::Changed : Tone::Plain,
          .width = changed ? 1.6F : 1.1F};
}

class CardPainter {
 public:
  explicit CardPainter(const Card& card) : card_(card) {}

  Drawing paint() {
    drawing_.boxes.push_back({.rounding = 7,
                              .line = card_.changed ? Tone::Changed : card_.tone,
                              .line_width = card_.changed || card_.tone != Tone::Card ? 2.0F : 1.0F,
                              .dashed = card_.dashed});
    const bool is_element = !card_.origins.empty();
    if (is_element) {
      drawing_.elements.push_back(
          {.origins = card_.origins, .name = card_.name, .tooltip = card_.tooltip, .item = card_.item});
    }
    paint_heading();
    measure_columns();
    if (!card_.tree.empty()) paint_tree();
    paint_table();
    drawing_.bounds = {0, 0, right_ + margin, y_ - (row_pitch - cell_height) + margin - 2};
    drawing_.boxes.front().rect = drawing_.bounds;
    if (is_element) drawing_.elements.front().bounds = drawing_.bounds;
    return std::move(drawing_);
  }

 private:
  void paint_cell(const Cell& cell, Rect rect) {
    const Words words = words_of(cell);
    const float middle = rect.center().y;
    float x = rect.x;
    if (cell.changed) {
      const float side = cell.style == Cell::Style::Chip ? 2 : 5;  // Bare text has no padding of its own.
      drawing_.boxes.push_back({.rect = {rect.x - side, rect.y - 2, rect.width + 2 * side, rect.height + 4},
                                .rounding = 6,
                                .fill = Tone::Changed,
                                .line = Tone::Changed,
                                .line_width = 1.6F});
    }
    if (cell.style == Cell::Style::Chip) {
      drawing_.boxes.push_back(
          {.rect = rect, .rounding = 4, .fill = cell.tone, .line = cell.tone, .dashed = cell.dashed});
      const float tag = tag_width(cell);
      if (tag > 0) {
        const Tone tone = class_tone(cell.mapping_class);
        drawing_.boxes.push_back(
            {.rect = {x, rect.y, tag, rect.height}, .rounding = 4, .fill = tone, .line = tone});
        drawing_.labels.push_back({{x + 5, middle}, cell.tag, small_size, tone, true});
      }
      x += tag + (rect.width - tag - words.width) / 2;
    }
    for (Label label : words.labels) {
      label.at = {x + label.at.x, middle};
      drawing_.labels.push_back(std::move(label));
    }
    if (!cell.origins.empty()) {
      drawing_.elements.push_back({rect, cell.origins, cell.mapping_class, cell.name, cell.tooltip});
    }
    right_ = std::max(right_, rect.right());
  }

  void paint_row(const std::vector<Cell>& cells) {
    float x = margin;
    for (const Cell& cell : cells) {
      const float width = width_of(cell);
      paint_cell(cell, {x, y_, width, cell_height});
      x += width + gap;
    }
    y_ += row_pitch;
  }

  void paint_heading() {
    if (!card_.heading.empty()) paint_row(card_.heading);
  }

  void measure_columns() {
    const auto widen = [&](size_t column, float width) {
      if (column >= widths_.size()) widths_.resize(column + 1);
      widths_[column] = std::max(widths_[column], width);
    };
    for (const std::vector<Cell>& row : card_.table) {
      for (size_t column = 0; column < row.size(); ++column) widen(column, width_of(row[column]));
    }
    for (size_t k = 0; k < card_.leaves.size(); ++k) widen(k + 1, width_of(card_.tree[card_.leaves[k]]));
    if (!card_.joints.empty()) widen(0, text_width("loops", small_size));
    float x = margin;
    for (const float width : widths_) {
      lefts_.push_back(x);
      x += width + gap + 2;
    }
  }

  TreeLayout arrange_tree(const std::vector<float>& cell_widths) {
    std::vector<float> room = cell_widths;
    for (const Joint& joint : card_.joints) {
      float& first = room[joint.inputs.front()];
      first = std::max(first, joint_width(joint));
    }
    const auto attempt = [&] {
      std::vector<float> leaf_x;
      for (size_t k = 1; k <= card_.leaves.size(); ++k) leaf_x.push_back(lefts_[k] + widths_[k] / 2);
      return lay_out_tree(card_, room, leaf_x);
    };
    // Where upper levels are wider than the leaves, the columns move right to make room.
    const float overhang = std::max(0.0F, lefts_[1] - attempt().left);
    for (size_t column = 1; column < lefts_.size(); ++column) lefts_[column] += overhang;
    return attempt();
  }

  static float joint_width(const Joint& joint) {
    return text_width(displayable(joint.text), small_size - 1) + 8;
  }

  void paint_tree() {
    std::vector<float> cell_widths;
    cell_widths.reserve(card_.tree.size());
    for (const Cell& cell : card_.tree) cell_widths.push_back(width_of(cell));
    for (size_t k = 0; k < card_.leaves.size(); ++k) cell_widths[card_.leaves[k]] = widths_[k + 1];
    const TreeLayout tree = arrange_tree(cell_widths);
    space_levels(tree);
    for (size_t cell = 0; cell < card_.tree.size(); ++cell) {
      const Track& track = tree.tracks[cell];
      const float width = cell_widths[cell];
      paint_cell(card_.tree[cell],
                 {track.x_at(track.level) - width / 2, top_of(track.level), width, cell_height});
    }
    for (const Joint& joint : card_.joints) paint_joint(joint, tree.tracks);
    right_ = std::max(right_, tree.right);
    if (tree.levels > 1) {
      const auto caption = [&](int level, const char* text) {
        drawing_.labels.push_back(
            {{margin, top_of(level) + cell_height / 2}, text, small_size, Tone::Canvas});
      };
      caption(0, "root");
      caption(tree.levels - 1, "loops");
    }
    y_ = top_of(tree.levels - 1) + row_pitch + 5;
    const float rule = y_ - 4.5F;
    drawing_.curves.push_back(wire({margin, rule}, {right_, rule}, false));
    drawing_.curves.back().tone = Tone::Card;
  }

  /// Wires that go far sideways get more height, or their crossings could not be followed.
  void space_levels(const TreeLayout& tree) {
    std::vector<float> reach(tree.levels);
    for (const Joint& joint : card_.joints) {
      for (const int input : joint.inputs) {
        const Track& from = tree.tracks[input];
        for (const int output : joint.outputs) {
          float& most = reach[from.last_level()];
          most = std::max(most, std::abs(tree.tracks[output].x.front() - from.x.back()));
        }
      }
    }
    tops_ = {y_ + 2};
    for (const float most : reach)
      tops_.push_back(tops_.back() + level_pitch + std::round(std::clamp((most - 90) / 5, 0.0F, 36.0F)));
  }

  [[nodiscard]] float top_of(int level) const { return tops_[level]; }

  /// The part of a track's wire from one level to another, leaving out the cell itself.
  void paint_passage(const Track& track, int from, int to, bool changed) {
    for (int level = from; level <= to; ++level) {
      const Point top{track.x_at(level), top_of(level)};
      if (level > from) {
        drawing_.curves.push_back(
            wire({track.x_at(level - 1), top_of(level - 1) + cell_height}, top, changed));
      }
      if (level != track.level) drawing_.curves.push_back(wire(top, {top.x, top.y + cell_height}, changed));
    }
  }

  void paint_joint(const Joint& joint, const std::vector<Track>& tracks) {
    const int level = tracks[joint.inputs.front()].last_level();
    const float above = top_of(level) + cell_height;
    const float below = top_of(level + 1);
    const bool fans_in = joint.inputs.size() > 1;
    // The label sits against the one axis, which leaves the room for the wires to the two.
    const float x = fans_in ? tracks[joint.outputs.front()].x.front() : tracks[joint.inputs.front()].x.back();
    const float height = joint.text.empty() ? 0 : joint_height;
    const float top = fans_in ? below - height : above;
    for (const int input : joint.inputs) {
      paint_passage(tracks[input], tracks[input].level, level, joint.changed);
      if (fans_in) drawing_.curves.push_back(wire({tracks[input].x.back(), above}, {x, top}, joint.changed));
    }
    for (const int output : joint.outputs) {
      const Track& track = tracks[output];
      if (!fans_in)
        drawing_.curves.push_back(wire({x, top + height}, {track.x.front(), below}, joint.changed));
      paint_passage(track, level + 1, track.level, joint.changed);
    }
    if (joint.text.empty()) return;
    drawing_.labels.push_back(
        {.at = {x - joint_width(joint) / 2 + 4, top + height / 2 + (fans_in ? -1.0F : 1.0F)},
         .text = displayable(joint.text),
         .size = small_size - 1,
         .tone = joint.changed ? Tone::Changed : Tone::Canvas,
         .bold = joint.changed});
  }

  void paint_table() {
    for (const std::vector<Cell>& row : card_.table) {
      for (size_t column = 0; column < row.size(); ++column) {
        paint_cell(row[column], {lefts_[column], y_, widths_[column], cell_height});
        if (!row[column].bar_before) continue;
        const float x = lefts_[column] - gap / 2 - 1;
        drawing_.curves.push_back(wire({x, y_ - 1}, {x, y_ + cell_height + 1}, false));
        drawing_.curves.back().width = 3;
      }
      y_ += row_pitch;
    }
  }

  const Card& card_;
  Drawing drawing_;
  std::vector<float> widths_;  // Of the table's columns.
  std::vector<float> lefts_;
  std::vector<float> tops_;  // Of the tree's levels.
  float y_ = margin - 2;
  float right_ = margin;
};

}  // namespace

Drawing draw_card(const Card& card) { return CardPainter(card).paint(); }

}  // namespace fusescope::viz
