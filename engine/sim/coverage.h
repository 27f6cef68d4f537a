// What kernels do at some sizes, worked out from the ranges of their indices with nothing run. Smaller sizes
// stand in for the real ones only if the kernels do all the same things there.
//
// `if (m >= 8000)` goes both ways for M = 16384 and for M = 8192, but never holds for M = 1024. A pipeline
// whose stage is `k % 4` goes round 16 times for 64 tiles and twice for 5, but never wraps for 4.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "kernel/program.h"

namespace fusescope {

class Coverage {
 public:
  Coverage(const ir::Program& program, const SizeValues& sizes);

  /// The first thing that happens here and not in `smaller`, which is of the same program: a side of a test,
  /// or a loop or a remainder that goes round fewer than `rounds` times there, and more often here.
  [[nodiscard]] std::optional<std::string> missed_by(const Coverage& smaller, int rounds) const;

  /// A place where the sizes can decide what happens. Nothing happens in one that is not reached.
  struct Probe {
    enum class Kind : uint8_t { Grid, Loop, Wrap, Test };
    Kind kind = Kind::Test;
    const ir::Kernel* kernel = nullptr;
    Expr subject;  ///< 0 for one in the fusion's own arithmetic.
    double rounds = 0;
    bool holds = false;
    bool fails = false;
  };

 private:
  std::vector<Probe> probes_;
};

}  // namespace fusescope
