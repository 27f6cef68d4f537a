#include "codegen/statements.h"

#include <bit>
#include <set>
#include <utility>

#include "algebra/print.h"
#include "codegen/intrinsics.h"
#include "codegen/primitives.h"
#include "codegen/spelling.h"
#include "kernel/shared_layout.h"
#include "kernel/unrolling.h"
#include "kernel/walk.h"
#include "kernel/what_if.h"

namespace fusescope::cuda {
namespace {

using namespace ir;

bool is_condition(const Expr& expr) { return is_condition(expr.kind()); }

/// Unlike a `//` comment, this keeps the helpers that it names in the source, and so every line in its place.
Code commented_out(const Code& guard) { return code("/* BROKEN, switched off: ", guard.text, " */"); }

class StatementPrinter {
 public:
  StatementPrinter(Unit& unit, const Usage& usage, const Block& body)
      : unit_(unit),
        program_(unit.program),
        names_(unit.names),
        out_(unit.out),
        usage_(usage),
        unroll_limits_(unroll_limits(unit.program, body)) {
    for_each_statement(body, [&](const Statement& statement) {
      if (const auto* mma = statement.as<Wgmma>()) wgmma_sums_.insert(mma->accumulators.buffer);
    });
  }

  void print(const Block& block) {
    for (const Statement& statement : block) {
      std::visit([&](const auto& node) { print(node, statement); }, statement.node);
    }
  }

 private:
  void print_nested(const Block& block) {
    const size_t mark = names_.mark();
    ++out_.depth;
    print(block);
    --out_.depth;
    names_.release(mark);
  }

  void print(const For& loop, const Statement& statement) {
    if (loop.body.empty()) return;
    const size_t mark = names_.mark();
    const Code extent =
        operand(with_span(unit_.spell(loop.extent), SpanKind::Extent, loop.extent), Binding::Sum);
    const std::string index = names_.define(loop.index.symbol());
    const bool asked = loop.type == Parallel::Unroll;
    if (const auto limit = unroll_limits_.find(&loop); limit != unroll_limits_.end()) {
      const std::string why = cat("  // unrolling would make over ", most_unrolled_branches, " branches");
      out_.line(code("#pragma unroll ", limit->second, asked ? why : ""), &statement);
    } else if (asked) {
      out_.line(code("#pragma unroll"), &statement);
    }
    out_.head(code("for (", index_type(), " ", index, " = 0; ", index, " < ", extent, "; ++", index, ") {"),
              statement);
    out_.name_index(index);
    print_nested(loop.body);
    out_.line(code("}"), &statement);
    names_.release(mark);
  }

  void print(const If& branch, const Statement& statement) {
    if (is_switched_off(statement) && !is_branch(statement)) return print_missing(statement);
    if (branch.then.empty() && branch.otherwise.empty()) return;
    print_branch("if (", branch, statement);
    out_.line(code("}"), &statement);
  }

  /// An If may only hold the place of a barrier or wait that is switched off.
  [[nodiscard]] bool is_branch(const Statement& statement) const {
    return (is_switched_off(statement) ? program_.broken->original : statement).as<If>() != nullptr;
  }

  void print_missing(const Statement& statement) {
    const Statement& original = program_.broken->original;
    if (const auto* const intrinsic = original.as<Intrinsic>())
      return out_.head(commented_out(spell(*intrinsic)), statement);
    const auto* const barrier = original.as<Barrier>();
    out_.head(commented_out(barrier != nullptr ? spell(*barrier) : spell(*original.as<AsyncWait>())),
              statement);
  }

  /// All but the last brace.
  void print_branch(std::string_view start, const If& branch, const Statement& statement) {
    print_condition(start, branch.condition(), statement);
    print_nested(branch.then);
    if (branch.otherwise.empty()) return;
    if (const Statement& first = branch.otherwise.front(); branch.otherwise.size() == 1 && is_branch(first)) {
      print_branch("} else if (", *first.as<If>(), first);
    } else {
      out_.line(code("} else {"), &statement);
      print_nested(branch.otherwise);
    }
  }

