// A run's report, for people and for scripts.
#pragma once
#include <span>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "driver/run.h"

namespace fusescope::cli {

/// `in the simulator at reduced sizes M=64, N=4096`
std::string where_it_ran(const RunReport& report);
/// Of a report that has a check: the verdict, where it ran, and why.
std::string verdict_line(const RunReport& report);
nlohmann::ordered_json check_json(const std::optional<CheckSummary>& check);

/// Several lines, without the diagnostics. Empty if nothing ran.
std::string report_text(const RunReport& report);
/// `more` is an object of further keys.
std::string report_json(const RunReport& report, const nlohmann::ordered_json& more);
/// Prints it in either form, each with its further part, and returns the exit status. A failure that ended
/// the command early is part of the report, so that JSON is still printed.
int print_report(RunReport report, std::span<const Diagnostic> failure, bool as_json,
                 const nlohmann::ordered_json& more, const std::string& more_text);
nlohmann::ordered_json diagnostic_json(const Diagnostic& diagnostic);
/// `92.80 us`
std::string microseconds(double time);
/// Indented, and ending in a newline.
std::string json_text(const nlohmann::ordered_json& json);

}  // namespace fusescope::cli
