// The op table. Parsing, error messages, completion, the op palette and the manual all read it.
#pragma once
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusion/fusion.h"

namespace fusescope {

class OpCall;

struct AttributeSpec {
  /// An extent is an integer or an expression of sizes. One value stands for a list of one.
  enum class Kind : uint8_t { Flag, Integer, Integers, Number, Type, Extent, Extents, ExtentPairs };
  std::string_view name;
  Kind kind = Kind::Integer;
  std::string_view example;  ///< A value in the console's spelling: the default, if there is one.
  bool required = false;
};

/// The categories of element type that an op takes, as bits.
enum Accepts : uint8_t {
  Bools = 1,
  Integers = 2,
  Floats = 4,
  Complexes = 8,
  Fp8 = 16,
};

struct OpSpec {
  OpKind kind = OpKind::Set;
  std::string_view name;
  std::string_view family;                 ///< A heading for menus: `unary`, `reduction`, …
  std::vector<std::string_view> operands;  ///< Their names in the usage line.
  size_t required_operands = 0;
  bool variadic = false;  ///< The last operand may repeat.
  std::vector<std::string_view> results = {"y"};
  std::vector<AttributeSpec> attributes;
  unsigned accepts = 0;  ///< `Accepts` bits.
  std::string_view summary;
  std::string_view details;              ///< What the manual adds to the summary, if anything.
  void (*rule)(OpCall& call) = nullptr;  ///< Works out the results' shapes and types.

  /// A console line to fill in: `y = slice(x, start=[0], stop=[1])`. Optional parts only if `full`.
  [[nodiscard]] std::string usage(bool full = false) const;
};

/// In the order of OpKind.
std::span<const OpSpec> op_table();
const OpSpec& spec_of(OpKind kind);
const OpSpec* find_op(std::string_view name);

}  // namespace fusescope
