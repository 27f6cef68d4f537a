// The statements of one kernel or device function.
#pragma once
#include <string>

#include "codegen/usage.h"
#include "kernel/listing_writer.h"

namespace fusescope::cuda {

/// What the bodies of one program share.
struct Unit {
  const ir::Program& program;
  Table<ir::FunctionId, Usage> function_usage;
  Table<ir::FunctionId, std::string> function_names;
  Names names;
  ListingWriter out;
  std::vector<std::string> map_names;  ///< Of the kernel that is being printed.

  Code spell(const Expr& expr);
  /// Whether a function takes this parameter by reference rather than as a pointer.
  [[nodiscard]] bool is_reference(const Usage& function, ir::BufferId parameter) const;
};

/// Parameters, hardware indices and shared buffers must have their names already. A function takes, after
/// its parameters, the shared buffers that it allocates and then the sizes that it reads.
void print_statements(Unit& unit, const ir::Block& body, const Usage& usage);

}  // namespace fusescope::cuda
