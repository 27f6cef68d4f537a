#include "tune/frontier.h"

#include <algorithm>
#include <limits>

#include "base/hash.h"

namespace fusescope::autoschedule {
namespace {

constexpr double cost_of_a_change = 0.001;
/// No budget reaches the variations of those behind.
constexpr size_t most_parents = 64;

}  // namespace

double rank_of(const Tuned& tuned) {
  return tuned.score.time_us * (1 + cost_of_a_change * static_cast<double>(tuned.changes.size()));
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
    for (Parent& parent : parents_) {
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
    proposal.tuned.lineage = std::move(which->rewritten);
    chosen->untried.erase(which);
    if (proposal.tuned.lineage ? rewritten_.insert(proposal.tuned.lineage->choices).second : is_new(proposal.tuned.steps)) return proposal;
  }
}

void Frontier::learn(const Proposal& proposal, double time_us) {
  if (proposal.parent_us > 0) ratios_[proposal.tuned.changes.back()] = time_us / proposal.parent_us;
}

}  // namespace fusescope::autoschedule
