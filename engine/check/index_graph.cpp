#include "check/index_graph.h"

#include <bit>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/overloaded.h"
#include "kernel/walk.h"

namespace fusescope {
namespace {

/// For a function that is monotonic in each argument.
template <class Function>
ValueRange at_corners(ValueRange a, ValueRange b, Function function) {
  if (!a.is_bounded() || !b.is_bounded()) return {};
  const auto [low, high] = std::ranges::minmax(
      {function(a.low, b.low), function(a.low, b.high), function(a.high, b.low), function(a.high, b.high)});
  return {low, high};
}

ValueRange quotient_range(ValueRange a, ValueRange b) {
  return b.low > 0 ? at_corners(a, b, [](double x, double y) { return std::floor(x / y); }) : ValueRange();
}

ValueRange remainder_range(ValueRange a, ValueRange b) {
  const ValueRange rounds = quotient_range(a, b);
  if (rounds.is_point() && b.is_point()) return {a.low - (rounds.low * b.low), a.high - (rounds.low * b.low)};
  return rounds.is_bounded() ? ValueRange{0, b.high - 1} : ValueRange();
}

ValueRange xor_range(ValueRange a, ValueRange b) {
  const ValueRange both = a.hull(b);
  if (both.low < 0 || both.high > 0x1p53) return {};
  const auto bits = [](double value) { return static_cast<uint64_t>(value); };
  if (a.is_point() && b.is_point()) return ValueRange::of(static_cast<double>(bits(a.low) ^ bits(b.low)));
  return {0, static_cast<double>(std::bit_ceil(bits(both.high) + 1) - 1)};
}

class GraphBuilder {
  using NodeId = IndexGraph::NodeId;
  using Repeat = IndexGraph::Repeat;
  using enum IndexGraph::Kind;

 public:
  GraphBuilder(IndexGraph& graph, const ir::Program& program, const SizeValues& sizes)
      : graph_(graph), program_(program), sizes_(sizes) {}

  void visit(const ir::Kernel& kernel) {
    kernel_ = &kernel;
    reached_ = number(1);
    for (size_t at = 0; at < launch_.size(); ++at) {
      launch_[at] = variable(static_cast<double>(evaluate(kernel.launch[at], sizes_)));
      add_repeat(Repeat::Of::Grid, launch_[at], kernel.launch[at]);
    }
    visit(kernel.body, reached_);
  }

 private:
  /// What a function's parameter stands for.
  struct Array {
    ir::BufferId buffer;
    NodeId start;
  };

  NodeId add(const IndexGraph::Node& node) {
    graph_.ranges.push_back(node.kind == Variable ? graph_.variables.back()
                                                  : IndexGraph::range_of(node, graph_.ranges));
    return graph_.nodes.add(node);
  }
  NodeId add(IndexGraph::Kind kind, NodeId a = {}, NodeId b = {}, NodeId c = {}) {
    return add({.kind = kind, .in = {a, b, c}});
  }
  NodeId number(double value) { return add({.kind = Constant, .number = value}); }
  NodeId sum(NodeId a, NodeId b, double times = 1) { return add({Sum, {a, b}, times}); }
  NodeId is_less(NodeId a, NodeId b) { return add(Not, add(NonNegative, sum(a, b, -1))); }
  NodeId variable(double extent) {
    graph_.variables.push_back({0, std::max(extent - 1, 0.0)});
    return add({.kind = Variable, .number = static_cast<double>(graph_.variables.size() - 1)});
  }

  void add_repeat(Repeat::Of of, NodeId round, const Expr& subject) {
    graph_.repeats.push_back({of, reached_, round, kernel_, subject});
  }
  void add_event(NodeId condition, const Expr& subject, bool holds) {
    graph_.events.push_back({add(And, reached_, condition), kernel_, subject, holds});
  }
  NodeId test(NodeId condition, const Expr& subject = 0) {
    add_event(condition, subject, true);
    add_event(add(Not, condition), subject, false);
    return condition;
  }
  NodeId extreme(bool is_least, NodeId a, NodeId b, const Expr& subject = 0) {
    add_event(is_less(a, b), subject, true);
    add_event(is_less(b, a), subject, false);
    return add(is_least ? Min : Max, a, b);
  }
  NodeId division(bool is_remainder, NodeId a, NodeId b, const Expr& subject = 0) {
    const NodeId quotient = add(Div, a, b);
    add_repeat(Repeat::Of::Remainder, quotient, subject);
    return is_remainder ? add(Mod, a, b) : quotient;
  }

