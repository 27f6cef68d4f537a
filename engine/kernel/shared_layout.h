// Where a kernel's shared buffers lie within a block's shared memory.
#pragma once
#include <vector>

#include "kernel/program.h"

namespace fusescope {

struct SharedSlot {
  ir::BufferId buffer;
  Expr offset;  ///< Bytes, a multiple of the buffer's alignment. One that reuses another has that one's.
};

struct SharedLayout {
  std::vector<SharedSlot> slots;  ///< By offset; a buffer comes before those that reuse it.
  Expr bytes;

  [[nodiscard]] const SharedSlot* find(ir::BufferId buffer) const;
};

/// Places every shared buffer that the kernel, or a function that it calls, allocates.
SharedLayout shared_layout(const ir::Program& program, const ir::Kernel& kernel);

}  // namespace fusescope
