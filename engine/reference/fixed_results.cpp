#include "reference/fixed_results.h"

#include "base/stack.h"
#include "reference/evaluator.h"

namespace fusescope {
namespace {

Fixed fixed_within(const Bounds& any, DType type) {
  if (is_whole(type)) return any.least == any.most ? Fixed::Value : Fixed::No;
  if (is_complex(type)) return any.radius == 0 ? Fixed::Value : Fixed::No;
  if (reference::only_nan(any)) return Fixed::Value;
  return any.low != any.high ? Fixed::No : any.maybe_nan ? Fixed::ValueOrNan : Fixed::Value;
}

}  // namespace

Fixed fixed_for_any_input(const Fusion& fusion, const Output& output, const std::stop_token& stop) {
  // About a second.
  constexpr int64_t most_visits = int64_t{1} << 24;
  const std::vector<Generator> generators = generators_for(fusion, 0);
  const std::vector<InputSource> sources(generators.begin(), generators.end());
  reference::Evaluator evaluator(fusion, sources);
  if (evaluator.total_work() > most_visits) return Fixed::No;
  evaluator.stop = stop;
  evaluator.worst_case = true;
  evaluator.forget_inputs();
  Fixed all = Fixed::Value;
  call_with_stack(evaluator.stack_bytes(), [&] {
    const int64_t count = element_count(evaluator.shape(output.tensor));
    for (int64_t index = 0; index < count && all != Fixed::No; ++index) {
      const Bounds any = evaluator.element(output.tensor, index);
      if (output.overwrites && any.identity == evaluator.element(output.overwrites, index).identity) continue;
      if (const Fixed one = fixed_within(any, fusion.tensors[output.tensor].dtype); one != Fixed::Value)
        all = one;
    }
  });
  return all;
}

}  // namespace fusescope
