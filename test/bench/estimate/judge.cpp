#include "bench/estimate/judge.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <ranges>

#include "base/text.h"
#include "support/fusions.h"

namespace fusescope::bench {
namespace {

using estimate::Constants;

/// Equal values share the mean of their ranks.
std::vector<double> centred_ranks(const std::vector<double>& values) {
  std::vector<double> ranks;
  for (const double value : values) {
    double& rank = ranks.emplace_back();
    for (const double other : values) rank += other < value ? 0.5 : other > value ? -0.5 : 0;
  }
  return ranks;
}

double rank_correlation(const std::vector<double>& a, const std::vector<double>& b) {
  const auto dot = [](const std::vector<double>& x, const std::vector<double>& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  const std::vector<double> x = centred_ranks(a);
  const std::vector<double> y = centred_ranks(b);
  return dot(x, y) / std::max(std::sqrt(dot(x, x) * dot(y, y)), 1e-9);
}

/// One that has the H100's limits.
estimate::Card card_called(const std::string& name) {
  static std::map<std::string, Target> targets;
  Target& target = targets.try_emplace(name, default_target()).first->second;
  target.card = name;
  return estimate::card_of(target);
}

}  // namespace

std::vector<CountedCase> counted(const std::vector<Case>& cases, bool compiled) {
  std::vector<CountedCase> all;
  for (const Case& one : cases) {
    if (one.time_us <= 0) continue;
    const ir::Program program = value_of(lowered_case(one)).program;
    std::vector<std::optional<RegisterUse>> used;
    for (const MeasuredKernel& kernel : one.kernels) {
      if (compiled)
        used.emplace_back(RegisterUse{kernel.registers, kernel.spill_store_bytes + kernel.spill_load_bytes});
    }
    ensure(one.kernels.size() == program.kernels.size(),
           cat("the steps of ", one.workload, " now give other kernels: measure anew").c_str());
    all.push_back({{estimate::count_work(program, one.sizes, default_target(), {used}), one.time_us,
                    card_called(one.card)},
                   one});
  }
  return all;
}

Accuracy accuracy_of(std::span<const CountedCase> cases, const Constants& constants) {
  const auto is_alike = [](const CountedCase& a, const CountedCase& b) {
    return a.measured.workload == b.measured.workload && a.measured.sizes == b.measured.sizes;
  };
  std::vector<double> errors;
  double correlations = 0;
  double regrets = 0;
  int groups = 0;
  std::vector<double> all_estimates;
  std::vector<double> all_times;
  for (const auto group : cases | std::views::chunk_by(is_alike)) {
    std::vector<double> estimates;
    std::vector<double> times;
    for (const CountedCase& one : group) {
      estimates.push_back(one.estimate_us(constants));
      times.push_back(one.measured.time_us);
      errors.push_back(std::abs(estimates.back() / times.back() - 1));
    }
    all_estimates.insert(all_estimates.end(), estimates.begin(), estimates.end());
    all_times.insert(all_times.end(), times.begin(), times.end());
    if (times.size() < 2) continue;
    correlations += rank_correlation(estimates, times);
    regrets +=
        std::log(times[std::ranges::min_element(estimates) - estimates.begin()] / std::ranges::min(times));
    ++groups;
  }
  ensure(!errors.empty(), "no case has been measured");
  std::ranges::sort(errors);
  const auto is_near = [](const auto& pair) {
    return std::abs(std::log2(std::get<0>(pair) / std::get<1>(pair))) <= 1;
  };
  groups = std::max(groups, 1);
  return {errors[errors.size() / 2],
          errors[errors.size() * 9 / 10],
          correlations / groups,
          rank_correlation(all_estimates, all_times),
          static_cast<double>(std::ranges::count_if(std::views::zip(all_estimates, all_times), is_near)) /
              static_cast<double>(errors.size()),
          std::exp(regrets / groups)};
}

Constants fit(std::span<const CountedCase> cases) {
  const std::vector<estimate::TimedWork> timed(cases.begin(), cases.end());
  const Constants best = estimate::fit_constants(timed);
  for (const auto& [name, member] : estimate::named_constants())
    std::printf("X(%s, %.3g)\n", std::string(name).c_str(), best.*member);
  return best;
}

}  // namespace fusescope::bench
