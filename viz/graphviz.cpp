#include "viz/graphviz.h"

#include <graphviz/gvc.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>

#include "base/text.h"

extern "C" gvplugin_library_t gvplugin_dot_layout_LTX_library;

namespace fusescope::viz {
namespace {

constexpr float points_per_inch = 72;

/// Graphviz to ourselves, and a graph that has been read and can be laid out.
class Session {
 public:
  explicit Session(const std::string& dot) : lock_(turn()), context_(context()) {
    agseterr(AGMAX);  // Keeps its remarks off standard error.
    graph_ = agmemread(dot.c_str());
    ensure(graph_ != nullptr, "Graphviz cannot read our graph");
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    gvFreeLayout(context_, graph_);
    agclose(graph_);
  }

  [[nodiscard]] Agraph_t* graph() const { return graph_; }
  bool lay_out() { return gvLayout(context_, graph_, "dot") == 0; }

 private:
  static std::mutex& turn() {
    static std::mutex mutex;
    return mutex;
  }

  /// It shares Graphviz's globals, so it is never freed.
  static GVC_t* context() {
    static const std::array<lt_symlist_t, 2> linked = {
        {{"gvplugin_dot_layout_LTX_library", &gvplugin_dot_layout_LTX_library}, {nullptr, nullptr}}};
    static GVC_t* const context = gvContextPlugins(linked.data(), 0);
    return context;
  }

