#include "analysis/cost/fit.h"

#include <cmath>

namespace fusescope::estimate {
namespace {

/// Of the logarithms: squared while they are small, and linear beyond, so that outliers pull little.
double misfit(std::span<const TimedWork> timed, const Constants& constants) {
  double sum = 0;
  for (const TimedWork& one : timed)
    sum += std::hypot(std::log(one.estimate_us(constants) / one.time_us), 0.05);
  for (const NamedConstant& named : named_constants())
    sum += 0.4 * std::pow(std::log(constants.*named.member / Constants{}.*named.member), 2);
  return sum;
}

}  // namespace

double TimedWork::estimate_us(const Constants& constants) const {
  double time = 0;
  for (const KernelWork& kernel : kernels) time += predict(kernel, card, constants).time_us;
  return time;
}

Constants fit_constants(std::span<const TimedWork> timed) {
  constexpr int rounds = 50;
  const std::span<const NamedConstant> names = named_constants();
  Constants best;
  double least = misfit(timed, best);
  std::vector<double> steps(names.size(), 0.3);
  for (int round = 0; round < rounds; ++round) {
    for (size_t k = 0; k < names.size(); ++k) {
      Constants tried = best;
      tried.*names[k].member *= std::exp(steps[k]);
      const double now = misfit(timed, tried);
      steps[k] *= now < least ? 1.5 : std::abs(steps[k]) > 0.01 ? -0.7 : -1;
      if (now < least) std::tie(best, least) = std::pair(tried, now);
    }
  }
  return best;
}

std::vector<double> relative_errors(std::span<const TimedWork> timed, const Constants& constants) {
  std::vector<double> errors;
  for (const TimedWork& one : timed) errors.push_back(std::abs(one.estimate_us(constants) / one.time_us - 1));
  std::ranges::sort(errors);
  return errors;
}

}  // namespace fusescope::estimate
