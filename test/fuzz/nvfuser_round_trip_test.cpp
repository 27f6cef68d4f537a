// Random fusions, exported as nvFuser scripts and imported again.
#include <gtest/gtest.h>

#include "base/text.h"
#include "formats/nvfuser/export.h"
#include "formats/nvfuser/import.h"
#include "fusion/text.h"
#include "fuzz/draft.h"
#include "reference/check.h"
#include "support/fusions.h"

namespace fusescope::fuzz {
namespace {

/// Holds what `copy` computes against the bounds of `original`, on the same data.
void expect_same_values(const Fusion& original, const Fusion& copy) {
  ASSERT_EQ(copy.inputs.size(), original.inputs.size());
  ASSERT_EQ(copy.outputs.size(), original.outputs.size());
  Reference expected(original, value_of(generate_inputs(original, 1)));
  Inputs inputs;
  for (size_t at = 0; at < copy.inputs.size(); ++at) {
    ASSERT_EQ(copy.tensors[copy.inputs[at]].dtype, expected.inputs()[at].dtype);
    inputs.push_back(value_of(fit_input(copy, copy.inputs[at], expected.inputs()[at])));
  }
  Reference computed(copy, std::move(inputs));
  std::vector<HostTensor> outputs = blank_outputs(original, expected.inputs());
  for (size_t at = 0; at < outputs.size(); ++at) {
    const HostTensor result = value_of(computed.tensor(copy.outputs[at].tensor));
    ASSERT_EQ(result.dtype, outputs[at].dtype);
    ASSERT_EQ(result.shape, outputs[at].shape);
    EXPECT_EQ(static_cast<bool>(copy.outputs[at].overwrites),
              static_cast<bool>(original.outputs[at].overwrites));
    EXPECT_EQ(copy.outputs[at].stride_order, original.outputs[at].stride_order);
    outputs[at] = converted(result, result.dtype, outputs[at].strides);
  }
  for (const Diagnostic& fault : value_of(check_outputs(original, expected, outputs)).faults)
    ADD_FAILURE() << to_string(fault);
}

TEST(NvfuserRoundTrip, GivesTheSameFusionAndWithoutItsCommentTheSameValues) {
  constexpr int cases = 400;
  int exported = 0;
  for (int seed = 0; seed < cases; ++seed) {
    Dice dice(seed);
    const Draft draft = random_fusion(dice);
    const FusionFile file = {.fusion = draft.fusion, .schedule = {"inline_most"}};
    const Result<std::string> script = nvfuser::export_script(file);
    if (!script) {
      EXPECT_EQ(script.error().code, "not-in-nvfuser");
      continue;
    }
    ++exported;
    SCOPED_TRACE(cat("seed ", seed, ":\n", *script));
    EXPECT_EQ(to_json(value_of(nvfuser::import_script(*script))), to_json(file));
    const Result<FusionFile> from_code = nvfuser::import_script(script->substr(0, script->find("\n#")));
    EXPECT_TRUE(from_code) << to_string(from_code.error());
    if (!from_code) continue;
    for (const Diagnostic& note : from_code->notes) ADD_FAILURE() << to_string(note);
    if (draft.huge.empty()) expect_same_values(file.fusion, from_code->fusion);
  }
  EXPECT_GT(exported, cases / 2);
}

}  // namespace
}  // namespace fusescope::fuzz
