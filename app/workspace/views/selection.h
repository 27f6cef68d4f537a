// The one selection, and what belongs to it in every view.
#pragma once
#include <array>
#include <span>
#include <string>
#include <vector>

#include "workspace/views/code_view.h"
#include "workspace/views/history_rows.h"

namespace fusescope {

struct Selection {
  enum class Kind : uint8_t {
    None,
    Step,       ///< `node`
    Tensor,     ///< `tensor`
    Axis,       ///< `tensor` and `axis`
    Loop,       ///< As Axis, with all the code inside the loop.
    Line,       ///< `view` and `line`
    Edge,       ///< Of the dependences; `line` is its number.
    Statement,  ///< Of the dependences; `line` is its position among them, from 1.
  };
  Kind kind = Kind::None;
  NodeId node;
  TensorId tensor;
  AxisId axis;
  CodeKind view = CodeKind::Cuda;
  int line = 0;                  ///< From 1.
  std::vector<int64_t> element;  ///< Of a Tensor, if one is chosen.

  /// The origin's axis if it has one, else its tensor.
  static Selection of(const Origin& origin);
  bool operator==(const Selection&) const = default;
  [[nodiscard]] bool is_of_dependences() const { return kind == Kind::Edge || kind == Kind::Statement; }
};

/// What lights up. Every query is cheap enough for each item of each frame.
struct Highlight {
  std::string description;  ///< "axis N.i of y"; empty when nothing is selected.
  // All sorted.
  std::vector<NodeId> nodes;
  std::vector<TensorId> tensors;
  std::vector<std::pair<TensorId, AxisId>> axes;
  std::array<std::vector<int>, code_kind_names.size()> lines;  ///< By `index_of(CodeKind)`; from 1.

  [[nodiscard]] bool has(NodeId node) const;
  [[nodiscard]] bool has(TensorId tensor) const;
  /// Its axis if it has one, else its tensor.
  [[nodiscard]] bool has(const Origin& origin) const;
  [[nodiscard]] bool has_any(std::span<const Origin> origins) const;
  [[nodiscard]] bool has_line(CodeKind view, int line) const;
};

}  // namespace fusescope
