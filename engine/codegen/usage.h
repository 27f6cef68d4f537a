// How a body uses its names: what the printer needs to declare each of them well, or not at all.
#pragma once
#include <array>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "kernel/program.h"

namespace fusescope::cuda {

struct BufferUse {
  bool read = false;
  int writes = 0;        ///< Statements that may write it.
  bool indexed = false;  ///< More than its first element is reached.
};

/// One Allocate of a local buffer.
struct LocalUse : BufferUse {
  /// Its first mention, if that is a Store in the Allocate's own block, which can then declare it.
  const ir::Statement* first_store = nullptr;
  bool reused = false;
  int alignment = 0;  ///< The most that it, or a buffer that reuses it, needs.

  [[nodiscard]] bool is_mentioned() const { return read || writes > 0 || reused; }
};

struct Usage {
  std::map<ir::BufferId, BufferUse> buffers;
  std::unordered_map<const ir::Statement*, LocalUse> locals;
  std::unordered_set<const ir::Statement*> used_definitions;  ///< Statements whose Index symbol is read.
  std::array<bool, 6> hardware{};
  std::vector<Expr> sizes;  ///< With those of the functions that it calls.
  std::vector<ir::FunctionId> calls;

  [[nodiscard]] BufferUse of(ir::BufferId buffer) const;
};

/// `functions` has the usage of every function that `body` calls.
Usage find_usage(const ir::Program& program, const ir::Block& body,
                 const Table<ir::FunctionId, Usage>& functions);

}  // namespace fusescope::cuda
