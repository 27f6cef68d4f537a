#include "kernel/verify.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "algebra/print.h"
#include "base/failure.h"
#include "base/text.h"
#include "kernel/shared_layout.h"
#include "kernel/verify_value.h"

namespace fusescope {
namespace {

using namespace ir;

[[noreturn]] void violated(std::string rule) {
  fail({.severity = Severity::Bug, .code = "invalid-kernel", .message = std::move(rule)});
}

template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) violated(cat(parts...));
}

/// Between whom a value may differ.
enum class Varies : uint8_t { Never = 0, Blocks = 1, Threads = 2 };

/// The widest group of threads that must reach a piece of code together.
enum class Meeting : uint8_t { None = 0, Warp = 1, Block = 2, Cluster = 3, Grid = 4 };

struct IndexInfo {
  Varies varies = Varies::Never;
  std::optional<Expr> definition;
};

struct Condition {
  Expr expr;
  Varies varies = Varies::Never;
};

bool is_access_width(int bytes) { return bytes == 2 || bytes == 4 || bytes == 8 || bytes == 16; }

/// Checks the body of one kernel, or of a function as that kernel calls it.
class BodyVerifier {
 public:
  BodyVerifier(const Program& program, bool finished, const Kernel& kernel, const Function* function,
               const Statement*& current)
      : program_(program),
        finished_(finished),
        kernel_(kernel),
        function_(function),
        current_(current),
        in_scope_(program.buffers.size()) {}

  Meeting run() {
    if (function_ != nullptr) {
      for (const BufferId id : function_->parameters) {
        require(buffer(id).role == Role::Parameter, "`", buffer(id).name, "` is not a parameter");
        in_scope_[id.index()] = true;
      }
    } else if (finished_) {
      for (const BufferId id : kernel_.globals) {
        require(buffer(id).memory == Memory::Global, "parameter `", buffer(id).name, "` is not global");
        require(!in_scope_[id.index()], "`", buffer(id).name, "` is a parameter twice");
        in_scope_[id.index()] = true;
      }
    } else {
      for (const BufferId id : program_.buffers.ids()) {
        in_scope_[id.index()] = buffer(id).memory == Memory::Global && buffer(id).role != Role::Parameter;
      }
    }
    check(function_ != nullptr ? function_->body : kernel_.body);
    current_ = nullptr;
    if (finished_ && function_ == nullptr) {
      for (const SharedSlot& slot : shared_layout(program_, kernel_).slots) check(slot.offset);
      require(meeting_ < Meeting::Grid || kernel_.cooperative, "a grid barrier needs a cooperative launch");
    }
    return meeting_;
  }

 private:
  [[nodiscard]] const Buffer& buffer(BufferId id) const {
    require(id && id.index() < program_.buffers.size(), "there is no buffer ", id.value);
    return program_.buffers[id];
  }

  void check(const Block& block) {
    const size_t buffers = allocated_.size();
    const size_t symbols = defined_.size();
    for (const Statement& statement : block) {
      current_ = &statement;
      std::visit([&](const auto& node) { check(node); }, statement.node);
    }
    for (; allocated_.size() > buffers; allocated_.pop_back()) in_scope_[allocated_.back().index()] = false;
    undefine(symbols);
  }

  void define(const Expr& symbol, IndexInfo info) {
    require(symbol.kind() == ExprKind::Symbol && symbol.symbol().kind == SymbolKind::Index,
            "a statement defines something that is not an index symbol");
    require(indices_.emplace(symbol.symbol().id, std::move(info)).second, "index `", symbol.symbol().name,
            "` is defined within its own scope");
    defined_.push_back(symbol.symbol().id);
  }

  void undefine(size_t kept) {
    for (; defined_.size() > kept; defined_.pop_back()) indices_.erase(defined_.back());
  }

