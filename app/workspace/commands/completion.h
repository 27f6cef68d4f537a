// Help with typing a console line.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "workspace/snapshot.h"

namespace fusescope {

struct Completion {
  size_t start = 0;                ///< Each word replaces the line from this byte on.
  std::vector<std::string> words;  ///< Already quoted where they need it.
  std::string usage;               ///< Of the line's step, op or command; may be empty.
};

Completion complete_line(const Snapshot& snapshot, std::string_view line);

struct PaletteEntry {
  enum class Kind : uint8_t { Command, Step, Op, Sample };
  Kind kind = Kind::Command;
  std::string title;
  std::string usage;
  std::string shortcut;
  std::string line;  ///< To run if `complete`; otherwise to put in the console for the user to finish.
  bool complete = false;
};

/// The commands, steps, ops and samples that match every word of `query`, best first.
std::vector<PaletteEntry> search_palette(const Snapshot& snapshot, std::string_view query);

}  // namespace fusescope
