// The condition of an `if`, with the reason for each of the tests that it joins with "and".
#pragma once
#include <functional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "algebra/expr.h"
#include "base/ids.h"

namespace fusescope::ir {

/// Given where a test is made, and kept through every pass. analysis/explain/reason_text.h puts it in words.
struct Reason {
  enum class Kind : uint8_t {
    Tail,          ///< The loops may run past the end of the origin's axis.
    UnevenSplit,   ///< They may, because the origin's step splits this axis by what need not divide it.
    Halo,          ///< The tile of the origin's tensor may reach past that tensor's edges.
    LargerLaunch,  ///< There may be more threads or blocks than the origin's axis, or its tensor, has places.
    Margin,        ///< The origin's tensor has margins, where it is not computed.
    OperandEdge,   ///< The op of the origin's tensor reads its operand only in places.
    BadIndex,      ///< An index that is data may be out of range, which is reported.
    ZeroFill,      ///< A place of a tile that stands for no element gets a zero.
    RepeatedWork,  ///< The threads or blocks `along` would all do the same.
    OneResult,     ///< The threads or blocks `along` have reduced together, and all have the result.
    FirstLane,     ///< After shuffles, the lanes all have the same partial result.
    PartialResult,  ///< Only some threads have a partial result to fetch or join.
    LastBlock,      ///< Only the last block to arrive has what all the others wrote.
    EarlierPart,    ///< A scan takes only the parts of its axis that come before the thread's own.
    OneRanking,     ///< All the ranks of a `topk` share one list, which the first of them keeps.
    OneWriter,      ///< Of the elements that a scatter sends to one place, one writes there.
    Prologue,       ///< Before its loop, a pipeline fills all its stages but one.
    LoadAhead,      ///< A pipeline must not load for an iteration past its loop's end.
    PreviousStage,  ///< An iteration releases the stage of the one before, and the first has none.
    IssuesTma,      ///< One thread starts a TMA copy for its block.
    SetsUpMbarriers,
    FirstTurn,    ///< The last warpgroup gives the first its first turn, and the first takes back the last.
    OwnTile,      ///< Warpgroups take a loop's iterations in turn.
    BaseMoved,    ///< Sums need rescaling only if a running maximum's base has moved.
    Unmasked,     ///< The mask leaves all of a tile as it is.
    WarpRoles,    ///< Some warps compute, and the others load.
    WholeVector,  ///< Every lane of a vector passes its tests. Their reasons follow.
    Alignment,    ///< An address suits a wide access.
    Unswitched,   ///< Every iteration of the origin's loop passes its tests. Their reasons follow.
  };
  Kind kind = Kind::Tail;
  Origin origin;
  Parallel along = Parallel::Serial;  ///< A launch dimension, for the kinds that name one.

  bool operator==(const Reason&) const = default;
};

/// A word or two, as the loop-nest printer shows it.
std::string_view name_of(Reason::Kind kind);

struct Conjunct {
  Expr holds;
  std::vector<Reason> reasons;  ///< The main one first.
};

/// `conjuncts(condition())`, in that order, each with its reasons. A test that another implies is dropped,
/// and its reasons with it: `i < 8` (a tail) and `i < 5` (a margin) leave `i < 5` (a margin).
class Predicate {
 public:
  /// Always true.
  Predicate() = default;
  Predicate(const Expr& condition, const Reason& reason);
  /// `test.holds` may itself be a conjunction.
  explicit Predicate(const Conjunct& test);
  /// With a reason of its own for each of the condition's tests.
  static Predicate explained(const Expr& condition, const std::function<Reason(const Expr&)>& reason_for);

  [[nodiscard]] const Expr& condition() const { return condition_; }
  [[nodiscard]] std::span<const Conjunct> tests() const { return tests_; }
  [[nodiscard]] bool is_true() const { return condition_.is(1); }
  [[nodiscard]] bool is_false() const { return condition_.is(0); }
  /// Null unless it is one of the tests.
  [[nodiscard]] const Conjunct* find(const Expr& holds) const;

  /// A test that both have gains the other's reasons of the kinds that it lacks.
  void share_reasons(const Predicate& other);
  /// Adds the other's tests, and shares its reasons.
  Predicate& operator&=(const Predicate& other);
  friend Predicate operator&(Predicate a, const Predicate& b) { return std::move(a &= b); }

  /// `is_dropped` and `change` see each test once, in order.
  void erase_if(const std::function<bool(const Conjunct&)>& is_dropped);
  void rewrite(const std::function<Expr(const Expr&)>& change);
  void rewrite_reasons(const std::function<void(Reason&)>& change);

 private:
  Expr condition_ = 1;
  std::vector<Conjunct> tests_;
};

/// `always`, which stands for `test` in all lanes or iterations, with `reason` before the test's own.
Predicate in_place_of(const Conjunct& test, const Expr& always, const Reason& reason);

}  // namespace fusescope::ir
