// The calls into Graphviz. It keeps global state, so they take turns.
#pragma once
#include <string>
#include <vector>

#include "base/diagnostic.h"
#include "viz/drawing.h"

namespace fusescope::viz {

/// Sizes and connections only: users' text never reaches the layout.
struct Skeleton {
  struct Node {
    Point size;
    int cluster = -1;
    int row = -1;  ///< As a Card's.
  };
  struct Link {
    int from = 0;
    int to = 0;
    Point label_size;
    bool both_ways = false;
  };
  std::vector<Node> nodes;
  std::vector<Link> links;
  /// Each cluster's title is a node beside its first one, since edges go round nodes but through labels.
  std::vector<Point> title_sizes;
  /// With rows, clusters nest, and their titles are labels after all: they may have no node of their own.
  std::vector<int> cluster_parents;

  [[nodiscard]] bool has_rows() const { return !nodes.empty() && nodes.front().row >= 0; }
};

struct Placed {
  struct Route {
    std::vector<Point> points;  ///< As a Curve's.
    std::optional<Point> head;  ///< The tip of the arrow that follows the last point.
    std::optional<Point> tail;
    Point label;  ///< Its centre.
  };
  Point size;
  std::vector<Point> nodes;  ///< Top left corners.
  std::vector<Route> routes;
  std::vector<Rect> clusters;  ///< Empty rectangles for those without nodes.
  std::vector<Point> titles;
};

Result<Placed> place_with_dot(const Skeleton& skeleton);

}  // namespace fusescope::viz