  void check(const For& loop) {
    require(!finished_ || loop.type == Parallel::Serial || loop.type == Parallel::Unroll, "a ",
            name_of(loop.type), " loop is left");
    const Varies varies = check(loop.extent);
    require(varies < Varies::Threads, "a loop's extent differs between threads");
    const size_t symbols = defined_.size();
    if (is_launched(loop.type)) {
      require(loop.index.kind() == ExprKind::Symbol && loop.index.symbol().kind == SymbolKind::Hardware &&
                  loop.index.symbol().id == index_of(loop.type),
              "a ", name_of(loop.type), " loop has another index than the hardware's");
    } else {
      define(loop.index, {});
    }
    conditions_.push_back({loop.extent, varies});
    check(loop.body);
    conditions_.pop_back();
    undefine(symbols);
  }

  void check(const If& branch) {
    conditions_.push_back({branch.condition(), check(branch.condition())});
    check(branch.then);
    check(branch.otherwise);
    conditions_.pop_back();
  }

  void check(const Produce& produce) {
    require(!finished_, "the filling of `", buffer(produce.buffer).name, "` is left unpipelined");
    check(produce.body);
  }

  void check(const Allocate& allocate) {
    const Buffer& allocated = buffer(allocate.buffer);
    require(allocated.role != Role::Parameter, "parameter `", allocated.name, "` is allocated");
    if (allocated.memory == Memory::Global) return;
    require(!in_scope_[allocate.buffer.index()], "`", allocated.name, "` is allocated within its own scope");
    if (allocated.memory == Memory::Local) {
      require(allocated.size.is_constant(), "local `", allocated.name, "` has no constant size");
      require(!allocated.reuses || in_scope_[allocated.reuses.index()], "`", allocated.name,
              "` reuses a buffer that is out of scope");
    }
    in_scope_[allocate.buffer.index()] = true;
    allocated_.push_back(allocate.buffer);
  }

  void check(const Store& store) {
    check_written(store.target);
    check_whole(store.value);
    const Buffer& target = buffer(store.target.buffer);
    require(store.value->type == target.type, name_of(store.value->type), " is stored in `", target.name,
            "`, which holds ", name_of(target.type));
    if (store.atomic == Atomic::No) return;
    const bool suits = size_of(target.type) >= 4 && (!is_complex(target.type) || store.atomic == Atomic::Add);
    require((suits || store.atomic == Atomic::Store) && target.memory == Memory::Global, "`", target.name,
            "` can have no ", atomic_names[store.atomic]);
  }

  void check(const Let& let) {
    IndexInfo info{.varies = check_whole(let.value)};
    require(is_integer(let.value->type), "an index is defined from ", name_of(let.value->type));
    if (let.value->kind == ValueKind::Index) info.definition = let.value->index;
    define(let.symbol, std::move(info));
  }

  void check(const Copy& copy) {
    check_written(copy.target);
    check(copy.source);
    const Buffer& target = buffer(copy.target.buffer);
    const Buffer& source = buffer(copy.source.buffer);
    require(target.type == source.type, "a copy from `", source.name, "` to `", target.name, "` converts");
    require(copy.atomic == Atomic::No || (can_be_wide(copy.atomic, target.type) &&
                                          target.memory == Memory::Global && source.memory == Memory::Local),
            "`", target.name, "` can have no wide ", atomic_names[copy.atomic]);
    if (copy.from_block) {
      require(check(*copy.from_block) < Varies::Threads, "the threads of a block read from different blocks");
      require(source.memory == Memory::Shared && source.sharing == Sharing::Cluster && copy.count == 1, "`",
              source.name, "` is read from another block, and is not the cluster's");
      return;
    }
    const int bytes = copy.count * size_of(target.type);
    require(is_access_width(bytes), "a copy to `", target.name, "` is ", bytes, " bytes wide");
    require(!copy.async || (bytes >= 4 && target.memory == Memory::Shared && source.memory == Memory::Global),
            "an async copy to `", target.name, "` is not 4 bytes or more from global to shared memory");
    for (const Buffer* end : {&target, &source}) {
      require(!finished_ || alignment_of(*end) >= bytes, "`", end->name, "` is not aligned for a copy of ",
              bytes, " bytes");
    }
  }

  static void check(const AsyncCommit& /*commit*/) {}
  static void check(const AsyncWait& wait) { require(wait.pending >= 0, "a wait leaves a negative count"); }

