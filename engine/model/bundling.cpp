#include "model/bundling.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/failure.h"
#include "base/overloaded.h"

namespace fusescope {
namespace {

using launch::Bundle;
using launch::TermId;

class Bundler {
 public:
  Bundler(const Compilation& compilation, std::vector<std::string> sizes)
      : fusion_(*compilation.schedule()->fusion),
        plan_(compilation.generated_cuda().plan),
        target_(compilation.target()),
        bundle_{.sizes = std::move(sizes), .inputs = static_cast<uint32_t>(fusion_.inputs.size())} {}

  Bundle make(const Compiled& compiled) && {
    ensure(plan_.scalars.empty(), "a bundle has no run-time scalars");
    for (const SizeCondition& condition : fusion_.conditions) require(condition.holds);
    for (const ir::Requirement& requirement : plan_.requirements) require(requirement.condition);
    add_buffers();
    for (size_t k = 0; k < plan_.launches.size(); ++k) add_launch(plan_.launches[k], compiled, k);
    for (const Diagnostic& report : plan_.reports) bundle_.reports.push_back(report.message);
    return std::move(bundle_);
  }

 private:
  TermId term(const Expr& expr) {
    if (const auto known = terms_.find(expr); known != terms_.end()) return known->second;
    launch::Term made{.kind = expr.kind()};
    if (made.kind == ExprKind::Symbol) {
      made.constant = std::ranges::find(bundle_.sizes, expr.symbol().name) - bundle_.sizes.begin();
      ensure(made.constant < std::ssize(bundle_.sizes), "a call gives every size");
    } else if (made.kind == ExprKind::Constant) {
      made.constant = expr.constant();
    } else {
      made.operands = terms(expr.operands());
      if (made.kind == ExprKind::Sum) {
        made.constant = expr.constant();
        made.coefficients.assign(expr.coefficients().begin(), expr.coefficients().end());
      }
    }
    bundle_.terms.push_back(std::move(made));
    return terms_[expr] = static_cast<TermId>(bundle_.terms.size() - 1);
  }

  std::vector<TermId> terms(std::span<const Expr> exprs) {
    std::vector<TermId> ids(exprs.size());
    std::ranges::transform(exprs, ids.begin(), [&](const Expr& expr) { return term(expr); });
    return ids;
  }

  void require(const Expr& condition) { bundle_.requirements.push_back(term(condition)); }

  void add_tensor(Bundle::Role role, TensorId id) {
    const Tensor& tensor = fusion_.tensors[id];
    bundle_.buffers.push_back({role, std::string(dtype_table[tensor.dtype].torch), terms(tensor.shape),
                               terms(strides_of(fusion_, id)),
                               static_cast<uint32_t>(plan_.buffers.at(bundle_.buffers.size()).alignment)});
  }

  /// In the order of the plan's.
  void add_buffers() {
    for (const TensorId input : fusion_.inputs) add_tensor(Bundle::Role::Input, input);
    for (const Output& output : fusion_.outputs) {
      const size_t overwritten =
          std::ranges::find(fusion_.inputs, output.overwrites) - fusion_.inputs.begin();
      bundle_.outputs.push_back(output.overwrites ? overwritten : bundle_.buffers.size());
      if (!output.overwrites) add_tensor(Bundle::Role::Output, output.tensor);
    }
    ensure(bundle_.buffers.size() == plan_.given_buffers, "the kernels take the inputs and the outputs");
    for (const LaunchPlan::Buffer& buffer : plan_.allocated()) {
      const Bundle::Role role = buffer.role == ir::Role::Status ? Bundle::Role::Status
                                : buffer.starts_zeroed()        ? Bundle::Role::Zeroed
                                                                : Bundle::Role::Temporary;
      bundle_.buffers.push_back({role, "uint8", {term(buffer.bytes())}, {term(1)}});
    }
  }

  Bundle::Argument argument(const LaunchPlan::TensorMap& map) {
    Bundle::Argument made{
        .kind = Bundle::Argument::Kind::TensorMap,
        .buffer = static_cast<uint32_t>(map.buffer),
        .element_bytes = static_cast<uint32_t>(map.element_bytes),
        .extents = terms(map.layout.extents),
        .box = {static_cast<uint32_t>(map.layout.box[0]), static_cast<uint32_t>(map.layout.box[1])},
        .swizzle_bytes = static_cast<uint32_t>(map.layout.swizzle_bytes)};
    for (const Expr& stride : std::span(map.layout.strides).subspan(1))
      made.strides.push_back(term(stride * map.element_bytes));
    return made;
  }

  void add_launch(const LaunchPlan::Launch& planned, const Compiled& compiled, size_t position) {
    const Compiled::Kernel& kernel = compiled.kernels[position];
    const CudaModule& module = *compiled.parts[kernel.part].module;
    const auto [image, is_new] = images_.try_emplace(&module, bundle_.images.size());
    if (is_new) bundle_.images.push_back(module.image_for(target_));
    Bundle::Launch made{.image = image->second,
                        .entry = kernel.symbol,
                        .dynamic_shared = term(planned.dynamic_shared),
                        .cooperative = planned.cooperative};
    std::ranges::copy(terms(planned.shape), made.shape.begin());
    for (size_t axis = 0; axis < planned.shape.size(); ++axis)
      require(less_equal(planned.shape[axis], target_.max_launch[axis]));
    require(less_equal(planned.dynamic_shared, target_.max_shared_per_block));
    const Overloaded pass{[](const LaunchPlan::Pointer& pointer) {
                            return Bundle::Argument{.buffer = static_cast<uint32_t>(pointer.buffer)};
                          },
                          [](const LaunchPlan::Scalar&) { return Bundle::Argument(); },
                          [&](const LaunchPlan::Size& size) {
                            return Bundle::Argument{.kind = Bundle::Argument::Kind::Size,
                                                    .size = term(size.symbol)};
                          },
                          [&](const LaunchPlan::TensorMap& map) { return argument(map); }};
    for (const LaunchPlan::Argument& one : planned.arguments) made.arguments.push_back(std::visit(pass, one));
    bundle_.launches.push_back(std::move(made));
  }

  const Fusion& fusion_;
  const LaunchPlan& plan_;
  const Target& target_;
  Bundle bundle_;
  std::unordered_map<Expr, TermId, ExprHash> terms_;
  std::map<const CudaModule*, uint32_t> images_;
};

}  // namespace

Result<Bundle> make_bundle(const Compilation& compilation, std::vector<std::string> sizes,
                           CompileCache& cache, const Progress& progress) {
  return compilation.compile(cache, progress).transform([&](const Compiled& compiled) {
    return Bundler(compilation, std::move(sizes)).make(compiled);
  });
}

}  // namespace fusescope
