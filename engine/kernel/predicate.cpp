#include "kernel/predicate.h"

#include <algorithm>
#include <utility>

namespace fusescope::ir {

std::string_view name_of(Reason::Kind kind) {
  using enum Reason::Kind;
  switch (kind) {
    case Tail: return "tail";
    case UnevenSplit: return "uneven split";
    case Halo: return "halo";
    case LargerLaunch: return "larger launch";
    case Margin: return "margin";
    case OperandEdge: return "operand's edge";
    case BadIndex: return "bad index";
    case ZeroFill: return "zero fill";
    case RepeatedWork: return "one of many";
    case OneResult: return "one result";
    case FirstLane: return "first lane";
    case PartialResult: return "partial result";
    case LastBlock: return "last block";
    case EarlierPart: return "earlier part";
    case OneRanking: return "one ranking";
    case OneWriter: return "one writer";
    case Prologue: return "prologue";
    case LoadAhead: return "load ahead";
    case PreviousStage: return "previous stage";
    case IssuesTma: return "issues TMA";
    case SetsUpMbarriers: return "sets up mbarriers";
    case FirstTurn: return "first turn";
    case OwnTile: return "own tile";
    case BaseMoved: return "base moved";
    case Unmasked: return "unmasked";
    case WarpRoles: return "warp roles";
    case WholeVector: return "whole vector";
    case Alignment: return "alignment";
    case Unswitched: return "unswitched";
  }
  std::unreachable();
}

Predicate::Predicate(const Expr& condition, const Reason& reason) : condition_(condition) {
  for (Expr& holds : conjuncts(condition)) tests_.push_back({std::move(holds), {reason}});
}

Predicate::Predicate(const Conjunct& test) : condition_(test.holds) {
  for (Expr& holds : conjuncts(test.holds)) tests_.push_back({std::move(holds), test.reasons});
}

Predicate Predicate::explained(const Expr& condition, const std::function<Reason(const Expr&)>& reason_for) {
  Predicate predicate(condition, {});
  for (Conjunct& test : predicate.tests_) test.reasons = {reason_for(test.holds)};
  return predicate;
}

const Conjunct* Predicate::find(const Expr& holds) const {
  const auto found = std::ranges::find(tests_, holds, &Conjunct::holds);
  return found == tests_.end() ? nullptr : &*found;
}

void Predicate::share_reasons(const Predicate& other) {
  for (Conjunct& test : tests_) {
    const Conjunct* same = other.find(test.holds);
    if (same == nullptr) continue;
    for (const Reason& reason : same->reasons) {
      if (!std::ranges::contains(test.reasons, reason.kind, &Reason::kind)) test.reasons.push_back(reason);
    }
  }
}

Predicate& Predicate::operator&=(const Predicate& other) {
  if (other.is_true()) return *this;
  if (is_true()) return *this = other;
  condition_ = both(condition_, other.condition_);
  std::vector<Conjunct> joined;
  for (Expr& holds : conjuncts(condition_)) {
    const Conjunct* source = find(holds);
    if (source == nullptr) source = other.find(holds);
    // Otherwise the simplifier has made one test of several.
    joined.push_back({std::move(holds), (source != nullptr ? *source : other.tests_.front()).reasons});
  }
  tests_ = std::move(joined);
  share_reasons(other);
  return *this;
}

void Predicate::erase_if(const std::function<bool(const Conjunct&)>& is_dropped) {
  if (std::erase_if(tests_, is_dropped) == 0) return;
  condition_ = 1;
  for (const Conjunct& test : std::exchange(tests_, {})) *this &= Predicate(test);
}

void Predicate::rewrite(const std::function<Expr(const Expr&)>& change) {
  bool is_changed = false;
  for (Conjunct& test : tests_) {
    Expr holds = change(test.holds);
    // Expressions of one form may still differ in their symbols' names and bounds.
    is_changed = is_changed || holds.node() != test.holds.node() || holds != test.holds;
    test.holds = std::move(holds);
  }
  if (!is_changed) return;
  condition_ = 1;
  for (const Conjunct& test : std::exchange(tests_, {})) *this &= Predicate(test);
}

void Predicate::rewrite_reasons(const std::function<void(Reason&)>& change) {
  for (Conjunct& test : tests_) std::ranges::for_each(test.reasons, change);
}

Predicate in_place_of(const Conjunct& test, const Expr& always, const Reason& reason) {
  Conjunct lifted{always, test.reasons};
  lifted.reasons.insert(lifted.reasons.begin(), reason);
  return Predicate(lifted);
}

}  // namespace fusescope::ir
