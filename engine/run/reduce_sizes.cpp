#include "run/reduce_sizes.h"

#include <algorithm>

#include "algebra/print.h"
#include "base/text.h"
#include "kernel/walk.h"
#include "lower/lower.h"
#include "run/sizing.h"

namespace fusescope {
namespace {

/// However short the wait that was asked for, a check that tests something is worth this much.
constexpr double least_patience_seconds = 0.5;

/// The extents of the axes, loops and grids that follow from the sizes. A check at sizes where one of them
/// has shrunk to 1 cannot see what goes wrong between its iterations.
class Repeats {
 public:
  Repeats(const Schedule& schedule, const ir::Program& program);

  /// An extent that at these sizes is below both `least` and its real value.
  [[nodiscard]] std::optional<Expr> lost(const Fusion& reduced, int64_t least) const;

 private:
  void add(const Expr& extent);

  SizeValues real_;
  std::vector<Expr> extents_;
};

/// The fusion with one size a few elements above or below `value`, so that tiles leave a remainder: the
/// nearest that `wanted` accepts. `direction` is 1 or -1.
std::optional<Fusion> with_a_ragged_size(const Fusion& fusion, const std::string& size, int64_t value,
                                         int direction, const std::function<bool(const Fusion&)>& wanted) {
  constexpr int64_t widest_vector = 16;
  for (int64_t change = 1; change <= widest_vector && change < value; change *= 2) {
    Result<Fusion> tried = with_size(fusion, size, value + (direction * change));
    if (tried && check_sizes(*tried) && wanted(*tried)) return std::move(*tried);
  }
  return std::nullopt;
}

Repeats::Repeats(const Schedule& schedule, const ir::Program& program)
    : real_(schedule.fusion->size_values()) {
  for (const StageId stage : schedule.order) {
    for (const Axis& axis : schedule.stages[stage].domain.axes) add(axis.extent);
  }
  // An axis that is split by a launch size has an extent only in the program.
  for (const ir::Kernel& kernel : program.kernels) {
    for (const Expr& extent : kernel.launch) add(extent);
    ir::for_each_statement(kernel.body, [&](const ir::Statement& statement) {
      if (const auto* loop = statement.as<ir::For>()) add(loop->extent);
    });
  }
}

void Repeats::add(const Expr& extent) {
  const auto unknown = [&](const Symbol& symbol) {
    return symbol.kind != SymbolKind::Size || !real_.contains(symbol.name);
  };
  if (!extent.is_constant() && !mentions(extent, unknown) && !std::ranges::contains(extents_, extent))
    extents_.push_back(extent);
}

std::optional<Expr> Repeats::lost(const Fusion& reduced, int64_t least) const {
  const SizeValues sizes = reduced.size_values();
  for (const Expr& extent : extents_) {
    if (evaluate(extent, sizes) < std::min(least, evaluate(extent, real_))) return extent;
  }
  return std::nullopt;
}

class SizeReducer {
 public:
  SizeReducer(const Schedule& schedule, const ir::Program& program, const Target& target,
              std::stop_token stop)
      : schedule_(schedule),
        original_(program),
        target_(target),
        stop_(std::move(stop)),
        repeats_(schedule, program),
        result_{.fusion = *schedule.fusion} {}

  Result<std::optional<ReducedSizes>> reduce(double limit) {
    const double patience = std::max(limit, least_patience_seconds);
    // Three tiles are two whole ones and a remainder. Once the sizes are not the user's anyway, a quick run
    // with every element compared serves better than one at the limit.
    for (least_ = 3; least_ >= 1; --least_) {
      const double goal = least_ == 3 ? limit / 10 : patience;
      while (seconds() > goal && !stop_.stop_requested()) {
        if (shrink()) continue;
        if (seconds() <= (result_.program ? limit : patience) || !shrink_and_lower_anew()) break;
      }
      if (seconds() <= patience) break;
    }
    if (failure_) return std::unexpected(*failure_);
    if (result_.fusion.size_values() == schedule_.fusion->size_values()) return std::nullopt;
    leave_remainders();
    add_notes();
    return std::move(result_);
  }