  /// A long one is broken between its conjuncts. What is switched off stays as a comment, on the same lines.
  void print_condition(std::string_view start, const Expr& condition, const Statement& statement) {
    constexpr size_t width = 100;
    std::vector<Code> lines = {code(start)};
    const SwitchedOff* const off = is_switched_off(statement) ? &*program_.broken : nullptr;
    const Expr& whole = off != nullptr ? off->original.as<If>()->condition() : condition;
    size_t used = start.size();
    int number = 0;
    for (const Code& test : predicate_parts(whole, [&](const Expr& part) { return unit_.spell(part); })) {
      if (++number > 1) {
        const bool fits = 2 * out_.depth + used + test.text.size() < width;
        lines.back().add(fits ? " && " : " &&");
        if (!fits) lines.push_back(code(std::string(start.size(), ' ')));
        used = fits ? used + std::string_view(" && ").size() : start.size();
      }
      const bool gone = off != nullptr && (off->part == 0 || off->part == number);
      lines.back().add(gone ? code("true ", commented_out(test)) : test);
      used += test.text.size();
    }
    lines.back().add(") {");
    out_.head(lines.front(), statement);
    for (const Code& line : std::span(lines).subspan(1)) out_.line(line, &statement);
  }

  void print(const Produce& produce, const Statement& /*statement*/) { print(produce.body); }

  void print(const Allocate& allocate, const Statement& statement) {
    const Buffer& buffer = program_.buffers[allocate.buffer];
    if (buffer.memory != Memory::Local) return;
    const LocalUse& use = usage_.locals.at(&statement);
    if (!use.is_mentioned()) return;
    const bool variable = is_variable(allocate.buffer);
    if (variable && use.first_store != nullptr && !buffer.reuses && !use.reused) {
      declaring_stores_[use.first_store] = use.writes == 1;
      return;
    }
    const std::string_view type = type_name(buffer.type);
    const std::string name = names_.define(allocate.buffer, buffer.name);
    if (buffer.reuses) {
      const Element start = {buffer.reuses, 0};
      out_.head(variable ? code(type, "& ", name, " = ", spell(start), ";")
                         : code(type, "* const ", name, " = ", address(start), ";"),
                statement);
      return;
    }
    Code line;
    if (use.alignment > size_of(buffer.type)) line.add(cat("alignas(", use.alignment, ") "));
    line.add(cat(type, " ", name));
    if (!variable) line.add(cat("[", std::max<int64_t>(buffer.size.constant(), 1), "]"));
    out_.head(code(line, ";"), statement);
  }

  void print(const Store& store, const Statement& statement) {
    name_shared_parts(store.value, statement);
    const ValueNode& value = *store.value;
    if (store.atomic != Atomic::No) {
      out_.head(code(call(atomic_names[store.atomic], {address(store.target), spell(value)}), ";"),
                statement);
    } else if (program_.buffers[store.target.buffer].role == Role::Status) {
      out_.head(code(call("report_bad_index", {address(store.target), spell(value)}), ";"), statement);
    } else if (const auto declaring = declaring_stores_.find(&statement);
               declaring != declaring_stores_.end()) {
      const Code initial = spell(value);
      const std::string& name =
          names_.define(store.target.buffer, program_.buffers[store.target.buffer].name);
      out_.head(
          code(declaring->second ? "const " : "", type_name(value.type), " ", name, " = ", initial, ";"),
          statement);
    } else if (clears_wgmma_sums(store)) {
      out_.head(code(spell(store.target), " = own_zero();"), statement);
    } else if (updates(value, store.target)) {
      const std::string_view symbol = infix_operator(value.primitive, value.type).symbol;
      out_.head(code(spell(store.target), " ", symbol, "= ", spell(*value.operands[1]), ";"), statement);
    } else {
      out_.head(code(spell(store.target), " = ", spell(value), ";"), statement);
    }
  }

  [[nodiscard]] bool clears_wgmma_sums(const Store& store) const {
    const ValueNode& value = *store.value;
    return value.kind == ValueKind::Constant && value.type == DType::F32 &&
           std::bit_cast<uint64_t>(as_double(value.number)) == 0 && wgmma_sums_.contains(store.target.buffer);
  }

  /// Whether storing `value` can be written with `+=` or its kin.
  static bool updates(const ValueNode& value, const Element& target) {
    if (value.kind != ValueKind::Apply || !is_float(value.type)) return false;
    constexpr std::array assignable = {Primitive::Add, Primitive::Sub, Primitive::Mul, Primitive::Div};
    if (!std::ranges::contains(assignable, value.primitive)) return false;
    const ValueNode& left = *value.operands[0];
    return left.kind == ValueKind::Load && left.buffer == target.buffer && left.index == target.index;
  }

