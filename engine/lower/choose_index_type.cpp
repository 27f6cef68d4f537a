#include <algorithm>
#include <unordered_set>

#include "lower/passes.h"

namespace fusescope::lowering {

void choose_index_type(Lowering& lowering) {
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  std::vector<Expr> values;
  std::unordered_set<Expr, ExprHash> seen;
  const auto add = [&](const Expr& value) {
    if (seen.insert(value).second) values.push_back(value);
  };
  for (const ir::Buffer& buffer : lowering.program.buffers) add(buffer.size);
  for (const Expr& value : lowering.large_values) add(value);
  const bool fits = std::ranges::all_of(
      values, [&](const Expr& value) { return std::abs(lowering.value_of(value)) <= most; });
  lowering.program.index_type = fits && !lowering.options.general ? DType::I32 : DType::I64;
  lowering.result.loop_nest.index_type = lowering.program.index_type;
  if (lowering.program.index_type == DType::I64) return;
  Expr all_fit = 1;
  for (const Expr& value : values) all_fit = both(all_fit, less_equal(value, most));
  lowering.require(all_fit, "indices have 32 bits");
}

}  // namespace fusescope::lowering
