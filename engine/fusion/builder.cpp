#include "fusion/builder.h"

#include "base/overloaded.h"
#include "base/text.h"
#include "fusion/declare.h"
#include "fusion/op_table.h"

namespace fusescope {
namespace {

Fields joined(Fields fields, const Fields& more) {
  fields.insert(fields.end(), more.begin(), more.end());
  return fields;
}

Fields reducing(const std::vector<int>& axes, bool keepdim) {
  Fields fields;
  if (!axes.empty()) fields.emplace_back("axes", axes);
  if (keepdim) fields.emplace_back("keepdim", true);
  return fields;
}

}  // namespace

bool FusionBuilder::note(Result<void> result, std::string_view what) {
  if (!result && !mistake_) {
    mistake_ = std::move(result.error());
    mistake_->place.path = what;
  }
  return !mistake_;
}

Expr FusionBuilder::size(const std::string& name, int64_t value) {
  note(declare_size(fusion_, name, term_of(value)), "size " + name);
  return size_symbol(name);
}

Var FusionBuilder::add_input(const std::string& name, const Fields& fields) {
  const bool declared = note(declare_input(fusion_, joined({{"name", name}}, fields)), "input " + name);
  return {*this, declared ? fusion_.inputs.back() : TensorId()};
}

Var FusionBuilder::input(const std::string& name, DType type, const std::vector<Expr>& shape,
                         const Fields& options) {
  return add_input(name, joined({{"dtype", type}, {"shape", shape}}, options));
}

Var FusionBuilder::scalar(const std::string& name, DType type, Number value) {
  return add_input(name, {{"dtype", type}, {"value", value}});
}

void FusionBuilder::output(const std::string& name, Var tensor, const Fields& options) {
  tensor.named(name);
  note(declare_output(fusion_, joined({{"name", name}}, options)), "output " + name);
}

std::vector<Var> FusionBuilder::op(OpKind kind, const std::vector<Argument>& operands, Fields attributes) {
  std::vector<Var> results(spec_of(kind).results.size(), Var(*this, TensorId()));
  if (mistake_) return results;
  std::vector<std::string> names;
  for (size_t number = fusion_.tensors.size(); names.size() < results.size() && number < 2 * max_tensors;
       ++number) {
    if (check_new_name(fusion_, cat("t", number))) names.push_back(cat("t", number));
  }
  const Overloaded spell = {[&](Var tensor) {
                              ensure(&tensor.builder() == this, "an op's operands belong to one builder");
                              return term_of(fusion_.tensors[tensor.id()].name);
                            },
                            [](const auto& other) { return term_of(other); }};
  Term::List terms;
  for (const Argument& operand : operands) terms.push_back(std::visit(spell, operand.value));
  attributes = joined({{"out", names}, {"op", name_of(kind)}, {"in", terms}}, attributes);
  if (!note(declare_op(fusion_, attributes), name_of(kind))) return results;
  for (size_t i = 0; i < results.size(); ++i) results[i] = {*this, fusion_.ops.back().out[i]};
  return results;
}

Var FusionBuilder::full(const std::vector<Expr>& shape, Number value, DType type) {
  return op(OpKind::Full, {}, {{"shape", shape}, {"value", value}, {"dtype", type}}).front();
}

Var FusionBuilder::iota(const Expr& length, const Expr& start, const Expr& step, DType type) {
  return op(OpKind::Iota, {},
            {{"shape", std::vector{length}}, {"start", start}, {"step", step}, {"dtype", type}})
      .front();
}

Var FusionBuilder::uniform(const std::vector<Expr>& shape, int64_t seed, DType type) {
  return op(OpKind::Uniform, {}, {{"shape", shape}, {"seed", seed}, {"dtype", type}}).front();
}

Var FusionBuilder::normal(const std::vector<Expr>& shape, int64_t seed, DType type) {
  return op(OpKind::Normal, {}, {{"shape", shape}, {"seed", seed}, {"dtype", type}}).front();
}

Result<Fusion> FusionBuilder::build() && {
  if (mistake_) return std::unexpected(*mistake_);
  return declare_all(declarations_of(fusion_));
}

Var call_op(OpKind kind, const std::vector<Argument>& operands, const Fields& attributes) {
  for (const Argument& operand : operands) {
    if (const Var* tensor = std::get_if<Var>(&operand.value))
      return tensor->builder().op(kind, operands, attributes).front();
  }
  throw InternalError("call_op needs a tensor operand to find its builder");
}

std::vector<Expr> Var::shape() const {
  return id_ ? builder_->fusion_.tensors[id_].shape : std::vector<Expr>();
}

Var Var::named(const std::string& name) const {
  Fusion& fusion = builder_->fusion_;
  if (id_ && fusion.tensors[id_].name != name && builder_->note(check_new_name(fusion, name), name)) {
    fusion.tensors[id_].name = name;
  }
  return *this;
}

Var Var::to(DType type) const { return call_op(OpKind::Cast, {*this}, {{"dtype", type}}); }
Var Var::bitcast(DType type) const { return call_op(OpKind::Bitcast, {*this}, {{"dtype", type}}); }

Var Var::sum(const std::vector<int>& axes, bool keepdim) const {
  return call_op(OpKind::Sum, {*this}, reducing(axes, keepdim));
}
Var Var::prod(const std::vector<int>& axes, bool keepdim) const {
  return call_op(OpKind::Prod, {*this}, reducing(axes, keepdim));
}
Var Var::max(const std::vector<int>& axes, bool keepdim) const {
  return call_op(OpKind::Max, {*this}, reducing(axes, keepdim));
}
Var Var::min(const std::vector<int>& axes, bool keepdim) const {
  return call_op(OpKind::Min, {*this}, reducing(axes, keepdim));
}
Var Var::mean(const std::vector<int>& axes, bool keepdim) const {
  return call_op(OpKind::Mean, {*this}, reducing(axes, keepdim));
}

std::array<Var, 2> Var::var_mean(const std::vector<int>& axes, bool keepdim, double correction) const {
  const std::vector<Var> results =
      builder_->op(OpKind::VarMean, {*this}, joined(reducing(axes, keepdim), {{"correction", correction}}));
  return {results[0], results[1]};
}

std::array<Var, 3> Var::welford(const std::vector<int>& axes, bool keepdim) const {
  const std::vector<Var> results = builder_->op(OpKind::Welford, {*this}, reducing(axes, keepdim));
  return {results[0], results[1], results[2]};
}

Var Var::broadcast(const std::vector<int>& axes) const {
  return call_op(OpKind::Broadcast, {*this}, {{"axes", axes}});
}
Var Var::squeeze(const std::vector<int>& axes) const {
  return call_op(OpKind::Squeeze, {*this}, {{"axes", axes}});
}
Var Var::permute(const std::vector<int>& axes) const {
  return call_op(OpKind::Permute, {*this}, {{"axes", axes}});
}
Var Var::expand(const std::vector<Expr>& extents) const {
  return call_op(OpKind::Expand, {*this}, {{"shape", extents}});
}
Var Var::reshape(const std::vector<Expr>& extents) const {
  return call_op(OpKind::Reshape, {*this}, {{"shape", extents}});
}
Var Var::flatten(int first, int last) const {
  return call_op(OpKind::Flatten, {*this}, {{"first", first}, {"last", last}});
}

Var Var::slice(const std::vector<Expr>& start, const std::vector<Expr>& stop,
               const std::vector<Expr>& step) const {
  Fields fields = {{"start", start}, {"stop", stop}};
  if (!step.empty()) fields.emplace_back("step", step);
  return call_op(OpKind::Slice, {*this}, fields);
}

Var Var::pad(const std::vector<std::pair<Expr, Expr>>& widths, Number value) const {
  return call_op(OpKind::Pad, {*this}, {{"widths", widths}, {"value", value}});
}

Var Var::shift(const std::vector<int64_t>& offsets, const Fields& options) const {
  return call_op(OpKind::Shift, {*this}, joined({{"offsets", offsets}}, options));
}

Var Var::gather_window(const std::vector<int64_t>& window, const Fields& options) const {
  return call_op(OpKind::GatherWindow, {*this}, joined({{"window", window}}, options));
}

Var Var::index_select(int axis, Var index) const {
  return call_op(OpKind::IndexSelect, {*this, index}, {{"axis", axis}});
}
Var Var::take_along_axis(Var index, int axis) const {
  return call_op(OpKind::TakeAlongAxis, {*this, index}, {{"axis", axis}});
}

Var ops::cat(const std::vector<Var>& tensors, int axis) {
  return call_op(OpKind::Cat, std::vector<Argument>(tensors.begin(), tensors.end()), {{"axis", axis}});
}

Var ops::mma(Var a, Var b, const std::vector<int>& axes) {
  return call_op(OpKind::Mma, {a, b}, {{"axes", axes}});
}

}  // namespace fusescope
