// Scripts for tests, and what they import as.
#pragma once
#include <gmock/gmock.h>

#include "base/text.h"
#include "formats/nvfuser/import.h"
#include "reference/reference.h"
#include "support/fusions.h"

namespace fusescope {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

/// The body's lines start at line 3.
inline std::string script_of(std::string_view inputs, std::string_view body) {
  return cat("inputs = [", inputs, "]\nwith FusionDefinition() as fd:\n  ", join(lines_of(body), "\n  "),
             "\nfd.execute(inputs)\n");
}

inline FusionFile imported(std::string_view script, const nvfuser::ImportOptions& options = {}) {
  return value_of(nvfuser::import_script(script, "", options));
}

/// `line 3: message`
inline std::string refusal_of(std::string_view script) {
  const Result<FusionFile> file = nvfuser::import_script(script);
  return file ? "imported" : cat("line ", file.error().place.line, ": ", file.error().message);
}

inline std::string notes_of(const FusionFile& file) {
  return join(file.notes, "\n",
              [](const Diagnostic& note) { return cat("line ", note.place.line, ": ", note.message); });
}

/// `f32[2, 3]`, at the script's sizes.
inline std::string type_of(const Fusion& fusion, TensorId tensor) {
  return cat(name_of(fusion.tensors[tensor].dtype), '[',
             join(evaluate(fusion.tensors[tensor].shape, fusion.size_values()), ", "), ']');
}

/// The first output's type and values, where each tensor input holds 1, 2, 3 and so on.
inline std::string result_of(const FusionFile& file) {
  const Fusion& fusion = file.fusion;
  Inputs inputs = value_of(generate_inputs(fusion, 0));
  for (size_t k = 0; k < inputs.size(); ++k) {
    for (int64_t at = 0; at < inputs[k].element_count() && !fusion.tensors[fusion.inputs[k]].is_scalar();
         ++at)
      inputs[k].set(inputs[k].offset_of(at), at + 1);
  }
  const HostTensor result = value_of(Reference(fusion, std::move(inputs)).tensor(fusion.outputs[0].tensor));
  std::string text = type_of(fusion, fusion.outputs[0].tensor);
  for (int64_t at = 0; at < result.element_count(); ++at) text += cat(' ', result.real(at));
  return text;
}

}  // namespace fusescope
