#include "codegen/assembly.h"

#include <unistd.h>

#include <map>

#include "base/process.h"
#include "base/text.h"
#include "codegen/scan.h"

namespace fusescope {
namespace {

using cuda::number_after;

std::string_view trimmed(std::string_view line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  return line.substr(0, line.find_last_not_of(" \t") + 1);
}

void add_line(Assembly& assembly, std::string_view line, std::vector<int> cuda_lines = {}) {
  if (line.empty() && (assembly.text.empty() || assembly.text.ends_with("\n\n"))) return;
  assembly.text.append(line).push_back('\n');
  assembly.cuda_lines.push_back(std::move(cuda_lines));
}

/// With each run of tabs and spaces made one space.
std::string squeezed(std::string_view line) {
  std::string text;
  for (const char letter : line) {
    const bool blank = letter == ' ' || letter == '\t';
    if (!blank || !text.ends_with(' ')) text += blank ? ' ' : letter;
  }
  return text;
}

/// A `.loc` names its caller by position, and an earlier `.loc` of that position names the caller's caller.
class PtxLocations {
 public:
  void enter(const std::string& directive) {
    constexpr std::string_view caller_mark = "inlined_at ";
    const std::string position = directive.substr(5, directive.find(',') - 5);
    const size_t caller = directive.find(caller_mark);
    current = caller == std::string::npos ? std::vector<int>{}
                                          : chains_[directive.substr(caller + caller_mark.size())];
    // File 1 is ours, and line 0 means none.
    if (const int line = number_after(position, " "); position.starts_with("1 ") && line > 0)
      current.push_back(line);
    chains_[position] = current;
  }

  std::vector<int> current;

 private:
  std::map<std::string, std::vector<int>> chains_;
};

}  // namespace

Assembly ptx_listing(const Compiled& compiled) {
  Assembly assembly;
  PtxLocations locations;
  for (const std::string_view raw : lines_of(compiled.ptx)) {
    const std::string line = squeezed(trimmed(raw));
    if (line.starts_with(".file") || line.starts_with(".section .debug")) break;
    if (line.starts_with(".loc ")) {
      locations.enter(line);
    } else if (line.starts_with("//")) {
      continue;
    } else if (line.empty() || !(raw.starts_with('\t') || raw.starts_with(' '))) {
      if (line == "}") locations.current.clear();
      if (!line.empty() || locations.current.empty()) add_line(assembly, line);
    } else {
      add_line(assembly, "  " + line, line.starts_with('.') ? std::vector<int>{} : locations.current);
    }
  }
  return assembly;
}

Result<Assembly> sass_listing(const Compiled& compiled) {
  // A program that was copied to another machine has to make do with the PATH there.
  const char* const program = access(NVDISASM_PROGRAM, X_OK) == 0 ? NVDISASM_PROGRAM : "nvdisasm";
  const Result<std::string> printed =
      output_of({program, "--print-code", "--print-line-info-inline", "/dev/stdin"}, compiled.cubin);
  if (!printed) return std::unexpected(printed.error());
  Assembly assembly;
  std::vector<int> current;
  bool within_location = false;  // A location is a run of comments, innermost function first.
  for (const std::string_view raw : lines_of(*printed)) {
    const std::string_view line = trimmed(raw);
    const bool is_location = line.starts_with("//## File");
    if (is_location) {
      if (!within_location) current.clear();
      const std::string_view own = line.substr(0, line.find(" inlined at"));
      if (own.contains("kernel.cu\"")) current.insert(current.begin(), number_after(own, ", line "));
    } else if (line.starts_with(".text.")) {
      current.clear();
      add_line(assembly, "");
      add_line(assembly, line.substr(6));
    } else if (line.starts_with("/*")) {
      const std::string_view instruction = trimmed(line.substr(line.find("*/") + 2));
      if (instruction.starts_with("NOP")) continue;
      add_line(assembly, cat("  ", line.substr(0, line.find("*/") + 2), "  ", instruction), current);
    } else if (line.ends_with(':') && (line.starts_with(".L") || line.starts_with('$'))) {
      if (line.starts_with('$')) current.clear();
      add_line(assembly, line);
    }
    within_location = is_location;
  }
  return assembly;
}

}  // namespace fusescope
