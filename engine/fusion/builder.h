// Builds a fusion from C++:
//
//   FusionBuilder f("center_rows");
//   const Expr n = f.size("N", 512);
//   const Var x = f.input("x", DType::F32, {8, n});
//   f.output("y", (x - x.mean({1}, true)) * 0.5);
//   Result<Fusion> fusion = std::move(f).build();
//
// The first mistake is kept, later calls do nothing, and `build` reports it.
#pragma once
#include <array>
#include <concepts>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "fusion/fusion.h"

namespace fusescope {

class FusionBuilder;
struct Argument;

/// A tensor of a builder, which must outlive it.
class Var {
 public:
  Var(FusionBuilder& builder, TensorId id) : builder_(&builder), id_(id) {}

  [[nodiscard]] FusionBuilder& builder() const { return *builder_; }
  /// None after a mistake.
  [[nodiscard]] TensorId id() const { return id_; }
  [[nodiscard]] std::vector<Expr> shape() const;
  /// Replaces the generated name. Steps and CUDA use it.
  Var named(const std::string& name) const;

  [[nodiscard]] Var to(DType type) const;
  [[nodiscard]] Var bitcast(DType type) const;

  // No axes means all of them. `FusionBuilder::op` takes the rarer attributes, such as `init`.
  [[nodiscard]] Var sum(const std::vector<int>& axes = {}, bool keepdim = false) const;
  [[nodiscard]] Var prod(const std::vector<int>& axes = {}, bool keepdim = false) const;
  [[nodiscard]] Var max(const std::vector<int>& axes = {}, bool keepdim = false) const;
  [[nodiscard]] Var min(const std::vector<int>& axes = {}, bool keepdim = false) const;
  [[nodiscard]] Var mean(const std::vector<int>& axes = {}, bool keepdim = false) const;
  [[nodiscard]] std::array<Var, 2> var_mean(const std::vector<int>& axes = {}, bool keepdim = false,
                                            double correction = 1) const;
  [[nodiscard]] std::array<Var, 3> welford(const std::vector<int>& axes = {}, bool keepdim = false) const;

  [[nodiscard]] Var broadcast(const std::vector<int>& axes) const;
  [[nodiscard]] Var squeeze(const std::vector<int>& axes) const;
  [[nodiscard]] Var permute(const std::vector<int>& axes) const;
  [[nodiscard]] Var expand(const std::vector<Expr>& extents) const;
  [[nodiscard]] Var reshape(const std::vector<Expr>& extents) const;
  [[nodiscard]] Var flatten(int first = 0, int last = -1) const;
  [[nodiscard]] Var slice(const std::vector<Expr>& start, const std::vector<Expr>& stop,
                          const std::vector<Expr>& step = {}) const;
  [[nodiscard]] Var pad(const std::vector<std::pair<Expr, Expr>>& widths, Number value = int64_t{0}) const;
  [[nodiscard]] Var shift(const std::vector<int64_t>& offsets, const Fields& options = {}) const;
  [[nodiscard]] Var gather_window(const std::vector<int64_t>& window, const Fields& options = {}) const;
  [[nodiscard]] Var index_select(int axis, Var index) const;
  [[nodiscard]] Var take_along_axis(Var index, int axis) const;

 private:
  FusionBuilder* builder_;
  TensorId id_;
};

/// An operand: a tensor, a C++ number or a size.
struct Argument {
  std::variant<Var, Number, Expr> value;

  Argument(Var tensor) : value(tensor) {}
  Argument(Expr size) : value(std::move(size)) {}
  Argument(bool flag) : value(Number(flag)) {}
  Argument(std::integral auto integer) : value(Number(static_cast<int64_t>(integer))) {}
  Argument(std::floating_point auto real) : value(Number(static_cast<double>(real))) {}
};

class FusionBuilder {
 public:
  explicit FusionBuilder(std::string name = {}) : fusion_{.name = std::move(name)} {}
  FusionBuilder(const FusionBuilder&) = delete;
  FusionBuilder& operator=(const FusionBuilder&) = delete;

  Expr size(const std::string& name, int64_t value);
  /// `options` may be `strides` and `range`, as in `{{"range", std::pair(0, 9)}}`.
  Var input(const std::string& name, DType type, const std::vector<Expr>& shape, const Fields& options = {});
  Var scalar(const std::string& name, DType type, Number value);
  /// `options` may be `overwrites` or `stride_order`.
  void output(const std::string& name, Var tensor, const Fields& options = {});

  /// Any op of the table, with the attributes of the file format.
  std::vector<Var> op(OpKind kind, const std::vector<Argument>& operands, Fields attributes = {});

  Var full(const std::vector<Expr>& shape, Number value, DType type);
  Var iota(const Expr& length, const Expr& start = 0, const Expr& step = 1, DType type = DType::I64);
  Var uniform(const std::vector<Expr>& shape, int64_t seed, DType type = DType::F32);
  Var normal(const std::vector<Expr>& shape, int64_t seed, DType type = DType::F32);

  [[nodiscard]] Result<Fusion> build() &&;

 private:
  friend class Var;
  bool note(Result<void> result, std::string_view what);
  Var add_input(const std::string& name, const Fields& fields);

