#include "workspace/document/history.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.h"
#include "workspace/commands/words.h"

namespace fusescope {

NodeId History::add(NodeId parent, std::string step) {
  const NodeId id(next_id++);
  nodes[id] = {.parent = parent, .step = std::move(step)};
  return id;
}

void History::remove(NodeId node) {
  const NodeId parent = nodes.at(node).parent;
  nodes.erase(node);
  for (auto& [id, other] : nodes) {
    if (other.parent == node) other.parent = parent;
  }
  if (current == node) current = parent;
}

void History::prune(NodeId node) {
  std::set<NodeId> doomed = {node};
  for (const auto& [id, other] : nodes) {
    if (doomed.contains(other.parent)) doomed.insert(id);
  }
  if (doomed.contains(current)) current = nodes.at(node).parent;
  for (const NodeId id : doomed) nodes.erase(id);
}

void History::restore(const History& earlier) {
  for (const auto& [id, old] : earlier.nodes) {
    // Typing is no edit of the history, so it must outlast the undoing of one.
    const std::shared_ptr<const std::string> typed = std::exchange(nodes[id], old).cuda;
    if (typed) nodes[id].cuda = typed;
  }
}

std::vector<NodeId> History::path_to(NodeId node) const {
  std::vector<NodeId> path;
  for (; node != start_node; node = nodes.at(node).parent) path.push_back(node);
  std::ranges::reverse(path);
  return path;
}

std::vector<NodeId> History::steps_to(NodeId node) const {
  return path_to(nodes.at(node).cuda ? nodes.at(node).parent : node);
}

std::map<NodeId, std::vector<NodeId>> History::children() const {
  std::map<NodeId, std::vector<NodeId>> result;
  for (const auto& [id, node] : nodes) {
    if (node.parent) result[node.parent].push_back(id);
  }
  return result;
}

Result<NodeId> History::find(std::string_view word) const {
  if (word == "start") return start_node;
  if (word == "current") return current;
  if (const std::optional<int64_t> number = parse_integer(word)) {
    if (*number >= 0 && *number < next_id && nodes.contains(NodeId(*number))) return NodeId(*number);
  } else {
    for (const auto& [id, node] : nodes) {
      if (!word.empty() && node.name == word) return id;
    }
  }
  return bad_command("unknown-node",
                     cat("the history has no node `", word, "`", did_you_mean(word, names())));
}

std::vector<std::string> History::names() const {
  std::vector<std::string> result = {"start", "current"};
  for (const auto& [id, node] : nodes) {
    if (!node.name.empty()) result.push_back(node.name);
  }
  return result;
}

}  // namespace fusescope
