#include "lower/code.h"

namespace fusescope::lowering {

void Code::store(const ir::Element& target, const ir::Value& value) {
  add(ir::Store{target, ir::cast(value, lowering_.program.buffers[target.buffer].type)});
}

ir::Value Code::load(const ir::Element& element) const {
  return ir::load(element.buffer, element.index, lowering_.program.buffers[element.buffer].type);
}

ir::BufferId Code::allocate(std::string name, DType type, Memory memory, const Expr& size) {
  const ir::BufferId buffer = lowering_.program.buffers.add(
      {.name = std::move(name), .type = type, .memory = memory, .size = max(size, 1), .origin = origin_});
  add(ir::Allocate{buffer});
  return buffer;
}

ir::Element Code::variable(std::string name, const ir::Value& value) {
  ir::Element element{allocate(std::move(name), value->type), 0};
  store(element, value);
  return element;
}

ir::Value Code::named(std::string name, const ir::Value& value) {
  const bool is_plain = value->kind == ir::ValueKind::Constant || value->kind == ir::ValueKind::Scalar ||
                        (value->kind == ir::ValueKind::Load &&
                         lowering_.program.buffers[value->buffer].memory == Memory::Local);
  return is_plain ? value : load(variable(std::move(name), value));
}

void Code::when(const Expr& condition, const Body& body) {
  if (condition.is(0)) return;
  if (condition.is(1)) return body(*this);
  ir::If branch{condition};
  Code inside(lowering_, branch.then, origin_);
  body(inside);
  if (!branch.then.empty()) add(std::move(branch));
}

void Code::loop(const Expr& index, const Expr& extent, Parallel type, const Body& body) {
  if (extent.is(0)) return;
  if (index.is_constant()) return body(*this);
  ir::For made{index, extent, type};
  Code inside(lowering_, made.body, origin_);
  body(inside);
  if (!made.body.empty()) add(std::move(made));
}

void Code::repeat(std::string name, const Expr& extent, Parallel type,
                  const std::function<void(Code&, const Expr&)>& body) {
  const Expr index = extent.is(1) ? 0 : lowering_.new_index(std::move(name), extent);
  loop(index, extent, type, [&](Code& inside) { body(inside, index); });
}

ir::Barrier grid_barrier(Lowering& lowering, int kernel, std::vector<ir::BufferId> orders) {
  ir::BufferId& counter = lowering.kernels[kernel].barrier_counter;
  if (!counter) {
    counter = lowering.program.buffers.add({.name = "grid_arrivals",
                                            .type = DType::I32,
                                            .memory = Memory::Global,
                                            .role = ir::Role::Counter,
                                            .origin = {.pass = lowering.pass}});
  }
  lowering.program.kernels[kernel].cooperative = true;
  return {ir::Sharing::Grid, std::move(orders), counter};
}

}  // namespace fusescope::lowering
