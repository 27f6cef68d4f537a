// Which rows of the history are listed, and under which headings.
#pragma once
#include <map>

#include "gui/widgets/rows.h"
#include "workspace/views/step_groups.h"

namespace fusescope::gui {

class HistoryFolds {
 public:
  /// A row of the history, or else the heading of a group.
  struct Line {
    const HistoryRow* row = nullptr;
    int group = -1;
  };

  /// Once a frame. Its lines then point into that snapshot's history.
  void follow(const Snapshot& snapshot);
  void draw_heading(Ui& ui, int group, float height);

  [[nodiscard]] const std::vector<Line>& lines() const { return lines_; }
  /// Of a row that is folded away, the line before it.
  [[nodiscard]] size_t line_of(NodeId node) const { return positions_.at(node); }

 private:
  void regroup(const Snapshot& snapshot);
  void list(const Snapshot& snapshot);
  [[nodiscard]] bool is_open(int group) const;

  Watch<std::vector<HistoryRow>> history_;
  Watch<Analysis> analysis_;
  std::vector<StepGroup> groups_;
  std::map<NodeId, int> group_of_;  ///< The innermost.
  /// What the user has opened or folded, by a group's first step and whether it is a phase.
  std::map<std::pair<NodeId, bool>, bool> opened_;
  uint64_t generation_ = 0;
  int kernel_ = -1;
  bool is_stale_ = false;
  std::vector<Line> lines_;
  std::map<NodeId, size_t> positions_;
};

}  // namespace fusescope::gui
