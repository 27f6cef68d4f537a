// A graph before layout: cards, the edges between them and the clusters around them.
#pragma once
#include <string>
#include <vector>

#include "base/ids.h"
#include "viz/palette.h"

namespace fusescope::viz {

/// A piece of a card. With origins it becomes an `Element` of the drawing.
struct Cell {
  enum class Style : uint8_t {
    Text,
    Title,
    Remark,
    Chip,
  };
  Style style = Style::Text;
  std::string text;
  std::string detail;  ///< Quieter, after the text.
  Tone tone = Tone::Plain;
  int mapping_class = -1;
  std::string tag;  ///< The name of its mapping class.
  bool dashed = false;
  bool changed = false;
  bool bar_before = false;  ///< In a table: the inline position is just left of it.
  std::vector<Origin> origins;
  std::string name;
  std::string tooltip;
};

/// Joins cells of a card's tree: a split, a merge, or without text a plain wire.
struct Joint {
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::string text;
  bool changed = false;
};

/// A heading, then a tree that grows downwards, then a table. Any of the three may be empty.
struct Card {
  std::vector<Cell> heading;
  std::vector<Cell> tree;     ///< Roots in their order.
  std::vector<Joint> joints;  ///< Each comes after those that make its inputs.
  /// The tree's last row. Leaf k stands over column k + 1 of the table.
  std::vector<int> leaves;
  std::vector<std::vector<Cell>> table;
  Tone tone = Tone::Card;
  bool dashed = false;
  bool changed = false;
  int cluster = -1;
  std::vector<Origin> origins;
  std::string name;
  std::string tooltip;
  int item = -1;  ///< For its Element.
  /// Either all cards have a row, from 0 and without gaps, or none has. Edges may then also run upwards.
  int row = -1;
};

struct Edge {
  int from = 0;
  int to = 0;
  std::string text;
  Tone tone = Tone::Plain;
  bool dashed = false;
  bool both_ways = false;
  int item = -1;  ///< With one, its label becomes an Element.
  std::string name;
};

struct Cluster {
  std::string title;
  std::string remark;
  int parent = -1;  ///< An earlier cluster. Only for cards with rows.
};

struct Graph {
  std::string caption;
  std::vector<Card> cards;
  std::vector<Edge> edges;
  std::vector<Cluster> clusters;
};

}  // namespace fusescope::viz