  void check(const Barrier& barrier) {
    require(barrier.scope != Sharing::Thread, "a barrier is for one thread");
    for (const BufferId id : barrier.orders) (void)buffer(id);
    if (barrier.scope == Sharing::Grid) check_counter({barrier.counter, 0});
    require(barrier.scope != Sharing::Cluster || kernel_.cluster_blocks() > 1,
            "a cluster barrier has no cluster");
    meet(barrier.threads > 0                 ? Meeting::Warp
         : barrier.scope == Sharing::Grid    ? Meeting::Grid
         : barrier.scope == Sharing::Cluster ? Meeting::Cluster
                                             : Meeting::Block,
         "a barrier");
  }

  void check(const Arrive& arrive) {
    require(std::max(check_counter(arrive.counter), check(arrive.blocks)) < Varies::Threads,
            "the threads of a block disagree on where they arrive");
    meet(Meeting::Block, "an arrival");
    define(arrive.is_last, {.varies = Varies::Blocks});
  }

  void check(const Call& call) {
    require(function_ == nullptr, "a function calls another");
    require(call.function && call.function.index() < program_.functions.size(), "there is no function ",
            call.function.value);
    const Function& callee = program_.functions[call.function];
    require(call.arguments.size() == callee.parameters.size(), "`", callee.name, "` takes ",
            callee.parameters.size(), " arguments, not ", call.arguments.size());
    for (size_t at = 0; at < call.arguments.size(); ++at) {
      check(call.arguments[at]);
      const Buffer& argument = buffer(call.arguments[at].buffer);
      const Buffer& parameter = buffer(callee.parameters[at]);
      require(argument.type == parameter.type && argument.memory == parameter.memory, "`", argument.name,
              "` differs in type or memory from parameter `", parameter.name, "` of `", callee.name, "`");
    }
    const auto [entry, first] = callees_.try_emplace(call.function.value);
    if (first) {
      const Statement* const site = current_;
      entry->second = BodyVerifier(program_, finished_, kernel_, &callee, current_).run();
      current_ = site;
    }
    meet(entry->second, callee.name);
  }

  void check(const MagicZero& zero) {
    if (zero.refresh) {
      check(zero.symbol);
    } else {
      require(current_ == kernel_.body.data(), "the magic zero is not the kernel's first statement");
      define(zero.symbol, {});
    }
  }

  void check(const Intrinsic& intrinsic) {
    const IntrinsicTraits& traits = traits_of(intrinsic);
    const Operands operands = operands_of(intrinsic);
    require(function_ == nullptr, "a function has a ", traits.name);
    bool is_multicast = false;
    for (const PlaceOperand& place : operands.places) {
      if (writes(place.use)) check_written(place.element);
      check(place.element);
      is_multicast = is_multicast || place.reach.in_cluster;
    }
    for (const Expr& value : operands.values) check(value);
    if (const auto& map = operands.map) {
      require(std::cmp_less(*map, kernel_.maps.size()) &&
                  operands.values.size() == kernel_.maps[*map].extents.size() + (is_multicast ? 1 : 0),
              "a box does not fit its map");
    }
    if (traits.needs_whole_warp) meet(Meeting::Warp, traits.name);
  }

  Varies check_counter(const Element& counter) {
    const Varies varies = check(counter);
    const Buffer& held = buffer(counter.buffer);
    require(held.memory == Memory::Global && held.type == DType::I32, "`", held.name, "` is not a counter");
    return varies;
  }

  void check_written(const Element& element) {
    check(element);
    require(buffer(element.buffer).role != Role::Input, "input `", buffer(element.buffer).name,
            "` is written");
  }

  Varies check(const Element& element) {
    const Buffer& accessed = buffer(element.buffer);
    require(in_scope_[element.buffer.index()], "`", accessed.name,
            accessed.memory == Memory::Global ? "` is not among the parameters" : "` is out of scope");
    return check(element.index);
  }

  Varies check_whole(const Value& value) {
    if (!seen_.empty()) seen_ = {};
    return check(value);
  }

