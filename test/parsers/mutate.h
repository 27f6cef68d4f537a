// Changes to an input that mostly keep its syntax, and so reach what lies behind the parser.
#pragma once
#include <cstdint>
#include <string>

#include "parsers/parsers.h"

namespace fusescope::parsers {

/// Puts an extreme in place of a number or another word in place of a word, or moves, repeats or drops a
/// piece. The same seed gives the same change.
std::string mutated(const Parser& parser, std::string input, uint64_t seed);

}  // namespace fusescope::parsers