  Fusion fusion_;
  std::optional<Diagnostic> mistake_;
};

/// An op with one result, in the builder of its first tensor operand.
Var call_op(OpKind kind, const std::vector<Argument>& operands, const Fields& attributes = {});

template <class... Operands>
concept HasTensor = (std::same_as<Operands, Var> || ...) && (std::convertible_to<Operands, Argument> && ...);

// clang-format off
template <class A, class B> requires HasTensor<A, B> Var operator+(A a, B b) { return call_op(OpKind::Add, {a, b}); }
template <class A, class B> requires HasTensor<A, B> Var operator-(A a, B b) { return call_op(OpKind::Sub, {a, b}); }
template <class A, class B> requires HasTensor<A, B> Var operator*(A a, B b) { return call_op(OpKind::Mul, {a, b}); }
template <class A, class B> requires HasTensor<A, B> Var operator/(A a, B b) { return call_op(OpKind::Div, {a, b}); }
template <class A, class B> requires HasTensor<A, B> Var operator<(A a, B b) { return call_op(OpKind::Lt, {a, b}); }
template <class A, class B> requires HasTensor<A, B> Var operator<=(A a, B b) { return call_op(OpKind::Le, {a, b}); }
template <class A, class B> requires HasTensor<A, B> Var operator>(A a, B b) { return call_op(OpKind::Gt, {a, b}); }
template <class A, class B> requires HasTensor<A, B> Var operator>=(A a, B b) { return call_op(OpKind::Ge, {a, b}); }
// clang-format on
inline Var operator-(Var x) { return call_op(OpKind::Neg, {x}); }

/// The ops that take only operands, under their names in files: `ops::exp(x)`, `ops::where(x > 0, x, 0)`.
namespace ops {

template <OpKind kind>
struct Function {
  template <class... Operands>
    requires HasTensor<Operands...>
  Var operator()(Operands... operands) const {
    return call_op(kind, {Argument(operands)...});
  }
};

inline constexpr Function<OpKind::Set> set;
inline constexpr Function<OpKind::Neg> neg;
inline constexpr Function<OpKind::Abs> abs;
inline constexpr Function<OpKind::Sign> sign;
inline constexpr Function<OpKind::Signbit> signbit;
inline constexpr Function<OpKind::Relu> relu;
inline constexpr Function<OpKind::Sigmoid> sigmoid;
inline constexpr Function<OpKind::Exp> exp;
inline constexpr Function<OpKind::Exp2> exp2;
inline constexpr Function<OpKind::Expm1> expm1;
inline constexpr Function<OpKind::Log> log;
inline constexpr Function<OpKind::Log2> log2;
inline constexpr Function<OpKind::Log10> log10;
inline constexpr Function<OpKind::Log1p> log1p;
inline constexpr Function<OpKind::Sqrt> sqrt;
inline constexpr Function<OpKind::Rsqrt> rsqrt;
inline constexpr Function<OpKind::Reciprocal> reciprocal;
inline constexpr Function<OpKind::Sin> sin;
inline constexpr Function<OpKind::Cos> cos;
inline constexpr Function<OpKind::Tan> tan;
inline constexpr Function<OpKind::Asin> asin;
inline constexpr Function<OpKind::Acos> acos;
inline constexpr Function<OpKind::Atan> atan;
inline constexpr Function<OpKind::Sinh> sinh;
inline constexpr Function<OpKind::Cosh> cosh;
inline constexpr Function<OpKind::Tanh> tanh;
inline constexpr Function<OpKind::Erf> erf;
inline constexpr Function<OpKind::Erfc> erfc;
inline constexpr Function<OpKind::Floor> floor;
inline constexpr Function<OpKind::Ceil> ceil;
inline constexpr Function<OpKind::Round> round;
inline constexpr Function<OpKind::Trunc> trunc;
inline constexpr Function<OpKind::Isnan> isnan;
inline constexpr Function<OpKind::Isinf> isinf;
inline constexpr Function<OpKind::Isfinite> isfinite;
inline constexpr Function<OpKind::LogicalNot> logical_not;
inline constexpr Function<OpKind::BitwiseNot> bitwise_not;
inline constexpr Function<OpKind::Real> real;
inline constexpr Function<OpKind::Imag> imag;
inline constexpr Function<OpKind::Add> add;
inline constexpr Function<OpKind::Sub> sub;
inline constexpr Function<OpKind::Mul> mul;
inline constexpr Function<OpKind::Div> div;
inline constexpr Function<OpKind::TruncDiv> trunc_div;
inline constexpr Function<OpKind::Pow> pow;
inline constexpr Function<OpKind::Atan2> atan2;
inline constexpr Function<OpKind::Fmod> fmod;
inline constexpr Function<OpKind::Remainder> remainder;
inline constexpr Function<OpKind::Maximum> maximum;
inline constexpr Function<OpKind::Minimum> minimum;
inline constexpr Function<OpKind::Eq> eq;
inline constexpr Function<OpKind::Ne> ne;
inline constexpr Function<OpKind::Lt> lt;
inline constexpr Function<OpKind::Le> le;
inline constexpr Function<OpKind::Gt> gt;
inline constexpr Function<OpKind::Ge> ge;
inline constexpr Function<OpKind::LogicalAnd> logical_and;
inline constexpr Function<OpKind::LogicalOr> logical_or;
inline constexpr Function<OpKind::BitwiseAnd> bitwise_and;
inline constexpr Function<OpKind::BitwiseOr> bitwise_or;
inline constexpr Function<OpKind::BitwiseXor> bitwise_xor;
inline constexpr Function<OpKind::ShiftLeft> shift_left;
inline constexpr Function<OpKind::ShiftRight> shift_right;
inline constexpr Function<OpKind::Where> where;
inline constexpr Function<OpKind::Clamp> clamp;
inline constexpr Function<OpKind::Lerp> lerp;
inline constexpr Function<OpKind::Threshold> threshold;
inline constexpr Function<OpKind::Matmul> matmul;
inline constexpr Function<OpKind::Linear> linear;
inline constexpr Function<OpKind::ViewAsReal> view_as_real;

Var cat(const std::vector<Var>& tensors, int axis);
Var mma(Var a, Var b, const std::vector<int>& axes);

}  // namespace ops
}  // namespace fusescope
