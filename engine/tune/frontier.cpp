#include "tune/frontier.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "base/hash.h"

namespace fusescope::autoschedule {
namespace {

constexpr double cost_of_a_change = 0.001;
constexpr double cost_of_starting_again = 0.01;
/// No budget reaches the variations of those behind.
constexpr size_t most_parents = 64;

}  // namespace

double rank_of(const Tuned& tuned) {
  return tuned.score.time_us * (1 + cost_of_a_change * static_cast<double>(tuned.changes.size()) +
                                (tuned.drops_users_steps ? cost_of_starting_again : 0));
}

bool Frontier::is_new(const NotedSteps& steps) {
  uint64_t digest = 0;
  for (const NotedStep& noted : steps) digest = hash_mix(digest, hash_text(to_string(noted.step)));
  return given_.insert(digest).second;
}

void Frontier::add(Tuned parent, std::vector<Variation> variations) {
  is_new(parent.steps);
  std::erase_if(parents_, [](const Parent& old) { return old.untried.empty(); });
  parents_.push_back({std::move(parent), std::move(variations)});
  if (parents_.size() > most_parents)
    parents_.erase(
        std::ranges::max_element(parents_, {}, [](const Parent& each) { return rank_of(each.tuned); }));
}

std::optional<Proposal> Frontier::take() {
  while (true) {
    Parent* chosen = nullptr;
    std::vector<Variation>::iterator which;
    double least = std::numeric_limits<double>::infinity();
    // The user's own steps get every other turn, however much better Auto's began.
    takes_autos_ = !takes_autos_;
    const auto is_due = [&](const Parent& one) {
      return !one.untried.empty() && one.tuned.drops_users_steps == takes_autos_;
    };
    if (std::ranges::none_of(parents_, is_due)) takes_autos_ = !takes_autos_;
    for (Parent& parent : parents_ | std::views::filter(is_due)) {
      for (auto variation = parent.untried.begin(); variation != parent.untried.end(); ++variation) {
        const auto seen = ratios_.find(variation->what);
        const double expected =
            rank_of(parent.tuned) * (seen == ratios_.end() ? variation->promise : seen->second);
        if (expected >= least) continue;
        least = expected;
        chosen = &parent;
        which = variation;
      }
    }
    if (chosen == nullptr) return std::nullopt;
    Proposal proposal{{which->applied_to(chosen->tuned.steps), chosen->tuned.changes},
                      chosen->tuned.score.time_us};
    proposal.tuned.changes.push_back(which->what);
    proposal.tuned.drops_users_steps =
        chosen->tuned.drops_users_steps || (which->rewritten && !chosen->tuned.lineage);
    proposal.tuned.lineage = std::move(which->rewritten);
    chosen->untried.erase(which);
    if (proposal.tuned.lineage ? rewritten_.insert(proposal.tuned.lineage->choices).second
                               : is_new(proposal.tuned.steps))
      return proposal;
  }
}

void Frontier::learn(const Proposal& proposal, double time_us) {
  if (proposal.parent_us > 0) ratios_[proposal.tuned.changes.back()] = time_us / proposal.parent_us;
}

}  // namespace fusescope::autoschedule
