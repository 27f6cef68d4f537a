#include "parsers/parsers.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"

namespace fusescope::parsers {
namespace {

struct ScratchFolder {
  std::string path = std::filesystem::temp_directory_path() / "fusescope-parsers-XXXXXX";

  ScratchFolder() { require(mkdtemp(path.data()) != nullptr, "a temporary folder can be made"); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
};

}  // namespace

std::span<const Parser> parser_table() {
  static const std::array table = {json_parser(),     steps_parser(),  console_parser(), loops_parser(),
                                   script_parser(),   npy_parser(),    worker_parser(),  records_parser(),
                                   settings_parser(), profile_parser()};
  return table;
}

void require(bool holds, std::string_view what) {
  if (!holds) throw std::runtime_error(cat("it does not hold that ", what));
}

void require_no_bug(const Diagnostic& diagnostic) {
  if (diagnostic.severity == Severity::Bug) throw std::runtime_error(to_string(diagnostic));
  require(!diagnostic.message.empty(), "a diagnostic has a message");
}

bool one_in(int count, std::string_view input) { return hash_mix(hash_text(input), 0) % count == 0; }

Texts files_below(const Texts& folders, std::string_view extension) {
  Texts files;
  for (const std::string& folder : folders) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (entry.path().extension() == extension) files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  for (std::string& file : files) file = read_file(file).value();
  return files;
}

Texts literals_below(const std::string& folder, std::string_view mark) {
  Texts literals;
  for (const std::string& source : files_below({folder}, ".cpp")) {
    for (size_t at = 0; (at = source.find("R\"", at)) != std::string::npos; at += 2) {
      const size_t open = source.find('(', at);
      const size_t close = source.find(cat(')', source.substr(at + 2, open - at - 2), '"'), open);
      if (close == std::string::npos) continue;
      std::string literal = source.substr(open + 1, close - open - 1);
      if (literal.contains(mark)) literals.push_back(std::move(literal));
    }
  }
  return literals;
}

std::string scratch_path(std::string_view name) {
  static const ScratchFolder folder;
  return cat(folder.path, '/', name);
}

std::string scratch_file(std::string_view name, std::string_view contents) {
  const std::filesystem::path path = scratch_path(name);
  std::filesystem::create_directories(path.parent_path());
  // Replacing a file's contents would make some file systems write them out at once.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

}  // namespace fusescope::parsers