  std::scoped_lock<std::mutex> lock_;
  GVC_t* context_;
  Agraph_t* graph_ = nullptr;
};

std::string size_attributes(Point size) {
  return cat("width=", fixed(size.x / points_per_inch, 4), ",height=", fixed(size.y / points_per_inch, 4));
}

/// A label that takes the room of ours. Without a font, Graphviz knows the widths of Courier.
std::string stand_in(Point size) {
  const std::string line = std::string(static_cast<size_t>(size.x / 6) + 1, 'x') + "\\l";
  std::string label;
  for (int height = 0; static_cast<float>(height) < size.y; height += 12) label += line;
  return cat("fontname=Courier fontsize=10 label=\"", label, "\"");
}

/// An edge that runs upwards is given to `dot` turned round, so that it cannot upset the rows.
bool is_turned(const Skeleton& skeleton, const Skeleton::Link& link) {
  return skeleton.nodes[link.from].row > skeleton.nodes[link.to].row;
}

std::string links_dot(const Skeleton& skeleton) {
  std::string dot;
  for (size_t i = 0; i < skeleton.links.size(); ++i) {
    const Skeleton::Link& link = skeleton.links[i];
    const bool turned = is_turned(skeleton, link);
    dot += cat("n", turned ? link.to : link.from, " -> n", turned ? link.from : link.to, " [key=e", i,
               link.both_ways ? " dir=both "
               : turned       ? " dir=back "
                              : " ",
               link.label_size.x > 0 ? stand_in(link.label_size) : "", "]\n");
  }
  return dot;
}

std::string rows_dot(const Skeleton& skeleton) {
  std::string dot =
      "digraph { ranksep=0.16 nodesep=0.14 nslimit=8 nslimit1=8 labeljust=l\n"
      "node [shape=box fixedsize=true label=\"\"] edge [arrowsize=0.7]\n";
  std::vector<std::string> members(skeleton.title_sizes.size());
  std::vector<std::string> rows;
  for (size_t i = 0; i < skeleton.nodes.size(); ++i) {
    const auto [size, cluster, row] = skeleton.nodes[i];
    dot += cat("n", i, " [", size_attributes(size), "]\n");
    if (cluster >= 0) members[cluster] += cat(" n", i);
    rows.resize(std::max<size_t>(rows.size(), row + 1));
    rows[row] += cat(" n", i);
  }
  for (size_t i = members.size(); i-- > 0;) {
    const int parent = skeleton.cluster_parents[i];
    if (members[i].empty()) continue;
    (parent < 0 ? dot : members[parent]) +=
        cat(" subgraph cluster", i, " { margin=7 ", stand_in(skeleton.title_sizes[i]), members[i], " }\n");
  }
  for (size_t row = 1; row < rows.size(); ++row)
    dot += cat("{", rows[row - 1], " } -> {", rows[row], " } [style=invis weight=20]\n");
  return dot + links_dot(skeleton) + "}";
}

std::string to_dot(const Skeleton& skeleton) {
  if (skeleton.has_rows()) return rows_dot(skeleton);
  std::string dot =
      "digraph { newrank=true ranksep=0.3 nodesep=0.3 nslimit=8 nslimit1=8\n"
      "node [shape=box fixedsize=true label=\"\"] edge [arrowsize=0.7]\n";
  std::vector<std::string> members(skeleton.title_sizes.size());
  for (size_t i = 0; i < skeleton.nodes.size(); ++i) {
    const auto [size, cluster, row] = skeleton.nodes[i];
    if (cluster >= 0 && members[cluster].empty()) {
      dot += cat("t", cluster, " [", size_attributes(skeleton.title_sizes[cluster]), "]\n");
      members[cluster] = cat("{ rank=same t", cluster, " n", i, " }");
    }
    dot += cat("n", i, " [", size_attributes(size), "]\n");
    if (cluster >= 0) members[cluster] += cat(" n", i);
  }
  for (size_t i = 0; i < members.size(); ++i) {
    if (!members[i].empty()) dot += cat("subgraph cluster", i, " { margin=12 ", members[i], " }\n");
  }
  return dot + links_dot(skeleton) + "}";
}

Diagnostic failure(std::string_view what) {
  const std::unique_ptr<char, void (*)(void*)> reason(aglasterr(), free);
  return {.severity = Severity::Unavailable,
          .code = "graphviz-failed",
          .message = cat("Graphviz could not ", what),
          .notes = reason ? std::vector<std::string>{reason.get()} : std::vector<std::string>{}};
}

}  // namespace

Result<Placed> place_with_dot(const Skeleton& skeleton) {
  Session session(to_dot(skeleton));
  if (!session.lay_out()) return std::unexpected(failure("lay out the graph"));
  Agraph_t* graph = session.graph();
  const boxf whole = GD_bb(graph);
  const auto flip = [&](pointf p) {
    return Point{static_cast<float>(p.x - whole.LL.x), static_cast<float>(whole.UR.y - p.y)};
  };
  const auto node_at = [&](auto index) { return agnode(graph, cat("n", index).data(), 0); };

  const auto corner_of = [&](std::string name, Point size) {
    const Point centre = flip(ND_coord(agnode(graph, name.data(), 0)));
    return Point{centre.x - size.x / 2, centre.y - size.y / 2};
  };

  Placed placed{.size = flip({whole.UR.x, whole.LL.y})};
  for (size_t i = 0; i < skeleton.nodes.size(); ++i) {
    placed.nodes.push_back(corner_of(cat("n", i), skeleton.nodes[i].size));
  }
  std::vector<Agraph_t*> clusters;
  for (size_t i = 0; i < skeleton.title_sizes.size(); ++i) {
    Rect& rect = placed.clusters.emplace_back();
    Point& title = placed.titles.emplace_back();
    Agraph_t* parent = skeleton.cluster_parents[i] < 0 ? graph : clusters[skeleton.cluster_parents[i]];
    Agraph_t* cluster = parent == nullptr ? nullptr : agsubg(parent, cat("cluster", i).data(), 0);
    clusters.push_back(cluster);
    if (cluster == nullptr) continue;
    const Point low = flip(GD_bb(cluster).LL);
    const Point high = flip(GD_bb(cluster).UR);
    rect = {low.x, high.y, high.x - low.x, low.y - high.y};
    title =
        skeleton.has_rows() ? Point{rect.x + 8, rect.y + 5} : corner_of(cat("t", i), skeleton.title_sizes[i]);
  }
  for (size_t i = 0; i < skeleton.links.size(); ++i) {
    const Skeleton::Link& link = skeleton.links[i];
    const bool turned = is_turned(skeleton, link);
    Agedge_t* edge = agedge(graph, node_at(turned ? link.to : link.from),
                            node_at(turned ? link.from : link.to), cat("e", i).data(), 0);
    Placed::Route& route = placed.routes.emplace_back();
    if (ED_spl(edge) == nullptr || ED_spl(edge)->size == 0) return std::unexpected(failure("route an edge"));
    const bezier& spline = ED_spl(edge)->list[0];
    for (size_t k = 0; k < spline.size; ++k) route.points.push_back(flip(spline.list[k]));
    if (spline.eflag != 0) route.head = flip(spline.ep);
    if (spline.sflag != 0) route.tail = flip(spline.sp);
    if (ED_label(edge) != nullptr) route.label = flip(ED_label(edge)->pos);
    if (!turned) continue;
    std::ranges::reverse(route.points);
    std::swap(route.head, route.tail);
  }
  return placed;
}

}  // namespace fusescope::viz
