// A fusion's machine code with its launch plan: all that another process needs to run it.
#pragma once
#include <array>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "algebra/expr.h"

namespace fusescope::launch {

/// A position in `Bundle::terms`.
using TermId = uint32_t;

/// One node of an `Expr`. Its operands come before it, so one pass over a list evaluates them all.
struct Term {
  ExprKind kind = ExprKind::Constant;
  int64_t constant = 0;  ///< Of a symbol: its position in `Bundle::sizes`.
  std::vector<TermId> operands;
  std::vector<int64_t> coefficients;

  auto fields() { return std::tie(kind, constant, operands, coefficients); }
};

std::vector<int64_t> evaluate_terms(std::span<const Term> terms, std::span<const int64_t> sizes);

struct Bundle {
  enum class Role : uint8_t { Input, Output, Temporary, Zeroed, Status };
  struct Buffer {
    Role role = Role::Input;
    std::string type;  ///< As PyTorch names it.
    std::vector<TermId> shape;
    std::vector<TermId> strides;
    uint32_t alignment = 1;

    auto fields() { return std::tie(role, type, shape, strides, alignment); }
  };
  struct Argument {
    enum class Kind : uint8_t { Pointer, Size, TensorMap };
    Kind kind = Kind::Pointer;
    uint32_t buffer = 0;
    TermId size = 0;
    // Of a tensor map, whose first axis is contiguous.
    uint32_t element_bytes = 0;
    std::vector<TermId> extents;
    std::vector<TermId> strides;  ///< In bytes, from the second axis on.
    std::array<uint32_t, 2> box{};
    uint32_t swizzle_bytes = 0;

    auto fields() {
      return std::tie(kind, buffer, size, element_bytes, extents, strides, box, swizzle_bytes);
    }
  };
  struct Launch {
    uint32_t image = 0;
    std::string entry;
    std::array<TermId, 6> shape{};  ///< The grid, then the block.
    TermId dynamic_shared = 0;
    bool cooperative = false;
    std::vector<Argument> arguments;

    auto fields() { return std::tie(image, entry, shape, dynamic_shared, cooperative, arguments); }
  };

  std::vector<std::string> sizes;
  std::vector<Term> terms;
  std::vector<TermId> requirements;
  uint32_t inputs = 0;  ///< So many of the buffers come first. A launcher allocates the others.
  std::vector<Buffer> buffers;
  std::vector<uint32_t> outputs;    ///< The buffer of each, which is an input's if it overwrites that.
  std::vector<std::string> images;  ///< Cubins, or PTX.
  std::vector<Launch> launches;
  std::vector<std::string> reports;  ///< What a kernel may raise in the status.

  auto fields() {
    return std::tie(sizes, terms, requirements, inputs, buffers, outputs, images, launches, reports);
  }
};

std::string encode(Bundle bundle);
/// Nothing unless the bytes are what `encode` of this release wrote.
std::optional<Bundle> decode(std::string_view bytes);

}  // namespace fusescope::launch
