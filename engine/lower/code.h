// Appends statements to a block, all with one origin.
#pragma once
#include "lower/lowering.h"

namespace fusescope::lowering {

class Code {
 public:
  using Body = std::function<void(Code&)>;

  Code(Lowering& lowering, ir::Block& block, const Origin& origin)
      : lowering_(lowering), block_(block), origin_(origin) {}

  [[nodiscard]] Lowering& lowering() const { return lowering_; }
  [[nodiscard]] Code from(const Origin& origin) const { return {lowering_, block_, origin}; }

  template <class Node>
  void add(Node node) {
    block_.push_back({std::move(node), origin_});
  }
  void store(const ir::Element& target, const ir::Value& value);
  [[nodiscard]] ir::Value load(const ir::Element& element) const;

  /// Makes a buffer and brings it into scope.
  ir::BufferId allocate(std::string name, DType type, Memory memory = Memory::Local, const Expr& size = 1);
  /// A local variable that starts as `value`.
  ir::Element variable(std::string name, const ir::Value& value);
  /// The same value, worked out once under this name.
  ir::Value named(std::string name, const ir::Value& value);

  /// None of these adds anything for an empty body or one that never runs.
  void when(const Expr& condition, const Body& body);
  void loop(const Expr& index, const Expr& extent, Parallel type, const Body& body);
  void repeat(std::string name, const Expr& extent, Parallel type,
              const std::function<void(Code&, const Expr&)>& body);

 private:
  Lowering& lowering_;
  ir::Block& block_;
  Origin origin_;
};

/// A barrier for all blocks of a kernel, which makes its launch cooperative.
ir::Barrier grid_barrier(Lowering& lowering, int kernel, std::vector<ir::BufferId> orders);

}  // namespace fusescope::lowering
