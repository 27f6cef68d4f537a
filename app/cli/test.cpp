// fusescope test
#include <algorithm>
#include <filesystem>
#include <set>

#include "base/files.h"
#include "base/text.h"
#include "cli/baselines.h"
#include "cli/golden.h"
#include "cli/junit.h"
#include "cli/terminal.h"

namespace fusescope::cli {
namespace {

namespace fs = std::filesystem;

/// What the paths lead to.
struct Found {
  std::vector<TestedFile> files;
  std::vector<TestedFile> passed_over;  ///< What someone may think is checked, and is not.

  void pass_over(const std::string& path, std::string why) {
    tell(std::array{Diagnostic{
        .severity = Severity::Note, .code = "not-tested", .message = why, .place = {.file = path}}});
    passed_over.push_back({path, {{.name = "not tested", .words = std::move(why), .skipped = true}}});
  }

  /// A path that is no folder is taken for a file, and reading it will say what is wrong with it.
  void add(const std::string& path) {
    std::error_code error;
    if (!fs::is_directory(path, error)) return files.push_back({path});
    std::set<std::string> entries;
    for (fs::recursive_directory_iterator at(path, error), end; !error && at != end; at.increment(error))
      entries.insert(at->path());
    if (error) fail({.code = "cannot-read", .message = error.message(), .place = {.file = path}});
    std::set<std::string> owned;
    for (const std::string& entry : entries) {
      if (lower_case(fs::path(entry).extension().string()) != ".json") continue;
      files.push_back({entry});
      owned.insert({golden_path(entry), baselines_path(entry)});
    }
    for (const std::string& entry : entries) {
      if (fs::is_symlink(entry, error) && fs::is_directory(entry, error))
        pass_over(entry, "a link to a folder is not followed; name it on the command line to test it");
      if ((entry.ends_with(".golden.cu") || entry.ends_with(".times")) && !owned.contains(entry))
        pass_over(entry, "no .json file of this name lies beside it, so nothing is compared with it");
    }
    if (owned.empty())
      fail(
          {.code = "nothing-to-test", .message = "no .json file is in this folder", .place = {.file = path}});
  }
};

/// Returns the exit status that it asks for.
int report(const TestedFile& file) {
  std::vector<Diagnostic> failures;
  std::string lines;
  bool has_failed = false;
  for (const Checked& checked : file.checks) {
    const bool is_unchecked = checked.verdict == CheckVerdict::Unchecked;
    has_failed |= !checked.failures.empty() && !is_unchecked;
    failures.insert(failures.end(), checked.failures.begin(), checked.failures.end());
    if (&checked == file.checks.data()) continue;
    lines += cat("      ", checked.name, ": ",
                 is_unchecked                ? "NOT CHECKED"
                 : !checked.failures.empty() ? "FAILED"
                 : checked.skipped           ? "skipped, as " + checked.words
                                             : checked.words,
                 '\n');
  }
  print(failures.empty() ? cat("ok    ", file.path, ' ', file.checks.front().words, '\n', lines)
                         : cat(has_failed ? "FAIL  " : "NOT CHECKED  ", file.path, '\n', lines));
  return tell(failures);
}

int test_files(const TestCommand& command, std::vector<TestedFile>& results) {
  if (run_options(command.device).device == Device::Reference)
    fail({.code = "bad-argument", .message = "the reference cannot test a schedule; use auto, gpu or sim"});
  if (!command.update.empty())
    choose("kind of update", command.update, std::to_array<std::string_view>({"all", "cuda", "times"}));
  Found found;
  for (const std::string& path : command.paths) found.add(path);

  RunSession session;
  use_runner(session, command.device);
  int status = 0;
  int passed = 0;
  for (TestedFile& file : found.files) {
    file.checks = check_file(file.path, command, session);
    const int own = report(results.emplace_back(std::move(file)));
    status = std::max(status, own);
    passed += own == 0 ? 1 : 0;
  }
  print(cat(passed, " of ", count_of(std::ssize(found.files), "file"), " passed\n"));
  results.insert(results.end(), found.passed_over.begin(), found.passed_over.end());
  return status;
}

TestedFile failed_run(std::vector<Diagnostic> why) {
  return {"fusescope test", {{.name = "run", .failures = std::move(why)}}};
}

/// Earlier results must not outlast a run that is killed. Any other file is not ours to replace: in
/// `--junit *.json` it is the first fusion.
void withdraw_results(const std::string& path) {
  std::error_code error;
  if (path.starts_with("/dev/") || !fs::is_regular_file(path, error) || fs::is_empty(path, error)) return;
  if (const std::string text = plain_text(or_fail(read_file(path)));
      !text.starts_with('<') || !text.contains("<testsuite")) {
    fail({.code = "bad-argument",
          .message = "`--junit` would replace this file, which is not JUnit XML; write `--junit results.xml`",
          .place = {.file = path}});
  }
  or_fail(write_file(path, junit_xml(std::array{
                               failed_run({{.code = "unfinished", .message = "the run did not finish"}})})));
}

}  // namespace

int execute(const TestCommand& command) {
  withdraw_results(command.junit);
  std::vector<TestedFile> results;
  int status = 0;
  try {
    status = test_files(command, results);
  } catch (const Failure& failure) {
    status = tell(failure.why);
    results.push_back(failed_run(failure.why));
  }
  if (!command.junit.empty()) or_fail(write_file(command.junit, junit_xml(results)));
  return status;
}

}  // namespace fusescope::cli