  void print(const Let& let, const Statement& statement) {
    if (!usage_.used_definitions.contains(&statement)) return;
    name_shared_parts(let.value, statement);
    Code value = spell(*let.value);
    if (let.value->kind == ValueKind::Index) {
      value = with_span(unit_.spell(let.value->index), SpanKind::Index, let.value->index);
    } else if (size_of(let.value->type) > size_of(program_.index_type)) {
      value = convert(std::move(value), let.value->type, program_.index_type);
    }
    const std::string name = names_.define(let.symbol.symbol());
    out_.head(code("const ", index_type(), " ", name, " = ", value, ";"), statement);
    out_.name_index(name);
  }

  void print(const Copy& copy, const Statement& statement) {
    const int bytes = copy.count * size_of(program_.buffers[copy.target.buffer].type);
    std::vector<Code> arguments = {address(copy.target), address(copy.source)};
    std::string function = copy.async ? cat("copy_async<", bytes, ">") : cat("copy_", bytes, "_bytes");
    if (copy.from_block) {
      function = "copy_from_block";
      arguments.push_back(unit_.spell(*copy.from_block));
    } else if (copy.atomic == Atomic::Add) {
      function = cat("atomic_add_", copy.count);
    } else if (copy.hint != CacheHint::Normal && !copy.async) {
      constexpr std::array<std::string_view, 4> words = {"unsigned short", "unsigned", "uint2", "uint4"};
      function = cat(program_.buffers[copy.source.buffer].memory == Memory::Global ? "load_" : "store_",
                     name_of(copy.hint), '<', words[std::countr_zero(static_cast<unsigned>(bytes)) - 1], '>');
    }
    out_.head(code(call(function, arguments), ";"), statement);
  }

  void print(const AsyncCommit& /*commit*/, const Statement& statement) {
    out_.head(code("async_commit();"), statement);
  }

  void print(const AsyncWait& wait, const Statement& statement) { out_.head(spell(wait), statement); }

  void print(const Barrier& barrier, const Statement& statement) {
    Code line = spell(barrier);
    const std::string ordered =
        join(barrier.orders, ", ", [&](BufferId id) { return program_.buffers[id].name; });
    if (!ordered.empty()) line.add("  " + comment("for " + ordered));
    out_.head(line, statement);
  }

  static Code spell(const AsyncWait& wait) { return code("async_wait<", wait.pending, ">();"); }
  Code spell(const Barrier& barrier) {
    if (barrier.scope == Sharing::Cluster) return code("cluster_barrier();");
    if (barrier.is_per_group) return code("group_barrier<", barrier.threads, ">();");
    if (barrier.threads > 0) return code("consumer_barrier<", barrier.threads, ">();");
    return barrier.scope == Sharing::Grid ? code("grid_barrier(", address({barrier.counter, 0}), ");")
                                          : code("__syncthreads();");
  }

  void print(const Arrive& arrive, const Statement& statement) {
    Code line = code(call("arrive", {address(arrive.counter), unit_.spell(arrive.blocks)}), ";");
    if (!usage_.used_definitions.contains(&statement)) return out_.head(line, statement);
    const std::string name = names_.define(arrive.is_last.symbol());
    out_.head(code("const ", index_type(), " ", name, " = ", line), statement);
    out_.name_index(name);
  }

  void print(const Call& invocation, const Statement& statement) {
    const Function& callee = program_.functions[invocation.function];
    const Usage& callee_usage = unit_.function_usage[invocation.function];
    std::vector<Code> arguments;
    for (size_t at = 0; at < invocation.arguments.size(); ++at) {
      const Element& argument = invocation.arguments[at];
      arguments.push_back(unit_.is_reference(callee_usage, callee.parameters[at]) ? spell(argument)
                                                                                  : address(argument));
    }
    for (const BufferId id : allocated_shared(program_, callee.body)) arguments.push_back(address({id, 0}));
    for (const Expr& size : callee_usage.sizes) arguments.push_back(unit_.spell(size));
    out_.head(code(call(unit_.function_names[invocation.function], arguments), ";"), statement);
  }

  void print(const MagicZero& zero, const Statement& statement) {
    if (zero.refresh) {
      out_.head(code(unit_.spell(zero.symbol), " <<= 1;"), statement);
    } else if (usage_.used_definitions.contains(&statement)) {
      out_.head(code(index_type(), " ", names_.define(zero.symbol.symbol()), " = magic_zero();"), statement);
    }
  }

  void print(const Intrinsic& intrinsic, const Statement& statement) {
    out_.head(spell(intrinsic), statement);
  }

