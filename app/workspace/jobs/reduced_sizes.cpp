#include "workspace/jobs/reduced_sizes.h"

#include <algorithm>
#include <cmath>

#include "driver/sizing.h"
#include "lower/lower.h"
#include "viz/tensor_text.h"

namespace fusescope {
namespace {

double statements_run(const ir::Block& block, const SizeValues& sizes) {
  double count = 0;
  for (const ir::Statement& statement : block) {
    if (const auto* loop = statement.as<ir::For>()) {
      const int64_t trips = viz::value_of(loop->extent, sizes).value_or(1);
      count += static_cast<double>(trips) * statements_run(loop->body, sizes);
    } else if (const auto* branch = statement.as<ir::If>()) {
      count += std::max(statements_run(branch->then, sizes), statements_run(branch->otherwise, sizes));
    } else if (statement.as<ir::Allocate>() == nullptr) {
      count += 1;
    }
  }
  return count;
}

std::optional<Reduced> with_work(Result<Schedule> schedule, const Target& target) {
  if (!schedule) return std::nullopt;
  const Result<Lowered> lowered = lower(*schedule, target);
  if (!lowered || !lowered->problems.empty()) return std::nullopt;
  const double work = serial_work(lowered->program, schedule->fusion->size_values(), target);
  return Reduced{std::move(*schedule), work};
}

}  // namespace

double serial_work(const ir::Program& program, const SizeValues& sizes, const Target& target) {
  double work = 0;
  for (const ir::Kernel& kernel : program.kernels) {
    double blocks = 1;
    double threads = 1;
    for (const Parallel dimension : launch_dimensions) {
      (is_block(dimension) ? blocks : threads) *=
          static_cast<double>(evaluate(kernel.launch[index_of(dimension)], sizes));
    }
    const double resident = std::clamp<double>(target.max_threads_per_multiprocessor / threads, 1,
                                               target.max_blocks_per_multiprocessor);
    work += statements_run(kernel.body, sizes) * std::ceil(blocks / (resident * target.multiprocessors));
  }
  return work;
}

Result<Schedule> resized(const Schedule& schedule, std::string_view size, int64_t value) {
  Result<Fusion> fusion = with_size(*schedule.fusion, size, value);
  if (!fusion) return std::unexpected(fusion.error());
  if (const Result<void> fits = check_sizes(*fusion); !fits) return std::unexpected(fits.error());
  return replayed_on(schedule, std::move(*fusion));
}

std::optional<Reduced> reduce_work(const Schedule& schedule, const Target& target, double most_work) {
  std::optional<Reduced> best = with_work(schedule, target);
  if (!best) return std::nullopt;
  const double full_work = best->work;
  for (const Size& size : schedule.fusion->sizes) {
    for (int64_t value = size.value / 2; value >= 1 && best->work > most_work; value /= 2) {
      std::optional<Fusion> halved =
          resized_for_test(*best->schedule.fusion, std::array{Size{size.name, value}});
      if (!halved) break;
      std::optional<Reduced> smaller = with_work(replayed_on(best->schedule, *std::move(halved)), target);
      if (!smaller || smaller->work > 0.9 * best->work) break;
      best = std::move(smaller);
    }
  }
  return best->work < full_work ? best : std::nullopt;
}

}  // namespace fusescope
