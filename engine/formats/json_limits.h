// Holds JSON text against the stated limits, in one pass that builds nothing.
#pragma once
#include <string_view>

#include "base/diagnostic.h"

namespace fusescope {

struct JsonSurvey {
  bool repeats_a_key = false;
};

/// A syntax error ends the survey, but is the parser's to report.
Result<JsonSurvey> survey_json(std::string_view text);

}  // namespace fusescope
