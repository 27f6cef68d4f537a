// A struct for each kind of step. Its row in step_table.cpp says how it is spelled and what it means, and
// `apply` is its rule, in steps/. A rule gets its arguments checked, with positions and values filled in.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "base/diagnostic.h"
#include "schedule/schedule.h"
#include "schedule/step_value.h"

namespace fusescope::steps {

using Names = std::vector<std::string>;

// steps/loops.cpp

struct Split {
  std::string tensor;
  LoopRef axis;
  StepNumber factor;
  bool outer = false;
  bool trim = false;
  Names names;  ///< Of the outer and the inner half, or none.
  Result<void> apply(StepCall& call) const;
};

struct Merge {
  std::string tensor;
  LoopRef outer;
  std::optional<LoopRef> inner;
  std::optional<std::string> name;
  Result<void> apply(StepCall& call) const;
};

struct Reorder {
  std::string tensor;
  std::vector<LoopRef> order;
  Result<void> apply(StepCall& call) const;
};

struct RenameAxis {
  std::string tensor;
  LoopRef axis;
  std::string name;
  Result<void> apply(StepCall& call) const;
};

struct Parallelize {
  std::string tensor;
  LoopRef axis;
  Parallel type = Parallel::Serial;
  bool pad = false;
  Result<void> apply(StepCall& call) const;
};

struct PerResult {
  std::string tensor;
  Result<void> apply(StepCall& call) const;
};

// steps/propagation.cpp

struct Propagate {
  std::string tensor;
  Names targets;
  Result<void> apply(StepCall& call) const;
};

struct ParallelizeLike {
  std::string tensor;
  Names targets;
  Result<void> apply(StepCall& call) const;
};

struct LanesLike {
  std::string tensor;
  Names targets;
  Result<void> apply(StepCall& call) const;
};

// steps/placement.cpp

struct Inline {
  std::string tensor;
  LoopRef loops;
  std::optional<std::string> host;
  Result<void> apply(StepCall& call) const;
};

struct InlineAt {
  std::string tensor;
  LoopRef loops;
  Names targets;
  Result<void> apply(StepCall& call) const;
};

struct InlineMost {
  Names targets;
  Result<void> apply(StepCall& call) const;
};

struct Fold {
  Names tensors;
  Result<void> apply(StepCall& call) const;
};

struct Cut {
  std::string tensor;
  bool off = false;
  Result<void> apply(StepCall& call) const;
};

// steps/new_stages.cpp

struct Rfactor {
  std::string tensor;
  std::vector<LoopRef> axes;
  std::string name;
  Result<void> apply(StepCall& call) const;
};

struct Group {
  std::string tensor;
  Names others;
  Result<void> apply(StepCall& call) const;
};

struct CacheAfter {
  std::string tensor;
  std::string name;
  CopyVia via = CopyVia::Plain;
  std::optional<std::string> reader;
  Result<void> apply(StepCall& call) const;
};

struct CacheBefore {
  std::string tensor;
  std::string name;
  CopyVia via = CopyVia::Plain;
  Result<void> apply(StepCall& call) const;
};

struct CacheFork {
  std::string tensor;
  std::string name;
  CopyVia via = CopyVia::Plain;
  Result<void> apply(StepCall& call) const;
};

// steps/storage.cpp

struct SetMemory {
  std::string tensor;
  Memory memory = Memory::Auto;
  Result<void> apply(StepCall& call) const;
};

struct Layout {
  std::string tensor;
  std::vector<LoopRef> order;
  std::optional<StepNumber> padding;
  Result<void> apply(StepCall& call) const;
};

struct Swizzle {
  std::string tensor;
  StepNumber unit;
  std::optional<StepNumber> panel;
  Result<void> apply(StepCall& call) const;
};

struct Pipeline {
  std::string tensor;
  StepNumber depth;
  Result<void> apply(StepCall& call) const;
};

struct Specialize {
  Names sizes;
  Result<void> apply(StepCall& call) const;
};

struct MagicZero {
  bool on = true;
  Result<void> apply(StepCall& call) const;
};

// steps/hardware.cpp

struct Reverse {
  std::string tensor;
  LoopRef axis;
  Result<void> apply(StepCall& call) const;
};

struct Cluster {
  std::string tensor;
  bool off = false;
  Result<void> apply(StepCall& call) const;
};

struct Multicast {
  std::string tensor;
  bool off = false;
  Result<void> apply(StepCall& call) const;
};

struct WarpSpecialize {
  std::string tensor;
  bool off = false;
  Result<void> apply(StepCall& call) const;
};

struct Lag {
  std::string tensor;
  bool off = false;
  Result<void> apply(StepCall& call) const;
};

struct Alternate {
  std::string tensor;
  bool off = false;
  Result<void> apply(StepCall& call) const;
};

struct Pingpong {
  std::string tensor;
  bool off = false;
  Result<void> apply(StepCall& call) const;
};

struct SetCacheHint {
  std::string tensor;
  CacheHint hint = CacheHint::Normal;
  std::optional<std::string> user;
  Result<void> apply(StepCall& call) const;
};

struct LaunchBounds {
  std::string tensor;
  StepNumber blocks;
  Result<void> apply(StepCall& call) const;
};

// steps/tensorize.cpp

struct Tensorize {
  std::string tensor;
  std::optional<MatrixFamily> family;  ///< None switches it off.
  std::vector<StepNumber> shape;       ///< M, N and K, or none for the usual one.
  Result<void> apply(StepCall& call) const;

  static Tensorize with(std::string tensor, const MatrixInstruction& instruction);
};

// steps/online.cpp

struct Online {
  std::string tensor;
  Names others;
  Result<void> apply(StepCall& call) const;
};

// steps/factor.cpp

struct Factor {
  std::string tensor;
  std::string factor;
  std::string name;
  Result<void> apply(StepCall& call) const;
};

// steps/numerics.cpp

struct Skip {
  std::string tensor;
  LoopRef axis;
  bool off = false;
  Result<void> apply(StepCall& call) const;
};

struct Widen {
  Names tensors;
  Result<void> apply(StepCall& call) const;
};

struct Atomic {
  std::string tensor;
  Result<void> apply(StepCall& call) const;
};

struct Approximate {
  Names tensors;
  Result<void> apply(StepCall& call) const;
};

struct TanhByExp {
  Names tensors;
  Result<void> apply(StepCall& call) const;
};

// steps/knob.cpp

struct Knob {
  std::string name;
  StepNumber number;
  Result<void> apply(StepCall& call) const;
};

}  // namespace fusescope::steps
