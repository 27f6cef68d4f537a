// A card becomes a node with an HTML-like table, or a cluster with its tree's nodes above that table.
#include <algorithm>

#include "base/text.h"
#include "viz/label_text.h"
#include "viz/writers.h"

namespace fusescope::viz {
namespace {

/// Graphviz expands escapes such as \N in HTML-like labels too.
std::string html(std::string_view text) {
  std::string escaped;
  for (const char letter : xml_text(displayable(text, 1000))) {
    if (letter == '\\') escaped += letter;
    escaped += letter;
  }
  return escaped;
}

std::string label(std::string_view text) {
  return text.empty() ? "label=\"\"" : cat("label=<", html(text), ">");
}
std::string color(std::string_view attribute, Color value) {
  return cat(" ", attribute, "=\"", hex(value), "\"");
}

std::string cell_html(const Cell& cell) {
  std::string text = cell.bar_before ? "| " : "";
  if (!cell.tag.empty()) text += cat("<b>", cell.tag, "</b> ");
  const bool bold = cell.style == Cell::Style::Title && !cell.text.empty();
  text += bold ? cat("<b>", html(cell.text), "</b>") : html(cell.text);
  return cell.detail.empty() ? text : cat(text, " ", html(cell.detail));
}

std::string row_html(const std::vector<Cell>& row, bool ports, Theme theme) {
  std::string text = "<tr>";
  for (size_t column = 0; column < row.size(); ++column) {
    const Cell& cell = row[column];
    text += "<td";
    if (ports) text += cat(" port=\"p", column, "\"");
    text +=
        cell.style == Cell::Style::Chip ? color("bgcolor", swatch(cell.tone, theme).fill) : " align=\"left\"";
    if (cell.changed) text += " border=\"2\"" + color("color", swatch(Tone::Changed, theme).line);
    text += cat(">", cell_html(cell), "</td>");
  }
  return text + "</tr>";
}

std::string card_dot(const Card& card, size_t number, Theme theme) {
  const std::string id = cat("card", number);
  std::string rows = card.heading.empty() ? "" : row_html(card.heading, false, theme);
  for (const std::vector<Cell>& row : card.table) rows += row_html(row, &row == card.table.data(), theme);
  const Color line = swatch(card.changed ? Tone::Changed : card.tone, theme).line;
  std::string dot =
      cat("  ", id, " [label=<<table border=\"0\">", rows, "</table>>", color("color", line), "]\n");
  if (card.tree.empty()) return dot;

  const auto axis = [&](auto cell) { return cat(id, "_axis", cell); };
  for (size_t i = 0; i < card.tree.size(); ++i) {
    const Cell& cell = card.tree[i];
    dot += cat("  ", axis(i), " [label=<", cell_html(cell), ">",
               color("fillcolor", swatch(cell.tone, theme).fill),
               color("color", swatch(cell.changed ? Tone::Changed : cell.tone, theme).line), "]\n");
  }
  for (size_t i = 0; i < card.joints.size(); ++i) {
    const Joint& joint = card.joints[i];
    const std::string name = cat(id, "_joint", i);
    dot +=
        cat("  ", name, joint.text.empty() ? " [shape=point width=0 height=0 " : " [shape=plain style=\"\" ",
            label(joint.text), "]\n");
    for (const int input : joint.inputs) dot += cat("  ", axis(input), " -> ", name, " [dir=none]\n");
    for (const int output : joint.outputs) dot += cat("  ", name, " -> ", axis(output), "\n");
  }
  dot += cat("  { rank=same ", join(card.leaves, " ", axis), " }\n");
  for (size_t k = 0; k < card.leaves.size(); ++k) {
    const bool has_port = k + 1 < card.table.front().size();
    dot +=
        cat("  ", axis(card.leaves[k]), " -> ", id, has_port ? cat(":p", k + 1, ":n") : "", " [dir=none]\n");
  }
  return cat("  subgraph cluster_", id, " { label=\"\"", color("color", line), "\n", dot, "  }\n");
}

std::string edge_dot(const Edge& edge, const Graph& graph, Theme theme) {
  const bool into_tree = !graph.cards[edge.to].tree.empty();
  std::string text = edge.text;
  std::ranges::replace(text, '\n', ' ');
  std::string attributes = label(text) + color("color", swatch(edge.tone, theme).line);
  if (!graph.cards[edge.from].tree.empty()) attributes += cat(" ltail=cluster_card", edge.from);
  if (into_tree) attributes += cat(" lhead=cluster_card", edge.to);
  if (edge.dashed) attributes += " style=dashed";
  if (edge.both_ways) attributes += " dir=both";
  if (graph.cards[edge.from].row > graph.cards[edge.to].row) attributes += " constraint=false";
  return cat("  card", edge.from, " -> card", edge.to, into_tree ? "_axis0" : "", " [", attributes, "]\n");
}

}  // namespace

std::string to_dot(const Graph& graph, Theme theme) {
  const std::string font =
      cat("fontname=\"", label_font, "\" fontsize=11", color("fontcolor", swatch(Tone::Card, theme).text));
  std::string dot = cat("digraph {\n  graph [compound=true newrank=true ranksep=0.25 style=rounded ", font,
                        color("bgcolor", swatch(Tone::Canvas, theme).fill), " ", label(graph.caption), "]\n",
                        "  node [shape=box style=\"rounded,filled\" height=0.3 ", font,
                        color("fillcolor", swatch(Tone::Card, theme).fill), "]\n  edge [arrowsize=0.7 ", font,
                        color("color", swatch(Tone::Plain, theme).line), "]\n");
  std::vector<std::string> clusters(graph.clusters.size());
  for (size_t i = 0; i < graph.cards.size(); ++i) {
    const int cluster = graph.cards[i].cluster;
    (cluster < 0 ? dot : clusters[cluster]) += card_dot(graph.cards[i], i, theme);
  }
  std::string outermost;
  for (size_t i = clusters.size(); i-- > 0;) {
    std::string title = html(graph.clusters[i].title);
    for (const std::string& line : wrap(graph.clusters[i].remark, 44)) title += "<br/>" + html(line);
    const int parent = graph.clusters[i].parent;
    (parent < 0 ? outermost : clusters[parent])
        .insert(0, cat("  subgraph cluster_", i, " { label=<", title, "> style=\"rounded,dashed\"",
                       color("color", swatch(Tone::Plain, theme).line), "\n", clusters[i], "  }\n"));
  }
  dot += outermost;
  for (size_t i = 1; i < graph.cards.size(); ++i) {
    if (graph.cards[i - 1].row < graph.cards[i].row)
      dot += cat("  card", i - 1, " -> card", i, " [style=invis weight=20]\n");
  }
  for (const Edge& edge : graph.edges) dot += edge_dot(edge, graph, theme);
  return dot + "}\n";
}

}  // namespace fusescope::viz