  NodeId node_of(const Symbol& symbol) {
    if (symbol.kind == SymbolKind::Size) return number(static_cast<double>(sizes_.at(symbol.name)));
    if (symbol.kind == SymbolKind::Hardware) return launch_[symbol.id];
    const auto found = indices_.find(symbol.id);
    return found == indices_.end() ? add(Unknown) : found->second;
  }

  NodeId node_of(const Expr& expr) {
    if (expr.is_constant()) return number(static_cast<double>(expr.constant()));
    if (expr.kind() == ExprKind::Symbol) return node_of(expr.symbol());
    if (const auto found = known_.find(expr.node()); found != known_.end()) return found->second;
    std::vector<NodeId> in;
    for (const Expr& operand : expr.operands()) in.push_back(node_of(operand));
    return known_[expr.node()] = combined(expr, in);
  }

  NodeId combined(const Expr& expr, std::span<const NodeId> in) {
    const auto chain = [&](IndexGraph::Kind kind) {
      return std::ranges::fold_left(in.subspan(1), in[0],
                                    [&](NodeId a, NodeId b) { return add(kind, a, b); });
    };
    switch (expr.kind()) {
      case ExprKind::Sum: {
        NodeId total = number(static_cast<double>(expr.constant()));
        for (size_t at = 0; at < in.size(); ++at)
          total = sum(total, in[at], static_cast<double>(expr.coefficients()[at]));
        return total;
      }
      case ExprKind::Product: return chain(Product);
      case ExprKind::Div:
      case ExprKind::Mod: return division(expr.kind() == ExprKind::Mod, in[0], in[1], expr);
      case ExprKind::Min:
      case ExprKind::Max: return extreme(expr.kind() == ExprKind::Min, in[0], in[1], expr);
      case ExprKind::Xor: return chain(Xor);
      case ExprKind::Pow2: return add(Pow2, in[0]);
      case ExprKind::Select: return add(Select, in[0], in[1], in[2]);
      case ExprKind::NonNegative: return test(add(NonNegative, in[0]), expr);
      case ExprKind::Zero: return test(add(Not, in[0]), expr);
      case ExprKind::NonZero: return test(add(Not, add(Not, in[0])), expr);
      case ExprKind::And: return chain(And);
      case ExprKind::Or: return chain(Or);
      default: return add(Unknown);
    }
  }

  /// Masks that the fusion makes from `iota` are values, and may pass through memory. Their ranges are only a
  /// guess, since a store that comes later in a loop is left out, so no index or predicate rests on them.
  NodeId node_of(const ir::Value& value) {
    if (value->kind == ir::ValueKind::Constant) return number(as_double(value->number));
    if (value->kind == ir::ValueKind::Index) return node_of(value->index);
    if (value->kind == ir::ValueKind::Scalar) return {};
    if (value->kind == ir::ValueKind::Load) return held_by(value->buffer);
    if (const auto found = known_.find(value.get()); found != known_.end()) return found->second;
    std::vector<NodeId> in;
    for (const ir::Value& operand : value->operands) in.push_back(node_of(operand));
    const bool is_data = std::ranges::contains(in, NodeId());
    return known_[value.get()] = is_data ? NodeId() : applied(value->primitive, is_integer(value->type), in);
  }

  NodeId applied(ir::Primitive primitive, bool is_whole, std::span<const NodeId> in) {
    using ir::Primitive;
    switch (primitive) {
      case Primitive::Cast: return in[0];
      case Primitive::Neg: return sum(number(0), in[0], -1);
      case Primitive::Abs: return extreme(false, in[0], sum(number(0), in[0], -1));
      case Primitive::Floor:
      case Primitive::Trunc: return add(Rounded, in[0]);
      case Primitive::Add: return sum(in[0], in[1]);
      case Primitive::Sub: return sum(in[0], in[1], -1);
      case Primitive::Mul: return add(Product, in[0], in[1]);
      case Primitive::Div: return is_whole ? division(false, in[0], in[1]) : NodeId();
      case Primitive::Fmod:
      case Primitive::Remainder: return division(true, in[0], in[1]);
      case Primitive::Min:
      case Primitive::Max: return extreme(primitive == Primitive::Min, in[0], in[1]);
      case Primitive::Eq: return test(add(Not, sum(in[0], in[1], -1)));
      case Primitive::Ne: return add(Not, test(add(Not, sum(in[0], in[1], -1))));
      case Primitive::Lt: return test(is_less(in[0], in[1]));
      case Primitive::Le: return add(Not, test(is_less(in[1], in[0])));
      case Primitive::Gt: return test(is_less(in[1], in[0]));
      case Primitive::Ge: return add(Not, test(is_less(in[0], in[1])));
      case Primitive::Select: return add(Select, in[0], in[1], in[2]);
      default: return {};
    }
  }

