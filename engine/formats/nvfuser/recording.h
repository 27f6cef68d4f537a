// The ops that a script has asked for so far. They become a fusion only at the end, when it is known which
// extents are the same size, which tensors have names, and which are needed at all.
#pragma once
#include <variant>

#include "formats/nvfuser/size_solver.h"
#include "fusion/fusion.h"

namespace fusescope::nvfuser {

/// A term of a declaration in which tensors and sizes have no names yet.
struct Arg {
  std::variant<Term, Expr, TensorId, std::vector<Arg>> held;

  Arg(Expr size) : held(std::move(size)) {}
  Arg(TensorId tensor) : held(tensor) {}
  Arg(Number number) : held(term_of(number)) {}
  Arg(DType type) : held(term_of(type)) {}
  Arg(int64_t integer) : held(term_of(integer)) {}
  template <class T>
  Arg(const std::vector<T>& items) : held(std::vector<Arg>(items.begin(), items.end())) {}
};
using NamedArgs = std::vector<std::pair<std::string_view, Arg>>;

struct RecordedTensor {
  DType dtype = DType::F32;
  std::vector<Expr> shape;
  std::string name;  ///< The first that the script gives it.
  int line = 0;
  bool is_visible = false;  ///< A call returned it, so it is not just a part of one.
  int op = -1;              ///< Its position among the recorded ops; -1 for an input.

  // Inputs only.
  std::vector<Expr> strides;
  std::optional<std::pair<double, double>> range;
  std::optional<Number> value;  ///< Of a run-time scalar.
  std::optional<Expr> as_size;  ///< An integer scalar that shapes depend on is a size instead.
};

struct RecordedOp {
  OpKind kind = OpKind::Set;
  std::string boundary;  ///< The name of an op that is not compiled; `kind` then means nothing.
  std::vector<Arg> in;
  NamedArgs attributes;
  std::vector<TensorId> out;
};

struct RecordedOutput {
  TensorId tensor;
  TensorId overwrites;
  std::vector<int64_t> stride_order;
  bool is_returned = true;  ///< Not if it is only there to overwrite.
};

class Recording {
 public:
  explicit Recording(Guesses guesses) : sizes(std::move(guesses)) {}

  SizeSolver sizes;
  Table<TensorId, RecordedTensor> tensors;
  std::vector<RecordedOp> ops;
  std::vector<RecordedOutput> outputs;
  int line = 0;  ///< Of the call that is being recorded.

  TensorId add_tensor(RecordedTensor tensor);
  /// Extents that must match have been unified. Throws a ScriptError with the op rule's message.
  std::vector<TensorId> add_results(OpKind kind, std::vector<Arg> in, NamedArgs attributes = {});
  TensorId add(OpKind kind, std::vector<Arg> in, NamedArgs attributes = {}) {
    return add_results(kind, std::move(in), std::move(attributes)).front();
  }
  /// The tensor itself if it has that type. A cast that was made before is used again.
  TensorId cast(TensorId tensor, DType type);

  [[nodiscard]] std::vector<Expr> shape(TensorId tensor) const;
  [[nodiscard]] size_t rank(TensorId tensor) const { return tensors[tensor].shape.size(); }
  [[nodiscard]] DType dtype(TensorId tensor) const { return tensors[tensor].dtype; }
  /// Null unless an op of this kind computes the tensor.
  [[nodiscard]] const RecordedOp* producer(TensorId tensor, OpKind kind) const;

  /// The value of a scalar that is computed from others, as an integer. What it depends on becomes constant.
  int64_t settle(TensorId scalar);

  /// Lines the shapes up at their last axes, unifies what is not 1, and returns the broadcast shape.
  std::vector<Expr> unify_broadcast(std::span<const std::vector<Expr>> shapes);

 private:
  std::map<std::pair<TensorId, DType>, TensorId> casts_;
};

struct RecordedFusion {
  Fusion fusion;
  Table<TensorId, std::string> names;  ///< Of the recorded tensors; empty for those that nothing needs.
};

/// Throws a Diagnostic with its line.
RecordedFusion fusion_of(Recording& recording, const std::string& name);

/// With `tensor_name` and `size_term` for what has no spelling yet.
Term spelled(const Arg& arg, const std::function<Term(TensorId)>& tensor_name,
             const std::function<Term(const Expr&)>& size_term);

}  // namespace fusescope::nvfuser