  Varies check(const Value& value) {
    require(value != nullptr, "a value is missing");
    switch (value->kind) {
      case ValueKind::Constant: return Varies::Never;
      case ValueKind::Index: return check(value->index);
      case ValueKind::Scalar: check_scalar(*value); return Varies::Never;
      case ValueKind::Load: {
        const Varies varies = check(Element{value->buffer, value->index});
        const Buffer& source = buffer(value->buffer);
        require(source.type == value->type, "`", source.name, "` is loaded as ", name_of(value->type));
        if (source.memory == Memory::Local) return Varies::Threads;
        return std::max(varies, source.memory == Memory::Shared ? Varies::Blocks : Varies::Never);
      }
      case ValueKind::Apply: break;
    }
    const bool shared = value.use_count() > 1;
    if (const auto found = seen_.find(value.get()); found != seen_.end()) return found->second;
    Varies varies = Varies::Never;
    for (const Value& operand : value->operands) varies = std::max(varies, check(operand));
    const std::string fault = type_fault(*value);
    require(fault.empty(), fault);
    if (joins_lanes(value->primitive)) meet(Meeting::Warp, "a shuffle");
    if (shared) seen_.emplace(value.get(), varies);
    return varies;
  }

  void check_scalar(const ValueNode& node) const {
    require(function_ == nullptr, "a function reads a run-time scalar");
    const auto scalar = std::ranges::find(program_.scalars, node.scalar, &Scalar::tensor);
    require(scalar != program_.scalars.end(), "tensor ", node.scalar.value, " is not a run-time scalar");
    require(scalar->type == node.type, "`", scalar->name, "` is read as ", name_of(node.type));
    require(!finished_ || std::ranges::contains(kernel_.scalars, node.scalar), "`", scalar->name,
            "` is not among the parameters");
  }

  Varies check(const Expr& expr) {
    if (expr.is_constant()) return Varies::Never;
    Varies varies = Varies::Never;
    for_each_symbol(expr, [&](const Expr& found) { varies = std::max(varies, check(found.symbol())); });
    return varies;
  }

  Varies check(const Symbol& symbol) {
    switch (symbol.kind) {
      case SymbolKind::Size:
        require(!finished_ || std::ranges::any_of(kernel_.sizes,
                                                  [&](const Expr& size) { return size.symbol().is(symbol); }),
                "size `", symbol.name, "` is not among the parameters");
        return Varies::Never;
      case SymbolKind::Launch: require(!finished_, "`", symbol.name, "` is left"); return Varies::Never;
      case SymbolKind::Hardware:
        if (finished_ ? kernel_.launch.at(symbol.id).is(1) : symbol.extent && symbol.extent->is(1))
          return Varies::Never;
        return is_thread(static_cast<Parallel>(symbol.id)) ? Varies::Threads : Varies::Blocks;
      case SymbolKind::Index: break;
    }
    const auto found = indices_.find(symbol.id);
    require(found != indices_.end(), "index `", symbol.name, "` is out of scope");
    return found->second.varies;
  }

  void meet(Meeting meeting, std::string_view what) {
    meeting_ = std::max(meeting_, meeting);
    if (meeting == Meeting::None) return;
    for (const Condition& condition : conditions_) {
      if (condition.varies < (meeting >= Meeting::Cluster ? Varies::Blocks : Varies::Threads)) continue;
      if (meeting == Meeting::Warp && !splits_a_warp(condition.expr)) continue;
      violated(cat(what, " depends on `", to_string(condition.expr), "`, so not all threads reach it"));
    }
  }

  /// Looks for a witness in the first two warps, so that `threadIdx.x < 32` may guard a shuffle. What it
  /// cannot show is left to the simulator.
  [[nodiscard]] bool splits_a_warp(const Expr& condition) const {
    if (!finished_) return false;
    const Expr& width = kernel_.launch[index_of(Parallel::TIDx)];
    const Expr& height = kernel_.launch[index_of(Parallel::TIDy)];
    const Expr threads = width * height * kernel_.launch[index_of(Parallel::TIDz)];
    if (!threads.is_constant()) return false;
    int64_t thread = 0;
    bool from_data = false;
    const std::function<int64_t(const Symbol&)> value_of = [&](const Symbol& symbol) -> int64_t {
      if (symbol.kind == SymbolKind::Hardware && is_thread(static_cast<Parallel>(symbol.id))) {
        const std::array<int64_t, 3> position = {thread % width.constant(),
                                                 thread / width.constant() % height.constant(),
                                                 thread / width.constant() / height.constant()};
        return position[symbol.id - index_of(Parallel::TIDx)];
      }
      if (symbol.kind == SymbolKind::Index) {
        const IndexInfo& info = indices_.at(symbol.id);
        if (info.definition) return evaluate(*info.definition, value_of);
        from_data = from_data || info.varies == Varies::Threads;
      }
      return symbol.kind == SymbolKind::Size ? symbol.multiple : 0;
    };
    bool first_lane = false;
    for (; thread < std::min<int64_t>(threads.constant(), 2 * warp_size); ++thread) {
      const bool holds = evaluate(condition, value_of) != 0;
      if (thread % warp_size == 0) first_lane = holds;
      if (holds != first_lane || from_data) return true;
    }
    return false;
  }

