// Schedules to draw, and a simulation that says what each thread really wrote.
#pragma once
#include <gmock/gmock.h>

#include <cstring>

#include "autoschedule/auto_schedule.h"
#include "formats/fusion_file.h"
#include "sim/arguments.h"
#include "sim/observer.h"
#include "support/schedules.h"
#include "support/tiled_matmuls.h"

namespace fusescope {

struct Drawn {
  std::shared_ptr<const Schedule> schedule;
  std::shared_ptr<const Lowered> lowered;

  [[nodiscard]] const Fusion& fusion() const { return *schedule->fusion; }
  [[nodiscard]] const ir::Program& program() const { return lowered->program; }
};

inline Drawn drawn(Schedule schedule) {
  auto lowered = std::make_shared<const Lowered>(value_of(lower(schedule, default_target())));
  return {std::make_shared<const Schedule>(std::move(schedule)), std::move(lowered)};
}

inline Drawn drawn_by_auto(Fusion fusion) {
  return drawn(value_of(auto_schedule(scheduled(std::move(fusion)), default_target())).schedule);
}

/// With its own steps, or else Auto's.
inline Drawn drawn_file(const std::string& path, const SizeValues& sizes = {}) {
  FusionFile file = value_of(load_fusion_file(path));
  for (const auto& [name, value] : sizes) file.fusion = value_of(with_size(file.fusion, name, value));
  return file.schedule.empty() ? drawn_by_auto(file.fusion) : drawn(scheduled(file.fusion, file.schedule));
}

/// Two warpgroups take its tiles in turn.
inline Drawn drawn_pingpong() {
  return drawn(
      scheduled("size M = 330; size N = 136; size K = 400; input a bf16[M, K]; input b bf16[N, K]; y = "
                "linear(a, b); output y",
                wgmma_steps({"warp_specialize y_sums", "pingpong y_sums"})));
}

struct Write {
  int kernel = 0;
  int64_t block = 0;
  int thread = 0;
  ir::BufferId buffer;
  int64_t offset = 0;
  float value = 0;  ///< Only of a plain store of f32 on the chip.
};

class WriteLog final : public sim::Observer {
 public:
  WriteLog(const Drawn& drawn, const Inputs& inputs, std::function<bool(const ir::Buffer&)> is_wanted)
      : program_(drawn.program()), is_wanted_(std::move(is_wanted)) {
    std::vector<HostTensor> outputs = blank_outputs(drawn.fusion(), inputs);
    const Result<void> ran =
        simulate(program_, bind_arguments(program_, drawn.fusion(), inputs, outputs), {.observer = this});
    EXPECT_TRUE(ran) << to_string(ran.error());
  }

  bool watches(const ir::Kernel& kernel) override {
    kernel_ = static_cast<int>(&kernel - program_.kernels.data());
    return true;
  }

  void wrote(sim::Warp& warp, const sim::Probe& probe, const sim::Instruction& store) override {
    const sim::Array& array = sim::written_array(store);
    if (!is_wanted_(program_.buffers[array.buffer])) return;
    const bool has_value = probe.statement->as<ir::Intrinsic>() == nullptr &&
                           array.memory != Memory::Global &&
                           program_.buffers[array.buffer].type == DType::F32;
    sim::for_each_written(store, warp, [&](int lane, int64_t first, int64_t count) {
      for (int64_t offset = first; offset < first + count; ++offset) {
        Write& write =
            writes.emplace_back(kernel_, warp.block->id, warp.first_thread + lane, array.buffer, offset);
        if (!has_value) continue;
        std::memcpy(&write.value,
                    array.memory == Memory::Local
                        ? warp.at<std::byte>(array.data) + (((offset * warp.width) + lane) * 4)
                        : warp.block->shared[array.region].data + (offset * 4),
                    4);
      }
    });
  }

  std::vector<Write> writes;

 private:
  const ir::Program& program_;
  std::function<bool(const ir::Buffer&)> is_wanted_;
  int kernel_ = 0;
};

}  // namespace fusescope
