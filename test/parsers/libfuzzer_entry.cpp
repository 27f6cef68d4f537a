// fuzz_parsers PARSER [libFuzzer's flags] [FILE...], from the project's root. See `./dev fuzz`.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "parsers/mutate.h"

namespace {

using namespace fusescope;
using namespace fusescope::parsers;

const Parser* chosen = nullptr;

/// Returns the folder of the inputs that reached new code, which lasts from one run to the next.
std::string corpus_with_seeds() {
  const std::string folder = cat("build-fuzz/corpus/", chosen->name);
  std::filesystem::create_directories(folder);
  int number = 0;
  for (const std::string& seed : chosen->seeds()) write_file(cat(folder, "/seed-", ++number), seed).value();
  return folder;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): the names are given.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

/// Recording where each allocation was made costs a third of the time. To see that, feed the failure again
/// with ASAN_OPTIONS=malloc_context_size=30.
extern "C" const char* __asan_default_options() { return "malloc_context_size=2:quarantine_size_mb=64"; }

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const std::span<char*> words(*arguments, *count);
  const auto found = std::ranges::find(parser_table(), words.size() > 1 ? words[1] : "", &Parser::name);
  if (found == parser_table().end()) {
    const std::string names = join(parser_table(), ", ", [](const Parser& parser) { return parser.name; });
    std::fprintf(stderr, "name a parser: %s\n", names.c_str());
    std::exit(2);
  }
  chosen = &*found;
  // With files to try, libFuzzer must not also be given a folder.
  const bool only_flags =
      std::ranges::all_of(words.subspan(2), [](const char* word) { return *word == '-'; });
  static std::string first = only_flags ? corpus_with_seeds() : "-runs=1";
  words[1] = first.data();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->feed({data, data + size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  if (seed % 5 < 2) return LLVMFuzzerMutate(data, size, room);
  const std::string changed = mutated(*chosen, {data, data + size}, seed);
  return changed.copy(reinterpret_cast<char*>(data), room);
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
