// Runs hand-built kernels in the simulator.
#pragma once
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <numeric>

#include "kernel/sketch.h"
#include "sim/simulate.h"
#include "tensor/host_tensor.h"

namespace fusescope::sketch {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class Rig : public Sketch, public testing::Test {
 public:
  SimOptions options;
  SimArguments arguments;

  /// "ok", or what went wrong. Element i of every input starts as i.
  std::string outcome() {
    arguments.buffers.clear();
    for (const BufferId id : program.arguments) {
      const Buffer& buffer = program.buffers[id];
      const int64_t size = evaluate(buffer.size, arguments.sizes);
      HostTensor& tensor = memory_[id] = HostTensor::zeros(buffer.type, {size});
      for (int64_t at = 0; at < size && buffer.role != Role::Output; ++at) tensor.set(at, at);
      arguments.buffers.emplace_back(tensor.bytes);
    }
    const Result<void> result = simulate(program, arguments, options);
    return result ? "ok" : to_string(result.error());
  }

  [[nodiscard]] const HostTensor& contents(BufferId argument) const { return memory_.at(argument); }
  [[nodiscard]] std::vector<double> values(BufferId argument) const {
    std::vector<double> all(contents(argument).element_count());
    for (size_t at = 0; at < all.size(); ++at) all[at] = contents(argument).real(static_cast<int64_t>(at));
    return all;
  }

  Block& body() { return program.kernels.back().body; }

 private:
  std::map<BufferId, HostTensor> memory_;
};

inline Statement wide_copy(Element target, Element source, int count, bool async = false) {
  return {Copy{std::move(target), std::move(source), count, async}};
}

}  // namespace fusescope::sketch
