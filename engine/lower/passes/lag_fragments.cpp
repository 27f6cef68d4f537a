#include "lower/passes/lag_fragments.h"

#include <algorithm>
#include <map>

#include "lower/rewriting.h"

namespace fusescope::lowering {
namespace {

/// What the outer loop gains before and after it.
struct Ends {
  ir::Block before;
  ir::Block after;
};

bool multiplies(const ir::Statement& statement) { return ir::contains<ir::Mma>({statement}); }

/// Gives each fragment a second set, which starts as zeros. Returns the size of one.
std::map<ir::BufferId, Expr> double_fragments(Code& code, const ir::Block& body) {
  std::map<ir::BufferId, Expr> sizes;
  ir::for_each_statement(body, [&](const ir::Statement& statement) {
    if (const auto* mma = statement.as<ir::Mma>()) {
      for (const ir::BufferId id : {mma->a.buffer, mma->b.buffer})
        sizes[id] = code.program().buffers[id].size;
    }
  });
  for (const auto& [id, size] : sizes) {
    code.program().buffers[id].size = size * 2;
    const ir::Value zero = ir::constant(int64_t{0}, code.program().buffers[id].type);
    code.add(ir::Allocate{id});
    code.repeat("element", size, Parallel::Unroll,
                [&](Code& one, const Expr& element) { one.store({id, size + element}, zero); });
  }
  return sizes;
}

void lag_step(ir::Program& program, ir::For& loop, const Origin& origin, Ends& ends) {
  Code before(program, ends.before, origin);
  const std::map<ir::BufferId, Expr> sizes = double_fragments(before, loop.body);
  replace_statements(loop.body, [&](ir::Statement& statement, ir::Block&) {
    const Expr set = (loop.index + (statement.as<ir::Mma>() != nullptr ? 1 : 0)) % 2;
    ir::rewrite_elements(statement, [&](ir::Element& element, bool) {
      if (const auto size = sizes.find(element.buffer); size != sizes.end())
        element.index = element.index + set * size->second;
    });
    const auto* allocate = statement.as<ir::Allocate>();
    return allocate != nullptr && sizes.contains(allocate->buffer);
  });
  loop.type = Parallel::Unroll;
  ir::Block last = loop.body;
  replace_statements(last, [](ir::Statement& statement, ir::Block&) { return !multiplies(statement); });
  ends.after = duplicate(program, std::move(last));
  substitute_in(ends.after, loop.index, 0);
}

}  // namespace

ir::Program lag_fragments(ir::Program program, std::span<const LaggedFragments> matmuls) {
  for (const LaggedFragments& matmul : matmuls) {
    Ends ends;
    replace_statements(program.kernels[matmul.kernel].body, [&](ir::Statement& statement, ir::Block& out) {
      auto* loop = statement.as<ir::For>();
      if (loop == nullptr || !ir::contains<ir::Mma>(loop->body)) return false;
      if (loop->index == matmul.inner_loop) lag_step(program, *loop, matmul.origin, ends);
      if (loop->index != matmul.outer_loop) return false;
      std::ranges::move(ends.before, std::back_inserter(out));
      out.push_back(std::move(statement));
      std::ranges::move(ends.after, std::back_inserter(out));
      ends = {};
      return true;
    });
  }
  return program;
}

}  // namespace fusescope::lowering
