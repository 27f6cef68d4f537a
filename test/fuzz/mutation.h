// Auto's schedules with a few changes: what users make when they tune one by hand.
#pragma once
#include "fuzz/scheduler.h"

namespace fusescope::fuzz {

/// A fusion of one of the families that Auto has a pattern for, at sizes that make Auto choose it.
struct Family {
  std::string name;
  Fusion fusion;
};
Family random_family(Dice& dice);
std::span<const std::string_view> family_names();

/// The fusion with some sizes made smaller than a tile, down to 1.
Fusion with_tiny_sizes(Dice& dice, Fusion fusion);

/// Auto's steps for a GPU like `target` with a random number of multiprocessors.
std::vector<std::string> automatic_steps(Dice& dice, const Fusion& fusion, Target target);

/// The steps with `changes` of them left out, moved, or given another number or parallel type.
std::vector<std::string> mutated(Dice& dice, std::vector<std::string> steps, int changes);

}  // namespace fusescope::fuzz
