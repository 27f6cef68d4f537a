#include "cli/junit.h"

#include "base/text.h"
#include "viz/label_text.h"

namespace fusescope::cli {
namespace {

std::string attribute(std::string_view name, const auto& value) {
  return cat(' ', name, "=\"", viz::xml_text(cat(value)), '"');
}

/// JUnit's `failure` is a check that said no, and its `error` one that could not be made.
bool is_failure(const Checked& checked) {
  return !checked.failures.empty() && checked.failures.front().severity == Severity::Fault;
}

struct Tally {
  int tests = 0;
  int failures = 0;
  int errors = 0;
  int skipped = 0;
  double seconds = 0;

  void add(const Checked& checked) {
    ++tests;
    seconds += checked.seconds;
    if (!checked.failures.empty()) {
      ++(is_failure(checked) ? failures : errors);
    } else if (checked.skipped) {
      ++skipped;
    }
  }

  [[nodiscard]] std::string attributes() const {
    return cat(attribute("tests", tests), attribute("failures", failures), attribute("errors", errors),
               attribute("skipped", skipped), attribute("time", fixed(seconds, 3)));
  }
};

std::string diagnostics_xml(const std::vector<Diagnostic>& diagnostics) {
  return viz::xml_text(join(diagnostics, "\n", [](const Diagnostic& each) { return to_string(each); }));
}

std::string notes_xml(const Checked& checked) {
  return checked.notes.empty() ? ""
                               : cat("\n      <system-err>", diagnostics_xml(checked.notes), "</system-err>");
}

std::string verdict_xml(const Checked& checked) {
  if (!checked.verdict) return "";
  return cat("<properties><property", attribute("name", "verdict"),
             attribute("value", name_of(*checked.verdict)), "/></properties>\n      ");
}

std::string outcome_xml(const Checked& checked) {
  if (checked.failures.empty())
    return checked.skipped ? cat("<skipped", attribute("message", checked.words), "/>")
                           : cat("<system-out>", viz::xml_text(checked.words), "</system-out>");
  const std::string_view element = is_failure(checked) ? "failure" : "error";
  const Diagnostic& first = checked.failures.front();
  return cat('<', element, attribute("type", first.code), attribute("message", first.message), '>',
             diagnostics_xml(checked.failures), "</", element, '>');
}

}  // namespace

std::string junit_xml(std::span<const TestedFile> files) {
  Tally all;
  std::string suites;
  for (const TestedFile& file : files) {
    Tally own;
    std::string cases;
    for (const Checked& checked : file.checks) {
      all.add(checked);
      own.add(checked);
      cases += cat("    <testcase", attribute("classname", file.path), attribute("name", checked.name),
                   attribute("time", fixed(checked.seconds, 3)), ">\n      ", verdict_xml(checked),
                   outcome_xml(checked), notes_xml(checked), "\n    </testcase>\n");
    }
    suites +=
        cat("  <testsuite", attribute("name", file.path), own.attributes(), ">\n", cases, "  </testsuite>\n");
  }
  return cat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"fusescope\"", all.attributes(),
             ">\n", suites, "</testsuites>\n");
}

}  // namespace fusescope::cli
