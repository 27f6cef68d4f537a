#include "lower/emit/flat_kernels.h"

#include "lower/positions.h"

namespace fusescope::lowering {

void FlatKernels::visit(Code& code, const Sweep& sweep, const Expr& flat) const {
  std::vector<Expr> at(sweep.shape.size());
  Expr rest = flat;
  for (size_t axis = at.size(); axis-- > 0;) {
    const bool is_outermost = product(std::span(sweep.shape).first(axis)).is(1);
    at[axis] = sweep.shape[axis].is(1) ? 0 : is_outermost ? rest : rest % sweep.shape[axis];
    rest = rest / sweep.shape[axis];
  }
  code.when({less(flat, product(sweep.shape)), {Why::LargerLaunch, origin_}},
            [&](Code& inside) { sweep.body(inside, at); });
}

void FlatKernels::add(std::string reason, const std::vector<Sweep>& sweeps) {
  constexpr int64_t threads = 256;
  ir::Kernel kernel{.reason = std::move(reason), .serves = served_, .comes_before = come_before_};
  kernel.launch[index_of(Parallel::TIDx)] = threads;
  Expr& blocks = kernel.launch[index_of(Parallel::BIDx)];
  for (const Sweep& sweep : sweeps) {
    const Expr needed = ceil_div(product(sweep.shape), threads * sweep.lanes);
    blocks = blocks.is(1) ? needed : max(blocks, needed);
  }
  const Expr thread = launch_index(kernel, Parallel::BIDx) * threads + launch_index(kernel, Parallel::TIDx);
  Code code(program_, kernel.body, origin_);
  for (const Sweep& sweep : sweeps) {
    program_.large_values.push_back(blocks * threads * sweep.lanes);
    code.repeat("element", sweep.lanes, Parallel::Vectorize,
                [&](Code& inside, const Expr& lane) { visit(inside, sweep, thread * sweep.lanes + lane); });
  }
  program_.kernels.push_back(std::move(kernel));
}

void FlatKernels::add_one_block(std::string reason, int64_t threads, const std::vector<Sweep>& sweeps,
                                ir::BufferId ordered) {
  ir::Kernel kernel{.reason = std::move(reason), .serves = served_, .comes_before = come_before_};
  kernel.launch[index_of(Parallel::TIDx)] = threads;
  Code code(program_, kernel.body, origin_);
  for (const Sweep& sweep : sweeps) {
    if (&sweep != sweeps.data()) code.add(ir::Barrier{.orders = {ordered}});
    code.repeat("round", ceil_div(product(sweep.shape), threads), Parallel::Serial,
                [&](Code& inside, const Expr& round) {
                  visit(inside, sweep, round * threads + launch_index(kernel, Parallel::TIDx));
                });
  }
  program_.kernels.push_back(std::move(kernel));
}

Sweep FlatKernels::fill(ir::BufferId buffer, const Number& value) const {
  const DType type = program_.buffers[buffer].type;
  const auto store = [buffer, constant = ir::constant(value, type)](Code& code, const std::vector<Expr>& at) {
    code.store({buffer, at.front()}, constant);
  };
  return {{program_.buffers[buffer].size}, store, widest_lanes(type)};
}

}  // namespace fusescope::lowering