  /// None for data.
  [[nodiscard]] NodeId held_by(ir::BufferId buffer) const {
    const auto found = stored_.find(buffer);
    return found == stored_.end() ? NodeId() : found->second;
  }

  void store(ir::BufferId buffer, NodeId value) {
    const auto [entry, is_new] = stored_.try_emplace(buffer, value);
    if (!is_new) entry->second = entry->second && value ? add(Hull, entry->second, value) : NodeId();
  }

  void add_access(const ir::Access& access, int count) {
    Array array{access.buffer};
    if (const auto bound = parameters_.find(access.buffer); bound != parameters_.end()) array = bound->second;
    if (program_.buffers[array.buffer].memory != Memory::Global) return;
    NodeId element = node_of(access.index);
    if (array.start) element = sum(element, array.start);
    if (count > 1) element = sum(element, variable(count));
    graph_.accesses.push_back({array.buffer, access.writes, reached_, element});
  }

  /// A box leaves out what lies outside its tensor, which is a test like any other.
  void add_box(const ir::TmaBox& box, bool writes) {
    const ir::TensorMap& map = kernel_->maps[box.map];
    NodeId inside = reached_;
    NodeId element = number(0);
    for (size_t axis = 0; axis < map.extents.size(); ++axis) {
      NodeId place = node_of(box.coordinates[axis]);
      if (axis < map.box.size()) place = sum(place, variable(map.box[axis]));
      inside = add(And, inside, test(add(NonNegative, place)));
      inside = add(And, inside, test(is_less(place, node_of(map.extents[axis]))));
      element = sum(element, add(Product, place, node_of(map.strides[axis])));
    }
    graph_.accesses.push_back({map.buffer, writes, inside, element});
  }

  void add_accesses(const ir::Statement& statement) {
    if (const auto* load = statement.as<ir::TmaLoad>()) return add_box(load->box, false);
    if (const auto* out = statement.as<ir::TmaStore>()) return add_box(out->box, true);
    if (statement.as<ir::Call>() != nullptr) return;
    const auto* const copy = statement.as<ir::Copy>();
    ir::for_each_access(
        statement, [&](const ir::Access& access) { add_access(access, copy != nullptr ? copy->count : 1); });
    if (ir::atomic_of(statement) == ir::Atomic::No) return;
    graph_.accesses.back().is_atomic = true;
    graph_.accesses.push_back(graph_.accesses.back());
    graph_.accesses.back().writes = false;
  }

  void visit(const ir::Block& block, NodeId reached) {
    const NodeId outer = std::exchange(reached_, reached);
    for (const ir::Statement& statement : block) {
      known_.clear();
      ir::for_each_expr(statement, [&](const Expr& expr) { node_of(expr); });
      add_accesses(statement);
      visit(statement);
    }
    reached_ = outer;
  }

  void visit(const ir::For& loop) {
    const NodeId extent = node_of(loop.extent);
    const NodeId index = indices_[loop.index.symbol().id] = variable(graph_.ranges[extent].high);
    const NodeId outer = std::exchange(reached_, add(And, reached_, is_less(index, extent)));
    add_repeat(Repeat::Of::Loop, index, loop.index);
    visit(loop.body, reached_);
    reached_ = outer;
  }

  void visit(const ir::Call& call) {
    const ir::Function& function = program_.functions[call.function];
    for (size_t at = 0; at < call.arguments.size(); ++at) {
      parameters_[function.parameters[at]] = {call.arguments[at].buffer, node_of(call.arguments[at].index)};
      store(call.arguments[at].buffer, {});
    }
    // A function's indices are its own, whatever their ids.
    auto callers = std::exchange(indices_, {});
    visit(function.body, reached_);
    indices_ = std::move(callers);
  }