 private:
  [[nodiscard]] const ir::Program& program() const { return result_.program ? *result_.program : original_; }
  [[nodiscard]] double seconds() const { return seconds_in_simulator(program(), result_.fusion); }

  /// A size that hardly bears on the time is not worth a weaker check.
  [[nodiscard]] bool is_quicker(const ir::Program& kernels, const Fusion& tried) const {
    return seconds_in_simulator(kernels, tried) < (least_ == 1 ? 0.95 : 1) * seconds();
  }

  [[nodiscard]] bool fits(const Fusion& tried) const {
    return meets_requirements(program(), tried) && !repeats_.lost(tried, least_);
  }

  /// Keeps the very same kernels, so that they are what is checked.
  bool shrink() {
    const auto helps = [&](const Fusion& tried) { return fits(tried) && is_quicker(program(), tried); };
    std::optional<Fusion> smaller = with_a_smaller_size(result_.fusion, helps);
    // Where half is one tile too few, a little more than half is not.
    for (const Size& size : result_.fusion.sizes) {
      if (!smaller && size.value % 2 == 0)
        smaller = with_a_ragged_size(result_.fusion, size.name, size.value / 2, 1, helps);
    }
    if (smaller) result_.fusion = std::move(*smaller);
    return smaller.has_value();
  }

  bool shrink_and_lower_anew() {
    std::optional<Fusion> smaller = with_a_smaller_size(result_.fusion, [&](const Fusion& tried) {
      if (failure_ || repeats_.lost(tried, least_)) return false;
      Result<Lowered> lowered = replayed_on(schedule_, tried).and_then([&](const Schedule& replayed) {
        return lower(replayed, target_);
      });
      if (!lowered) failure_ = std::move(lowered.error());
      if (failure_ || !lowered->problems.empty() || !is_quicker(lowered->program, tried)) return false;
      result_.program = std::move(lowered->program);
      return true;
    });
    if (smaller) result_.fusion = std::move(*smaller);
    return smaller.has_value();
  }

  /// Sizes that are the user's own stay as they are.
  void leave_remainders() {
    constexpr int64_t round = 8;
    least_ = std::max<int64_t>(least_, 1);
    for (size_t at = 0; at < result_.fusion.sizes.size(); ++at) {
      const Size size = result_.fusion.sizes[at];
      if (size.value == schedule_.fusion->sizes[at].value || size.value % round != 0) continue;
      std::optional<Fusion> ragged = with_a_ragged_size(result_.fusion, size.name, size.value, -1,
                                                        [&](const Fusion& tried) { return fits(tried); });
      if (ragged) result_.fusion = std::move(*ragged);
    }
  }

  void add_notes() {
    result_.notes.push_back(
        {.severity = Severity::Note,
         .code = "reduced-sizes",
         .message = cat("simulated at reduced sizes, ", sizes_text(result_.fusion.sizes), ", since ",
                        sizes_text(schedule_.fusion->sizes), " would take long")});
    if (result_.program)
      result_.notes.back().notes.emplace_back("the kernels were made anew for these sizes");
    if (const std::optional<Expr> once = repeats_.lost(result_.fusion, 2)) {
      result_.notes.push_back(
          {.severity = Severity::Note,
           .code = "weak-check",
           .message = cat("the axis of extent ", to_string(*once),
                          " has only one iteration at these sizes, so they test little")});
    }
  }

  const Schedule& schedule_;
  const ir::Program& original_;
  const Target& target_;
  std::stop_token stop_;
  Repeats repeats_;
  int64_t least_ = 1;  ///< How many iterations each of `repeats_` must keep.
  ReducedSizes result_;
  std::optional<Diagnostic> failure_;
};

}  // namespace

Result<std::optional<ReducedSizes>> reduce_sizes(const Schedule& schedule, const ir::Program& program,
                                                 const Target& target, double seconds,
                                                 const std::stop_token& stop) {
  if (seconds_in_simulator(program, *schedule.fusion) <= seconds) return std::nullopt;
  return SizeReducer(schedule, program, target, stop).reduce(seconds);
}

}  // namespace fusescope
