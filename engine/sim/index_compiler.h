// Compiles index expressions. Each is computed once, outside the loops and branches that it does not need,
// and once a warp if its lanes agree. Nothing that a symbol claims of its range is taken on trust.
#pragma once
#include <map>
#include <optional>
#include <tuple>

#include "sim/emitter.h"

namespace fusescope::sim {

struct Index {
  Source source;
  int level = 0;  ///< The depth of loops and branches at which it is computed.
  /// Bounds of its value, only to see whether it may overflow.
  double low = 0;
  double high = 0;
  std::optional<int64_t> constant;
};

enum class IndexOp : uint8_t;

class IndexCompiler {
 public:
  IndexCompiler(Emitter& out, const SizeValues& sizes, bool narrow)
      : out_(out), sizes_(sizes), narrow_(narrow) {}

  /// With 32-bit indices, this also checks each part that may not fit.
  Index compile(const Expr& expr);
  Index constant(int64_t value);
  Index add(const Index& a, const Index& b);
  /// A register at the present level, which the caller's instruction fills.
  Index variable(bool uniform, double low, double high);
  /// Checks that it fits the index type, where `guard` holds. `expr` is for the report.
  void check_fits(const Index& index, const Expr& expr, const Index& guard);

  void bind(SymbolKind kind, uint64_t id, const Index& index) { symbols_[{kind, id}] = index; }
  void bind(const Expr& symbol, const Index& index) { bind(symbol.symbol().kind, symbol.symbol().id, index); }
  using Bindings = std::map<std::pair<SymbolKind, uint64_t>, Index>;
  [[nodiscard]] const Bindings& bindings() const { return symbols_; }
  void restore(const Bindings& bindings) { symbols_ = bindings; }

 private:
  using Terms = std::vector<std::pair<Index, int64_t>>;

  Index build(const Expr& expr);
  Index build_symbol(const Symbol& symbol);
  Index build_sum(Terms terms, int64_t start);
  /// The two sides of a comparison with 0, which is printed with no negative terms.
  std::pair<Index, Index> build_sides(const Expr& difference);
  Index apply(IndexOp op, const Index& a, const Index& b, const Index& c);
  Index apply(IndexOp op, const Index& a, const Index& b) { return apply(op, a, b, b); }
  Index note(const Index& index);
  void check_parts(const Expr& expr, const Index& guard);

  Emitter& out_;
  const SizeValues& sizes_;
  bool narrow_;
  bool may_overflow_ = false;  ///< Of the expression being compiled.
  Bindings symbols_;
  std::map<int64_t, Index> constants_;
  std::map<std::tuple<IndexOp, Register, Register, Register>, Index> computed_;
};

}  // namespace fusescope::sim
