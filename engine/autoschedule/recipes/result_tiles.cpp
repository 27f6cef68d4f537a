#include "autoschedule/recipes/result_tiles.h"

#include <algorithm>

#include "schedule/nest.h"

namespace fusescope::autoschedule {

bool has_aligned_rows(const StepWriter& writer, const Matmul& matmul, StageId last) {
  const Schedule& schedule = writer.now();
  const ScheduledTensor& result = schedule.tensors[schedule.stages[last].tensor()];
  const Traffic traffic = traffic_of(writer, last);
  const Stream& stores = traffic.streams.back();
  const Domain& domain = writer.domain(last);
  const Domain& own = writer.domain(matmul.stage);
  const auto is_aligned = [&](AxisId axis) {
    return !axis || axis == domain.logical.back() || stores.stride[axis] * stores.element_bytes % 16 == 0;
  };
  const auto reads_plainly = [&](const Stream& stream) {
    return stream.tensor != schedule.stages[matmul.stage].tensor() || stream.stride == stores.stride;
  };
  return !(result.output && schedule.fusion->output_of(result.output)->overwrites) &&
         own.logical.back() == matmul.n && own.logical[own.logical.size() - 2] == matmul.m &&
         result.shape == schedule.tensors[schedule.stages[matmul.stage].tensor()].shape &&
         result.shape.size() <= 5 && stores.element_bytes >= 2 && stores.element_bytes <= 4 &&
         stores.stride[domain.logical.back()] == 1 &&
         writer.extent(last, domain.logical.back()) * stores.element_bytes % 16 == 0 &&
         std::ranges::all_of(domain.logical, is_aligned) &&
         std::ranges::all_of(traffic.streams, reads_plainly);
}

bool is_read_only_by(const Schedule& schedule, const Matmul& matmul, StageId reader) {
  return !schedule.is_output(matmul.stage) &&
         std::ranges::all_of(schedule.nest->stages[matmul.stage].uses,
                             [&](const Use& use) { return use.reader == reader; });
}

int tiled_result_bytes(const StepWriter& writer, const Matmul& matmul) {
  const Schedule& schedule = writer.now();
  const StageId last = matmul.epilogue.empty() ? matmul.stage : matmul.epilogue.back();
  const bool suits = matmul.epilogue.size() <= 1 &&
                     (last == matmul.stage || is_read_only_by(schedule, matmul, last)) &&
                     has_aligned_rows(writer, matmul, last);
  return suits ? size_of(schedule.tensors[schedule.stages[last].tensor()].dtype) : 0;
}

StageId result_stage(StepWriter& writer, Matmul& matmul) {
  if (matmul.epilogue.empty()) {
    matmul.epilogue = {writer.cache_before(matmul.stage, "_sums", "The sums stay in registers.")};
  } else {
    writer.spread(matmul.stage, matmul.epilogue);
  }
  return matmul.epilogue.back();
}

}  // namespace fusescope::autoschedule
