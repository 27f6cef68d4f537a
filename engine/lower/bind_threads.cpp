#include <algorithm>

#include "base/text.h"
#include "lower/passes.h"
#include "lower/rewriting.h"

namespace fusescope::lowering {
namespace {

/// An array stays in registers only if every index into it is a constant once loops are unrolled.
bool indexes_registers(const ir::Program& program, const ir::Statement& statement, const Expr& index) {
  constexpr int64_t most_registers = 256;
  bool found = false;
  ir::for_each_access_within(statement, [&](const ir::Access& access) {
    const ir::Buffer& buffer = program.buffers[access.buffer];
    found = found || (buffer.memory == Memory::Local && buffer.size.constant() <= most_registers &&
                      mentions(access.index, index));
  });
  return found;
}

}  // namespace

void bind_threads(Lowering& lowering) {
  constexpr int64_t longest_unrolled = 1024;
  for (ir::Kernel& kernel : lowering.program.kernels) {
    replace_statements(kernel.body, [&](ir::Statement& statement, ir::Block& out) {
      auto* loop = statement.as<ir::For>();
      if (loop == nullptr) return false;
      if (is_launched(loop->type)) {
        std::ranges::move(loop->body, std::back_inserter(out));
        return true;
      }
      const int64_t trips = loop->extent.is_constant() ? loop->extent.constant() : Range::highest;
      const bool is_asked = loop->type == Parallel::Unroll;
      if (is_asked && loop->extent.is_constant() && trips > longest_unrolled) {
        lowering.note("not-unrolled",
                      cat("a loop of `", lowering.schedule.tensors[statement.origin.tensor].name, "` runs ",
                          trips, " times, and stays serial: at most ", longest_unrolled, " are unrolled"),
                      statement.origin);
      }
      const bool unrolls = trips <= longest_unrolled &&
                           (is_asked || indexes_registers(lowering.program, statement, loop->index));
      loop->type = unrolls ? Parallel::Unroll : Parallel::Serial;
      return false;
    });
  }
}

}  // namespace fusescope::lowering