  const Program& program_;
  bool finished_;
  const Kernel& kernel_;
  const Function* function_;
  const Statement*& current_;
  std::vector<bool> in_scope_;
  std::vector<BufferId> allocated_;
  std::unordered_map<uint64_t, IndexInfo> indices_;
  std::vector<uint64_t> defined_;
  std::vector<Condition> conditions_;
  std::unordered_map<const ValueNode*, Varies> seen_;
  std::unordered_map<int32_t, Meeting> callees_;
  Meeting meeting_ = Meeting::None;
};

bool is_of_sizes(const Expr& expr, bool finished) {
  return !mentions(expr, [finished](const Symbol& symbol) {
    return symbol.kind != SymbolKind::Size && (finished || symbol.kind != SymbolKind::Launch);
  });
}

void check_buffers(const Program& program, bool finished) {
  for (const Buffer& buffer : program.buffers) {
    require(buffer.memory != Memory::Auto, "`", buffer.name, "` has no memory");
    require(
        buffer.memory == Memory::Global || buffer.role == Role::Temporary || buffer.role == Role::Parameter,
        "`", buffer.name, "` must be global");
    require(is_of_sizes(buffer.size, finished), "the size of `", buffer.name, "` is not of sizes alone");
    require(buffer.alignment == 0 || buffer.alignment == 1 || is_access_width(buffer.alignment) ||
                (buffer.memory == Memory::Shared && swizzle_alignment % buffer.alignment == 0),
            "`", buffer.name, "` asks for an alignment of ", buffer.alignment);
    if (!buffer.reuses) continue;
    require(buffer.reuses.index() < program.buffers.size(), "`", buffer.name, "` reuses no buffer");
    const Buffer& owner = program.buffers[buffer.reuses];
    require(!owner.reuses && owner.memory == buffer.memory &&
                (buffer.memory != Memory::Local || owner.type == buffer.type) &&
                !less(owner.size * size_of(owner.type), buffer.size * size_of(buffer.type)).is(1),
            "`", buffer.name, "` cannot reuse `", owner.name, "`");
  }
  for (const BufferId id : program.arguments) {
    require(id.index() < program.buffers.size() && is_input_or_output(program.buffers[id].role),
            "an argument is neither an input nor an output");
  }
}

void check_launch(const Kernel& kernel, bool finished) {
  for (const Expr& size : kernel.launch) {
    require(is_of_sizes(size, finished), "a launch size is not of sizes alone");
  }
  for (const Expr& size : kernel.sizes) {
    require(size.kind() == ExprKind::Symbol && size.symbol().kind == SymbolKind::Size,
            "a parameter is not a size");
  }
}

}  // namespace

Result<void> verify(const ir::Program& program, bool finished) {
  const Statement* current = nullptr;
  const Kernel* within = nullptr;
  try {
    require(program.index_type == DType::I32 || program.index_type == DType::I64, "indices are not integers");
    check_buffers(program, finished);
    for (const Kernel& kernel : program.kernels) {
      within = &kernel;
      check_launch(kernel, finished);
      BodyVerifier(program, finished, kernel, nullptr, current).run();
    }
  } catch (const Failure& failure) {
    Diagnostic bug = failure.why.front();
    if (within != nullptr) bug.message += cat(", in kernel `", within->name, "`");
    if (current != nullptr) bug.highlights.push_back(current->origin);
    return std::unexpected(std::move(bug));
  }
  return {};
}

}  // namespace fusescope
