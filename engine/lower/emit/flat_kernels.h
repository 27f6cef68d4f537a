// The kernels that lowering adds around a scheduled one, in which each thread takes a few neighbouring
// elements.
#pragma once
#include <span>

#include "lower/code.h"

namespace fusescope::lowering {

/// Work for every element of a shape. Neighbouring threads differ in the last axis.
struct Sweep {
  std::vector<Expr> shape;
  std::function<void(Code&, const std::vector<Expr>& at)> body;
  int64_t lanes = 1;
};

class FlatKernels {
 public:
  /// They are launched in the order in which they are added, just before or after the kernel `served`.
  FlatKernels(ir::Program& program, const Origin& origin, int served, bool come_before)
      : program_(program), origin_(origin), served_(served), come_before_(come_before) {}

  /// The sweeps must not depend on each other.
  void add(std::string reason, const std::vector<Sweep>& sweeps);
  /// One block, in which a barrier for `ordered` follows each sweep but the last.
  void add_one_block(std::string reason, int64_t threads, const std::vector<Sweep>& sweeps,
                     ir::BufferId ordered);

  /// Stores `value` in all of a buffer.
  [[nodiscard]] Sweep fill(ir::BufferId buffer, const Number& value) const;

 private:
  void visit(Code& code, const Sweep& sweep, const Expr& flat) const;

  ir::Program& program_;
  Origin origin_;
  int served_;
  bool come_before_;
};

/// The elements in the widest access.
constexpr int64_t widest_lanes(DType type) { return 16 / size_of(type); }

}  // namespace fusescope::lowering
