// What a script's expressions stand for.
#pragma once
#include <complex>
#include <map>
#include <memory>
#include <variant>

#include "formats/nvfuser/syntax.h"
#include "fusion/fusion.h"

namespace fusescope::nvfuser {

struct Value;
struct Scope;
struct Instance;
struct Call;

struct None {};

/// What could not be worked out. It only becomes an error where the definition needs it.
struct Unknown {
  std::shared_ptr<const ScriptError> why;
};

/// A dotted name that the script does not define: `torch.float32`, `DataType.Half`, `len`.
struct Path {
  std::string text;
};

/// A list or a tuple. Copies share their items, as in Python.
using List = std::shared_ptr<std::vector<Value>>;

struct Dict {
  List keys;
  List values;
};

/// A PyTorch tensor, without its data.
struct TorchTensor {
  DType dtype = DType::F32;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  std::optional<std::pair<double, double>> range;
};

struct Closure {
  const Statement* statement = nullptr;  ///< A function or a class; null for a lambda.
  const Node* lambda = nullptr;
  Scope* scope = nullptr;
  const Call* bound = nullptr;  ///< The arguments that `functools.partial` has given it.
};

/// An attribute that is yet to be called: `fd.ops.add` has the name `ops.add`.
struct Method {
  std::shared_ptr<const Value> self;
  std::string name;
};

/// One of nvFuser's scalars: a constant, an extent, or something computed from run-time scalars.
struct Scalar {
  DType dtype = DType::F64;
  Number value;              ///< For the script's inputs.
  std::optional<Expr> size;  ///< An integer as an expression of extents.
  TensorId tensor;           ///< A run-time scalar, or the tensor of rank 0 that computes it.

  [[nodiscard]] bool is_constant() const { return !size && !tensor; }
};

/// A tensor that a step has made.
struct Staged {
  int number = 0;
};

/// `t.axis(position)`
struct LoopAxis {
  std::shared_ptr<const Value> tensor;
  int64_t position = 0;
};

struct Value {
  std::variant<None, Unknown, Number, std::complex<double>, std::string, Path, List, Dict, TorchTensor,
               Closure, Method, Instance*, Scalar, TensorId, Staged, LoopAxis>
      held;

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&held);
  }
  template <class T>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<T>(held);
  }

  /// An Unknown throws its own cause instead.
  [[noreturn]] void expected(std::string_view what) const;
  /// These throw a ScriptError if it is something else.
  [[nodiscard]] Number number() const;
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] bool truth() const;
  [[nodiscard]] TensorId tensor() const;
  /// A bare number counts as a constant.
  [[nodiscard]] Scalar scalar() const;
  [[nodiscard]] const std::vector<Value>& items() const;
  [[nodiscard]] std::vector<int64_t> integers() const;
  /// Nothing for `None` and `DataType.Null`.
  [[nodiscard]] std::optional<DType> optional_dtype() const;
  [[nodiscard]] DType dtype() const;
  /// `shared`, for `nvfuser.MemoryType.shared` and the enumeration `MemoryType`.
  [[nodiscard]] std::string member_of(std::string_view enumeration) const;
};

Value list_of(std::vector<Value> items);
Value list_of(std::span<const int64_t> integers);
inline Value integer_value(int64_t integer) { return {Number(integer)}; }
inline Value flag_value(bool flag) { return {Number(flag)}; }

/// As a constant of this type holds it.
Number number_as(DType type, const Number& number);

/// A bool, an integer or a double, by the type's category, and not rounded to a float's width.
Number number_like(DType type, const Number& number);

/// Counted from the end if negative.
size_t position_among(int64_t given, size_t count, std::string_view what = "axis");

/// `DataType.Float`, or nothing where nvFuser's Python has no such type.
std::string nvfuser_type_name(DType type);
/// `torch.float32`
std::string torch_type_name(DType type);

struct Call {
  std::string name;
  std::vector<Value> positional;
  std::vector<std::pair<std::string, Value>> keywords;

  /// One value for each word of a signature such as `arg dims|axes keepdim?`; None for one left out.
  [[nodiscard]] std::vector<Value> bind(std::string_view signature) const;
  /// None if it is not given.
  [[nodiscard]] Value keyword(std::string_view key) const;
};

}  // namespace fusescope::nvfuser
