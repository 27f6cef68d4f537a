#include "analysis/timeline/lives.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace fusescope::timeline {
namespace {

std::vector<Level> levels_of(std::span<const Life> lives,
                             const std::function<double(ir::BufferId)>& amount_of) {
  std::map<double, double> changes;
  for (const Life& life : lives) {
    changes[life.begin] += amount_of(life.buffer);
    changes[life.end] -= amount_of(life.buffer);
  }
  std::vector<Level> levels;
  double amount = 0;
  levels.reserve(changes.size());
  for (const auto& [time, change] : changes) levels.push_back({time, amount += change});
  return levels;
}

}  // namespace

void LifeLog::note(std::span<const Touch> touches, bool is_first_role, double begin, double end) {
  for (const Touch& touch : touches) {
    const ir::Buffer& buffer = program_.buffers[touch.buffer];
    const bool is_local = buffer.memory == Memory::Local;
    if (is_local && !is_first_role) continue;
    // One array takes over another's registers element by element, so they never need room for both.
    const double from = is_local ? (begin + end) / 2 : begin;
    const double until = is_local ? from : end;
    // A pipeline's stages are allocated once, and filled again and again.
    const bool is_refilled = buffer.stages > 1 || buffer.tma_use == ir::TmaUse::Filled;
    const auto [latest, is_new] =
        latest_.try_emplace({touch.buffer, touch.stage, is_refilled ? 0 : touch.allocation}, lives_.size());
    if (is_new || (is_refilled && touch.writes && lives_[latest->second].is_read)) {
      latest->second = lives_.size();
      lives_.push_back({{touch.buffer, touch.stage, from, from, from, from}});
    }
    auto& [life, is_read] = lives_[latest->second];
    life.end = std::max(life.end, until);
    if (is_read) continue;
    is_read = !touch.writes;
    if (touch.writes) life.filled = std::max(life.filled, until);
    life.first_read = is_read ? std::max(from, life.filled) : life.end;
  }
}

void LifeLog::finish(Timeline& timeline) {
  for (const auto& [life, is_read] : lives_) {
    const bool is_local = program_.buffers[life.buffer].memory == Memory::Local;
    if (!is_local || life.end > life.begin) (is_local ? timeline.registers : timeline.shared).push_back(life);
  }
}

double registers_of(const ir::Buffer& buffer) {
  return std::ceil(static_cast<double>(buffer.size.constant()) * size_of(buffer.type) / 4);
}

std::vector<Level> live_registers(const Timeline& timeline, const ir::Program& program) {
  return levels_of(timeline.registers, [&](ir::BufferId id) { return registers_of(program.buffers[id]); });
}

std::vector<Level> live_shared_bytes(const Timeline& timeline, const ir::Program& program,
                                     const SizeValues& sizes) {
  return levels_of(timeline.shared, [&](ir::BufferId id) {
    const ir::Buffer& buffer = program.buffers[id];
    return static_cast<double>(evaluate(buffer.size, sizes)) / buffer.stages * size_of(buffer.type);
  });
}

double peak_of(std::span<const Level> levels) {
  return levels.empty() ? 0 : std::ranges::max(levels, {}, &Level::amount).amount;
}

}  // namespace fusescope::timeline
