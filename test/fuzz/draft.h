// A random fusion as it grows: its shapes, inputs and operands.
#pragma once
#include <string>
#include <vector>

#include "fusion/op_table.h"
#include "fuzz/dice.h"

namespace fusescope::fuzz {

using Shape = std::vector<Expr>;

/// Thrown when the op rules refuse a choice, or a tensor would be too large. The caller tries another.
struct Misfit : std::exception {};

class Draft {
 public:
  explicit Draft(Dice& rolls) : dice(rolls) {}

  Dice& dice;
  Fusion fusion;
  /// Tensors too large to store, which only a schedule that folds them can run.
  std::vector<std::string> huge;

  /// A copy, since adding tensors moves them.
  [[nodiscard]] Tensor operator[](TensorId id) const { return fusion.tensors[id]; }
  [[nodiscard]] int64_t value_of(const Expr& expr) const { return evaluate(expr, fusion.size_values()); }
  [[nodiscard]] Term name(TensorId id) const { return term_of(fusion.tensors[id].name); }
  [[nodiscard]] bool is_read(TensorId id) const;

  /// An awkward one of at most `most`: a literal, a named size or an expression.
  Expr extent(int64_t most);
  Shape shape(size_t rank, int64_t most_elements);
  /// One that broadcasts to `full`.
  Shape narrowed(Shape full);
  /// One of the `Accepts` categories.
  DType type(unsigned accepts);

  /// Unless `options` say otherwise, its layout is random.
  TensorId input(DType dtype, const Shape& extents, Fields options = {});
  TensorId scalar(DType dtype);
  Term literal(DType like);
  /// Returns the first result.
  TensorId op(OpKind kind, const std::vector<Term>& operands, Fields attributes = {});
  TensorId op(OpKind kind, TensorId operand, Fields attributes = {}) {
    return op(kind, std::vector{name(operand)}, std::move(attributes));
  }
  /// Declares an op whatever its size, and lists it as huge.
  TensorId huge_op(OpKind kind, const std::vector<Term>& operands);

  /// A tensor to go on from, mostly a recent one that nothing reads yet.
  TensorId subject();
  /// `tensor`, cast if its type is not among `accepts`.
  TensorId as(TensorId tensor, unsigned accepts);
  /// A further operand of an elementwise op: a tensor that broadcasts with `first`, or a number.
  Term partner(TensorId first, unsigned accepts);

  /// Makes outputs of all that nothing reads, and of a few more.
  void add_outputs();

 private:
  TensorId declare(OpKind kind, const std::vector<Term>& operands, Fields attributes);
  [[nodiscard]] std::vector<TensorId> usable() const;
  Shape strides_for(const Shape& extents);
};

/// Adds one op of this kind, with whatever it needs, that reads `x` if it reads anything.
TensorId add_op(Draft& draft, OpKind kind, TensorId x);
/// Adds a few ops in one of the patterns that have broken other compilers.
void add_motif(Draft& draft, TensorId x);
Draft random_fusion(Dice& dice);

}  // namespace fusescope::fuzz
