// Everything that reads bytes from outside, in one shape, for libFuzzer and for the seeded test.
#pragma once
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostic.h"

namespace fusescope::parsers {

using Texts = std::vector<std::string>;

struct Parser {
  std::string_view name;
  /// Reads the input and uses the result as the product would. True if it was taken, and false if it got a
  /// message. Whatever it throws is a finding.
  bool (*feed)(const std::string& input);
  /// Inputs to start from. They are read from the project's root, which must be the current folder.
  Texts (*seeds)();
  bool is_text = true;
};

std::span<const Parser> parser_table();

// Each parser's file defines its entries.
Parser json_parser();
Parser script_parser();
Parser loops_parser();
Parser npy_parser();
Parser records_parser();
Parser settings_parser();
Parser profile_parser();
Parser steps_parser();
Parser console_parser();
Parser worker_parser();

void require(bool holds, std::string_view what);
/// Bad input may cost any message but one about a bug of ours.
void require_no_bug(const Diagnostic& diagnostic);

template <class T>
bool taken(const Result<T>& result) {
  if (!result) require_no_bug(result.error());
  return result.has_value();
}

/// True for one input in `count`, always the same ones: for work that would take most of the time.
bool one_in(int count, std::string_view input);

/// The contents of the files with this extension below these folders, in the order of their paths.
Texts files_below(const Texts& folders, std::string_view extension);
/// The raw string literals in the C++ files below `folder` that contain `mark`.
Texts literals_below(const std::string& folder, std::string_view mark);
/// In a folder that lasts as long as the process.
std::string scratch_path(std::string_view name);
/// Writes such a file, without waiting for the disk, and returns its path.
std::string scratch_file(std::string_view name, std::string_view contents);

}  // namespace fusescope::parsers
