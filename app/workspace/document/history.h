// The tree of steps that have been tried. A value: it knows nothing of what the steps do.
#pragma once
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "workspace/views/history_rows.h"

namespace fusescope {

inline constexpr NodeId start_node{0};

/// What stands in place of a step in a node that holds CUDA.
inline constexpr std::string_view hand_edit_label = "CUDA edited by hand";

struct HistoryNode {
  NodeId parent;
  std::string step;
  std::string name;
  std::string note;
  /// Not null in a leaf that is no step, but its parent's CUDA with the user's changes.
  std::shared_ptr<const std::string> cuda;

  bool operator==(const HistoryNode&) const = default;
};

struct History {
  /// A parent's id is below its children's, so this order is one in which steps can be replayed.
  std::map<NodeId, HistoryNode> nodes = {{start_node, {}}};
  NodeId current = start_node;
  int32_t next_id = 1;

  NodeId add(NodeId parent, std::string step);
  /// Its children become its parent's.
  void remove(NodeId node);
  /// Removes it and all that comes after it.
  void prune(NodeId node);
  /// Brings back the nodes of `earlier` as they were, and keeps those that were added since.
  void restore(const History& earlier);

  /// From the first step to `node`; the start is left out.
  [[nodiscard]] std::vector<NodeId> path_to(NodeId node) const;
  /// The same without a hand edit at its end.
  [[nodiscard]] std::vector<NodeId> steps_to(NodeId node) const;
  /// Oldest first. Leaves have no entry.
  [[nodiscard]] std::map<NodeId, std::vector<NodeId>> children() const;
  /// By number or name; `start` and `current` are understood too.
  [[nodiscard]] Result<NodeId> find(std::string_view word) const;
  /// The names that `find` knows.
  [[nodiscard]] std::vector<std::string> names() const;
};

}  // namespace fusescope