  Code spell(const Intrinsic& intrinsic) {
    const Operands operands = operands_of(intrinsic);
    std::vector<Code> places;
    std::vector<Code> values;
    places.reserve(operands.places.size());
    values.reserve(operands.values.size());
    for (const PlaceOperand& place : operands.places) {
      const Element& element = place.element;
      // Apart from the tile, so that the descriptors of a group differ by constants.
      const Expr pieces = element.index * size_of(program_.buffers[element.buffer].type) / matrix_row_bytes;
      places.push_back(
          place.reach.unit == Reach::Unit::Matrix
              ? code(address({element.buffer, 0}), ", ",
                     with_span(unit_.spell(pieces), SpanKind::Index, element.index, element.buffer))
              : address(element));
    }
    for (const Expr& value : operands.values) values.push_back(unit_.spell(value));
    return code(intrinsic_call(program_, intrinsic, std::move(places), std::move(values), unit_.map_names),
                ";");
  }

  [[nodiscard]] std::string_view index_type() const { return type_name(program_.index_type); }

  [[nodiscard]] bool is_variable(BufferId id) const {
    const Buffer& buffer = program_.buffers[id];
    if (buffer.role == Role::Parameter) return unit_.is_reference(usage_, id);
    return buffer.memory == Memory::Local && buffer.size.is(1);
  }

  Code spell(const Element& element) {
    Code name = code(names_.of(element.buffer, program_));
    if (is_variable(element.buffer)) return name;
    return code(name, "[",
                with_span(unit_.spell(element.index), SpanKind::Index, element.index, element.buffer), "]");
  }

  Code address(const Element& element) {
    if (element.index.is(0) && !is_variable(element.buffer)) return code(names_.of(element.buffer, program_));
    return prefix("&", spell(element));
  }

  void name_shared_parts(const Value& value, const Statement& statement) {
    if (!named_.empty()) named_ = {};
    for (const ValueNode* part : named_values(value)) {
      const Code definition = spell(*part);
      const std::string& name = named_[part] = names_.claim("t");
      out_.line(code("const ", type_name(part->type), " ", name, " = ", definition, ";"), &statement);
    }
  }

  Code spell(const ValueNode& node) {
    switch (node.kind) {
      case ValueKind::Constant: return literal(node.number, node.type);
      case ValueKind::Index: return spell_index(node.index, node.type);
      case ValueKind::Scalar:
        return convert(code(names_.of(node.scalar, program_)), passed_type(node.type), node.type);
      case ValueKind::Load: return spell(Element{node.buffer, node.index});
      case ValueKind::Apply: break;
    }
    if (const auto found = named_.find(&node); found != named_.end()) return code(found->second);
    if (const auto narrow = cuda::as_narrow_extreme(node))
      return call(narrow->function, {spell(*narrow->a), spell(*narrow->b)});
    std::vector<Code> operands;
    operands.reserve(node.operands.size());
    for (const Value& part : node.operands) operands.push_back(spell(*part));
    return cuda::apply(node, std::move(operands));
  }

  Code spell_index(const Expr& index, DType type) {
    if (index.is_constant()) return literal(index.constant(), type);
    if (is_condition(index)) {
      return convert(predicate(index, [&](const Expr& part) { return unit_.spell(part); }), DType::Bool,
                     type);
    }
    // C may give a compound index the type int even among 64-bit ones, and the helpers deduce types.
    if (type == DType::I64 && index.kind() != ExprKind::Symbol) return call("i64", {unit_.spell(index)});
    return convert(unit_.spell(index), program_.index_type, type);
  }

  Unit& unit_;
  const Program& program_;
  Names& names_;
  ListingWriter& out_;
  const Usage& usage_;
  UnrollLimits unroll_limits_;
  std::set<BufferId> wgmma_sums_;
  /// The Stores that also declare their variable, and whether that is const.
  std::unordered_map<const Statement*, bool> declaring_stores_;
  std::unordered_map<const ValueNode*, std::string> named_;
};

}  // namespace

Code Unit::spell(const Expr& expr) {
  const CSpelling spelling = {.name = [this](const Symbol& symbol) { return names.of(symbol); },
                              .wide = program.index_type == DType::I64};
  return expr_code(to_c(expr, spelling), expr);
}

bool Unit::is_reference(const Usage& function, ir::BufferId parameter) const {
  return program.buffers[parameter].memory == Memory::Local && !function.of(parameter).indexed;
}

void print_statements(Unit& unit, const ir::Block& body, const Usage& usage) {
  StatementPrinter(unit, usage, body).print(body);
}

}  // namespace fusescope::cuda
