#include "sim/marks.h"

#include <algorithm>

#include "kernel/walk.h"

namespace fusescope::sim {

std::vector<const ir::Statement*> marked_statements(const ir::Program& program, const ir::Kernel& kernel) {
  std::vector<const ir::Statement*> marked;
  std::vector<const ir::Block*> bodies = {&kernel.body};
  for (size_t next = 0; next < bodies.size(); ++next) {
    ir::for_each_statement(*bodies[next], [&](const ir::Statement& statement) {
      const auto* const allocate = statement.as<ir::Allocate>();
      if (statement.as<ir::For>() != nullptr || statement.as<ir::If>() != nullptr ||
          (allocate != nullptr && program.buffers[allocate->buffer].stages > 1))
        marked.push_back(&statement);
      const auto* const call = statement.as<ir::Call>();
      if (call != nullptr && !std::ranges::contains(bodies, &program.functions[call->function].body))
        bodies.push_back(&program.functions[call->function].body);
    });
  }
  return marked;
}

void add_marks(Marks& marks, const Marks& more) {
  marks.resize(std::max(marks.size(), more.size()));
  std::ranges::transform(marks, more, marks.begin(), std::bit_or());
}

}  // namespace fusescope::sim
