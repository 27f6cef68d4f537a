#include "export/standalone.h"

#include <format>

#include "analysis/cost/cliffs.h"
#include "base/hash.h"
#include "base/text.h"
#include "export/cuda_export.h"
#include "export/cuda_main.h"
#include "export/torch_export.h"
#include "formats/saved_edit.h"

namespace fusescope {
namespace {

constexpr std::string_view checksum_label = "fusescope's checksum, to spare this file if it is edited: ";

/// White space is left out, since checkouts and editors change line ends.
std::string visible_part(std::string_view text) {
  std::string visible(text);
  std::erase_if(visible, [](char letter) { return std::string_view(" \t\r\n").contains(letter); });
  return visible;
}

std::string checksum_of(std::string_view text) {
  return std::format("{:016x}", hash_text(visible_part(text)));
}

std::string with_ending(std::string text, std::span<const Diagnostic> cliffs, std::string_view comment) {
  for (const Diagnostic& cliff : cliffs)
    text += cat('\n', comment, ' ', cliff.message, ";\n", comment, ' ', cliff.notes.front(), ".\n");
  text += cat('\n', comment, ' ', checksum_label);
  return cat(text, checksum_of(text), '\n');
}

}  // namespace

std::vector<Diagnostic> cliffs_of(const Compilation& compilation) {
  if (compilation.hand_edit()) return {};
  return find_cliffs(estimate_time(compilation.lowered()->program,
                                   compilation.schedule()->fusion->size_values(), compilation.target()));
}

Result<std::string> export_standalone(Standalone kind, const Compilation& compilation,
                                      const Progress& progress) {
  if (compilation.hand_edit() && kind != Standalone::Cuda) return std::unexpected(needs_generated_kernels());
  if (compilation.hand_edit()) return *compilation.hand_edit();
  if (const auto ready = compilation.launchable(); !ready) return std::unexpected(ready.error());
  const Progress::Task task(progress, "exporting");
  const Compilation fallback = compilation.general(progress);
  if (const auto ready = fallback.launchable(); !ready) return std::unexpected(ready.error());

  const Fusion& fusion = *compilation.schedule()->fusion;
  const Target& target = compilation.target();
  const ir::Program& best = compilation.lowered()->program;
  const ir::Program& general = fallback.lowered()->program;
  const std::vector<Diagnostic> cliffs = cliffs_of(compilation);
  if (kind == Standalone::Torch) return with_ending(export_torch(fusion, best, general, target), cliffs, "#");
  const Result<std::string> main =
      kind == Standalone::Cuda ? std::string() : cuda_main(fusion, best, general, progress.stop());
  return main.transform([&](const std::string& rest) {
    return with_ending(export_cuda(best, general, target) + rest, cliffs, "//");
  });
}

bool is_unedited_standalone(std::string_view text) {
  const size_t label = text.rfind(checksum_label);
  if (label == std::string_view::npos) return false;
  const size_t end = label + checksum_label.size();
  return visible_part(text.substr(end)) == checksum_of(text.substr(0, end));
}

}  // namespace fusescope