  void visit(const ir::Statement& statement) {
    const auto define = [&](const Expr& symbol, NodeId value) { indices_[symbol.symbol().id] = value; };
    const Overloaded step{
        [&](const ir::For& loop) { visit(loop); },
        [&](const ir::Call& call) { visit(call); },
        [&](const ir::If& branch) {
          const NodeId condition = node_of(branch.condition());
          if (!is_comparison(branch.condition().kind())) test(condition, branch.condition());
          const size_t earlier = graph_.accesses.size();
          visit(branch.then, add(And, reached_, condition));
          if (std::ranges::any_of(arrival_symbols_, [&](const Expr& is_last) {
                return mentions(branch.condition(), is_last);
              })) {
            for (size_t at = earlier; at < graph_.accesses.size(); ++at)
              graph_.accesses[at].follows_arrival = true;
          }
          visit(branch.otherwise, add(And, reached_, add(Not, condition)));
        },
        [&](const ir::Let& let) {
          const NodeId value = node_of(let.value);
          define(let.symbol, let.value->kind == ir::ValueKind::Index ? value : add(Unknown));
        },
        [&](const ir::Store& one) { store(one.target.buffer, node_of(one.value)); },
        [&](const ir::Copy& copy) { store(copy.target.buffer, held_by(copy.source.buffer)); },
        [&](const ir::Arrive& arrive) {
          graph_.arrivals.push_back({node_of(arrive.counter.index), node_of(arrive.blocks)});
          arrival_symbols_.push_back(arrive.is_last);
          define(arrive.is_last, add(Hull, number(0), number(1)));
        },
        [&](const ir::MagicZero& zero) { define(zero.symbol, number(0)); },
        [&](const ir::Intrinsic& one) {
          for (const ir::PlaceOperand& place : operands_of(one).places) {
            if (writes(place.use)) store(place.element.buffer, {});
          }
        },
        [](const auto& /*other*/) {}};
    std::visit(step, statement.node);
  }

  IndexGraph& graph_;
  const ir::Program& program_;
  const SizeValues& sizes_;
  const ir::Kernel* kernel_ = nullptr;
  NodeId reached_;
  std::array<NodeId, 6> launch_;
  std::unordered_map<uint64_t, NodeId> indices_;
  std::vector<Expr> arrival_symbols_;
  std::map<ir::BufferId, NodeId> stored_;
  std::map<ir::BufferId, Array> parameters_;
  std::unordered_map<const void*, NodeId> known_;  ///< The parts of the present statement.
};

}  // namespace

IndexGraph::IndexGraph(const ir::Program& program, std::span<const ir::Kernel> kernels,
                       const SizeValues& sizes) {
  GraphBuilder builder(*this, program, sizes);
  for (const ir::Kernel& kernel : kernels) builder.visit(kernel);
}

ValueRange IndexGraph::range_of(const Node& node, const Table<NodeId, ValueRange>& earlier) {
  const ValueRange a = node.in[0] ? earlier[node.in[0]] : ValueRange();
  const ValueRange b = node.in[1] ? earlier[node.in[1]] : ValueRange();
  switch (node.kind) {
    case Kind::Constant: return ValueRange::of(node.number);
    case Kind::Sum: return at_corners(a, b, [&](double x, double y) { return x + (node.number * y); });
    case Kind::Product: return at_corners(a, b, std::multiplies());
    case Kind::Div: return quotient_range(a, b);
    case Kind::Mod: return remainder_range(a, b);
    case Kind::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Kind::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Kind::Xor: return xor_range(a, b);
    case Kind::Pow2: return {std::exp2(a.low), std::exp2(a.high)};
    case Kind::Rounded: return {std::floor(a.low), std::ceil(a.high)};
    case Kind::Select:
      if (!a.may_be_zero()) return b;
      return a.may_be_nonzero() ? b.hull(earlier[node.in[2]]) : earlier[node.in[2]];
    case Kind::Hull: return a.hull(b);
    case Kind::NonNegative: return ValueRange::of_truth(a.high >= 0, a.low < 0);
    case Kind::Not: return ValueRange::of_truth(a.may_be_zero(), a.may_be_nonzero());
    case Kind::And:
      return ValueRange::of_truth(a.may_be_nonzero() && b.may_be_nonzero(),
                                  a.may_be_zero() || b.may_be_zero());
    case Kind::Or:
      return ValueRange::of_truth(a.may_be_nonzero() || b.may_be_nonzero(),
                                  a.may_be_zero() && b.may_be_zero());
    default: return {};
  }
}

}  // namespace fusescope
