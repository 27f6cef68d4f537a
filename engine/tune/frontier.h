// Which change to try next: the one whose time is expected to be least.
#pragma once
#include <map>
#include <set>

#include "tune/tune.h"

namespace fusescope::autoschedule {

/// A time, with a little added for each change, so that noise alone adds no steps.
double rank_of(const Tuned& tuned);

struct Proposal {
  Tuned tuned;  ///< Without a score. If it has a lineage, its steps are yet to be written.
  double parent_us = 0;
};

class Frontier {
 public:
  void add(Tuned parent, std::vector<Variation> variations);
  /// A list of steps that it has not given before.
  std::optional<Proposal> take();
  /// What a change did to one list is the best guess at what it will do to another.
  void learn(const Proposal& proposal, double time_us);

 private:
  struct Parent {
    Tuned tuned;
    std::vector<Variation> untried;
  };
  bool is_new(const NotedSteps& steps);

  std::vector<Parent> parents_;
  std::map<std::string, double> ratios_;
  std::set<uint64_t> given_;
  std::set<Choices> rewritten_;
  bool takes_autos_ = false;
};

}  // namespace fusescope::autoschedule
