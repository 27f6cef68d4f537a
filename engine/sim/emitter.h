// Collects a kernel's instructions, and hands out its registers and sites.
#pragma once
#include <limits>
#include <utility>

#include "sim/code.h"
#include "sim/shadow.h"

namespace fusescope::sim {

/// Keeps the code of each enclosing loop and branch apart, so that what does not depend on the inner ones
/// can still be added in front of them.
class Emitter {
 public:
  Emitter(KernelCode& code, std::vector<Site>& sites) : code_(code), sites_(sites), levels_(1) {}

  [[nodiscard]] int width() const { return code_.width; }

  Register reserve(int64_t bytes) {
    constexpr int64_t alignment = 16;
    const int64_t at = std::ssize(code_.frame);
    ensure(bytes < std::numeric_limits<int32_t>::max() - at, "a warp's registers are too many to simulate");
    code_.frame.resize(at + ((bytes + alignment - 1) / alignment * alignment));
    return static_cast<Register>(at);
  }
  /// Where to put what a register holds at the start.
  std::byte* initial(Register where) { return code_.frame.data() + where; }

  [[nodiscard]] int level() const { return static_cast<int>(levels_.size()) - 1; }
  void open() { levels_.emplace_back(); }
  std::vector<Instruction> close() {
    std::vector<Instruction> inner = std::move(levels_.back());
    levels_.pop_back();
    return inner;
  }
  void emit(const Instruction& instruction) { levels_.back().push_back(instruction); }
  void emit(const std::vector<Instruction>& instructions) {
    levels_.back().insert(levels_.back().end(), instructions.begin(), instructions.end());
  }
  void hoist(const Instruction& instruction, int level) { levels_[level].push_back(instruction); }

  /// A new site within the present statement.
  uint32_t site(ir::BufferId buffer = {}, Expr index = {}) {
    ensure(sites_.size() < max_sites, "the program is too long to simulate");
    sites_.push_back({statement, call, buffer, std::move(index)});
    return static_cast<uint32_t>(sites_.size() - 1);
  }

  const ir::Statement* statement = nullptr;
  const ir::Statement* call = nullptr;

 private:
  KernelCode& code_;
  std::vector<Site>& sites_;
  std::vector<std::vector<Instruction>> levels_;
};

}  // namespace fusescope::sim
