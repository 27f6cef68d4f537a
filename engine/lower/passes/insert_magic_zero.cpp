// Adds a 0 that the CUDA compiler cannot see through to the index of an unrolled loop, in global addresses
// and predicates, so that it works them out anew instead of keeping one for every iteration in registers.
#include <algorithm>

#include "lower/passes.h"
#include "lower/rewriting.h"

namespace fusescope::lowering {
namespace {

class ZeroInserter {
 public:
  ZeroInserter(Lowering& lowering)
      : lowering_(lowering), zero_(Symbol{.id = lowering.new_symbol_id(), .name = "magic_zero"}) {}

  void insert(ir::Block& body) {
    ir::Block changed = body;
    walk(changed);
    if (!used_) return;
    changed.insert(changed.begin(), {ir::MagicZero{zero_}, {.pass = lowering_.pass}});
    body = std::move(changed);
  }

 private:
  Expr protect(const Expr& expr) {
    const auto loop = std::ranges::find_if(unrolled_.rbegin(), unrolled_.rend(),
                                           [&](const Expr& index) { return mentions(expr, index); });
    if (loop == unrolled_.rend()) return expr;
    used_ = true;
    return substitute(expr, *loop, *loop + zero_);
  }

  void walk(ir::Block& block) {
    for (size_t k = 0; k < block.size(); ++k) {
      ir::rewrite_elements(block[k], [&](ir::Element& element, bool) {
        if (lowering_.program.buffers[element.buffer].memory == Memory::Global)
          element.index = protect(element.index);
      });
      if (auto* branch = block[k].as<ir::If>()) {
        std::vector<Expr> tests = conjuncts(branch->condition);
        for (Expr& test : tests) test = protect(test);
        branch->condition = all_of(tests);
      }
      const auto* loop = block[k].as<ir::For>();
      const bool is_unrolled = loop != nullptr && loop->extent.is_constant();
      if (is_unrolled) unrolled_.push_back(loop->index);
      for (ir::Block* inner : ir::blocks_of(block[k])) walk(*inner);
      if (is_unrolled) unrolled_.pop_back();
      if (is_unrolled && unrolled_.empty()) {
        block.insert(block.begin() + static_cast<ptrdiff_t>(++k),
                     {ir::MagicZero{zero_, true}, {.pass = lowering_.pass}});
      }
    }
  }

  Lowering& lowering_;
  Expr zero_;
  std::vector<Expr> unrolled_;
  bool used_ = false;
};

}  // namespace

void insert_magic_zero(Lowering& lowering) {
  if (!lowering.schedule.magic_zero) return;
  for (ir::Kernel& kernel : lowering.program.kernels) ZeroInserter(lowering).insert(kernel.body);
}

}  // namespace fusescope::lowering
