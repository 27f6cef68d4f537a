#include "check/sampled_check.h"

#include <atomic>
#include <map>
#include <numeric>
#include <ranges>

#include "analysis/analysis_cache.h"
#include "base/failure.h"
#include "base/text.h"
#include "base/threads.h"
#include "check/scatter_blocks.h"
#include "check/thinned_sums.h"
#include "check/unit_report.h"
#include "check/unit_run.h"
#include "check/varied_runs.h"

namespace fusescope {
namespace {

/// Some elements of a sample tell nothing, so it has more than a verdict needs.
constexpr double wanted_elements = 1.25;
/// Enough rows for each hard regime to come up.
constexpr double hard_elements = 0.25;
constexpr double second_try_factor = 8;
constexpr double least_varied_seconds = 2;
/// The reference cannot visit more than these within the time that it gives to all of a unit's results.
constexpr double most_reduced_terms = 2e8;

/// The least that the reference must go through for a verdict on the results that are reductions.
double terms_for_a_verdict(const Fusion& part) {
  const std::vector<double> terms = terms_of_elements(part);
  return std::inner_product(terms.begin(), terms.end(), enough_elements_of(part).begin(), 0.0);
}

/// All that a unit's check depends on, but for names. Empty if it is to share nothing.
std::string key_of_unit(const Unit& unit, const Subfusion& part, const ir::Program& program,
                        std::span<const KernelKey> kernels) {
  std::string key = structure_text(part.fusion);
  for (const Size& size : part.fusion.sizes) key += cat(size.value, ',');
  for (const TensorId input : part.fusion.inputs) {
    const Tensor& tensor = part.fusion.tensors[input];
    key += tensor.value   ? to_string(*tensor.value)
           : tensor.range ? cat(tensor.range->first, ':', tensor.range->second)
                          : "";
    key += ',';
  }
  for (const InexactOp& op : part.inexact) key += cat(op.op.value, ':', static_cast<int>(op.form), ',');
  std::map<ir::BufferId, size_t> numbers;
  const auto number = [&](ir::BufferId buffer) {
    return numbers.try_emplace(buffer, numbers.size()).first->second;
  };
  for (const auto& [read, tensor] : std::views::zip(unit.reads, part.reads))
    key += cat('r', number(read.buffer), '=', tensor.value);
  for (const Stored& result : unit.results) key += cat('w', number(result.buffer));
  for (const size_t kernel : unit.kernels) {
    if (kernels[kernel].text.empty()) return {};
    key += cat(kernels[kernel].text, join(kernels[kernel].buffers, ",", number));
    for (const TensorId scalar : program.kernels[kernel].scalars)
      key += cat('s', std::ranges::find(part.origins, scalar) - part.origins.begin());
  }
  return key;
}

void add_marks(std::vector<sim::Marks>& all, std::span<const sim::Marks> more) {
  all.resize(std::max(all.size(), more.size()));
  for (const auto& [marks, others] : std::views::zip(all, more)) sim::add_marks(marks, others);
}

}  // namespace

struct SampledCheck::State {
  /// A unit's run on one kind of data.
  struct Trial {
    Data data = Data::Plain;
    bool is_extra = false;     ///< It can only show a fault.
    bool is_hopeless = false;  ///< A verdict would take too long, so it only looks for faults.
    BlockChoice choice;
    double seconds = 0;
    Result<CheckReport> outcome;
    std::vector<sim::Marks> marks;
    std::vector<const ir::Statement*> at_fault;

    [[nodiscard]] bool has_fault() const { return !outcome || !outcome->ok(); }
    [[nodiscard]] bool says_little() const {
      return !is_extra && !is_hopeless && !has_fault() && !outcome->is_right();
    }
    [[nodiscard]] bool has_bad_index() const {
      return !outcome && outcome.error().code == "index-out-of-range";
    }
  };

  /// A unit, and the earlier ones that equal it.
  struct UnitGroup {
    std::vector<const Unit*> units;  ///< The last is the one that runs.
    std::string key;
    Subfusion part;
    std::shared_ptr<const SampledUnit> known;
    std::optional<BlockChooser> chooser;
    std::unique_ptr<ThinnedSums> thinned;
    std::vector<Trial> trials;

    [[nodiscard]] double seconds() const {
      double total = 0;
      for (const Trial& trial : trials) total += trial.is_extra ? 0 : trial.seconds;
      return total;
    }
  };

  State(const ir::Program& own_program, const Fusion& own_fusion, SampleOptions how, SampleCache& own_cache)
      : program(own_program),
        fusion(own_fusion),
        options(std::move(how)),
        cache(own_cache),
        units(units_of(program, fusion)),
        cutter(fusion, units, program) {
    group_equal_units();
    parallel_for(std::ssize(groups), host_cores(), [&](int64_t at, int /*thread*/) { prepare(groups[at]); });
  }

  void group_equal_units() {
    const std::vector<KernelKey> kernels = kernel_keys(program, fusion.size_values());
    const std::string how = cat(options.seconds, ' ', options.simulator.seed, ' ',
                                static_cast<int>(options.data), options.adds_hard_data ? "+" : "");
    std::map<std::string, size_t> by_key;
    for (const Unit& unit : units) {
      Subfusion part = cutter.cut(unit, {Derive::Indices::FromStoredTensors});
      std::string key = key_of_unit(unit, part, program, kernels);
      const size_t at =
          key.empty() ? groups.size() : by_key.try_emplace(key += how, groups.size()).first->second;
      if (at == groups.size()) groups.emplace_back().key = std::move(key);
      groups[at].units.push_back(&unit);
      groups[at].part = std::move(part);
    }
  }

  /// What a unit may spend on more than it needs.
  [[nodiscard]] double spare_seconds() const {
    return options.seconds / std::max(30.0, 2 * static_cast<double>(groups.size()));
  }

  [[nodiscard]] BlockChooser::Wish wish_for(const UnitGroup& group, double elements) const {
    return {elements, spare_seconds(), options.simulator.seed, enough_elements_of(group.part.fusion)};
  }

  [[nodiscard]] UnitRun unit_run(const UnitGroup& group, const Trial& trial) const {
    return {program,
            fusion,
            *group.units.back(),
            group.thinned ? group.thinned->chooser() : *group.chooser,
            trial.data,
            {.seconds = 2 * spare_seconds(), .seeks_verdict = !trial.is_extra && !trial.is_hopeless},
            options.simulator};
  }

  void prepare(UnitGroup& group) const {
    if (options.simulator.progress.cancelled()) fail(cancelled());
    if (!group.key.empty()) group.known = cache.find(group.key);
    if (group.known) return;
    const Unit& unit = *group.units.back();
    const BlockChooser& chooser = group.chooser.emplace(
        program, fusion, unit,
        BlockChooser::LeftToCaller{.scattered =
                                       followable_scatters(program, unit, group.part, options.seconds / 3)});
    Trial& first = group.trials.emplace_back(options.data, false,
                                             terms_for_a_verdict(group.part.fusion) > most_reduced_terms);
    first.choice = chooser.choose(wish_for(group, wanted_elements));
    // `seconds` stays that of a verdict, which smaller sizes may still give.
    first.seconds = chooser.seconds_for(first.choice.blocks);
    const bool is_hopeless = first.is_hopeless;
    if (is_hopeless || first.seconds > options.seconds) thin_sums(group);
    if (is_hopeless && !group.thinned) group.trials.front().choice = chooser.choose(wish_for(group, 0));
    if (!options.adds_hard_data || options.data != Data::Plain || !has_hard_data(group.part.fusion)) return;
    Trial& hard = group.trials.emplace_back(Data::Hard, true);
    const BlockChooser::Wish wish = wish_for(group, is_hopeless ? 0 : hard_elements);
    hard.choice = group.thinned ? group.thinned->dense(wish) : chooser.choose(wish);
    hard.seconds = chooser.seconds_for(hard.choice.blocks);
  }

  /// Replaces the unit's one trial by two on thinned sums, if it has such and they save much.
  void thin_sums(UnitGroup& group) const {
    group.thinned = ThinnedSums::of(program, fusion, *group.units.back(), group.part);
    if (!group.thinned) return;
    const BlockChooser::Wish wish = wish_for(group, wanted_elements);
    std::vector<Trial> trials = {
        {.data = options.data, .choice = group.thinned->dense(wish)},
        {.data = options.data, .choice = group.thinned->sparse(wish, options.seconds / 4)}};
    for (Trial& trial : trials) trial.seconds = group.chooser->seconds_for(trial.choice.blocks);
    const Trial& whole = group.trials.front();
    UnitRun witness = unit_run(group, whole);
    witness.simulator = {.seed = options.simulator.seed, .progress = options.simulator.progress};
    if (trials[0].seconds + trials[1].seconds < (whole.is_hopeless ? 1 : 0.5) * whole.seconds &&
        witness.is_silent(group.part, group.thinned->silent())) {
      group.trials = std::move(trials);
    } else {
      group.thinned.reset();
    }
  }

  /// In the terms of `part`.
  Result<CheckReport> run_once(const UnitGroup& group, const Subfusion& part, Trial& trial, Data data,
                               uint64_t seed) const {
    UnitRun run = unit_run(group, trial);
    run.data = data;
    run.simulator.seed = seed;
    trial.at_fault.clear();
    run.simulator.ran = [&](size_t kernel, const sim::Marks& marks) {
      trial.marks.resize(run.unit.kernels.size());
      sim::add_marks(trial.marks[std::ranges::find(run.unit.kernels, kernel) - run.unit.kernels.begin()],
                     marks);
    };
    run.simulator.at_fault = [&](const ir::Statement* statement) { trial.at_fault.push_back(statement); };
    return run.check(part, trial.choice);
  }

  /// Generated data need not agree with each other as a unit's real reads do, so a bad index or a sample that
  /// says too little is tried again on data that do. Such a sample is also made larger. Returns the subfusion
  /// of that run, if there was one.
  std::optional<Subfusion> try_derived_data(const UnitGroup& group, Trial& trial) const {
    const bool says_little = trial.says_little();
    if (group.thinned || (!says_little && !trial.has_bad_index())) return std::nullopt;
    Subfusion derived =
        cutter.cut(*group.units.back(),
                   {trial.has_bad_index() ? Derive::Indices::FromInputs : Derive::Indices::FromStoredTensors,
                    says_little});
    bool is_new = derives_more(derived, group.part);
    if (says_little) {
      BlockChooser::Wish wish = wish_for(group, second_try_factor * wanted_elements);
      wish.seconds *= second_try_factor;
      wish.seed = ~wish.seed;
      BlockChoice more = group.chooser->choose(wish);
      if (const double seconds = group.chooser->seconds_for(more.blocks);
          seconds > trial.seconds && seconds <= options.seconds) {
        trial.choice = std::move(more);
        is_new = true;
      }
    }
    if (!is_new) return std::nullopt;
    trial.outcome = run_once(group, derived, trial, trial.data, options.simulator.seed);
    return derived;
  }

  void try_varied_data(const UnitGroup& group, const Subfusion& part, Trial& trial) const {
    const auto run = [&](uint64_t seed) -> std::optional<CheckReport> {
      Result<CheckReport> more = run_once(group, part, trial, Data::Varied, seed);
      if (!more && more.error().code == "index-out-of-range") return std::nullopt;
      if (!more && more.error().severity == Severity::Fault) blame_data(more.error(), Data::Varied, seed);
      return or_fail(std::move(more));
    };
    const bool may_vary = options.adds_hard_data && options.data == Data::Plain && !group.thinned;
    const VariedRuns how{.seconds = may_vary ? std::max(options.seconds, least_varied_seconds) : 0,
                         .run_seconds = trial.seconds + (2 * spare_seconds()),
                         .inexact = part.inexact,
                         .run = run,
                         .stop = options.simulator.progress.stop()};
    trial.outcome = catch_failure([&] { return settle_doubts(part.fusion, *trial.outcome, how); });
  }

  void run_trial(const UnitGroup& group, Trial& trial) const {
    trial.outcome = run_once(group, group.part, trial, trial.data, options.simulator.seed);
    const std::optional<Subfusion> derived = try_derived_data(group, trial);
    const Subfusion& part = derived ? *derived : group.part;
    if (trial.says_little()) try_varied_data(group, part, trial);
    if (trial.outcome)
      trial.outcome = in_whole(std::move(*trial.outcome), part, *group.units.back(), program);
  }

  /// The slowest start first. Those of units after one with a fault are left out.
  void run_trials() {
    std::vector<std::pair<size_t, Trial*>> trials;
    for (size_t at = 0; at < groups.size(); ++at) {
      for (Trial& trial : groups[at].trials) trials.emplace_back(at, &trial);
    }
    std::ranges::stable_sort(trials, std::greater(), [](const auto& one) { return one.second->seconds; });
    Progress::Task task(options.simulator.progress, "checking kernels", std::ssize(trials));
    std::atomic<size_t> last_wanted = groups.size();
    parallel_for(std::ssize(trials), host_cores(), [&](int64_t turn, int /*thread*/) {
      const auto [at, trial] = trials[turn];
      if (at > last_wanted) return;
      run_trial(groups[at], *trial);
      if (trial->is_extra && trial->has_bad_index()) trial->outcome = CheckReport();
      if (trial->has_fault() && at < last_wanted) last_wanted = at;
      task.advance();
    });
  }

  /// The unit's report, which has faults if any trial has.
  [[nodiscard]] SampledUnit outcome_of(UnitGroup& group) const {
    SampledUnit outcome;
    std::vector<BlockSet> blocks;
    for (Trial& trial : group.trials) {
      if (!trial.outcome) {
        if (options.simulator.at_fault) std::ranges::for_each(trial.at_fault, options.simulator.at_fault);
        if (trial.is_extra && trial.outcome.error().severity == Severity::Fault)
          blame_data(trial.outcome.error(), Data::Hard);
        fail(trial.outcome.error());
      }
      add_marks(outcome.marks, trial.marks);
      if (trial.is_extra && !trial.has_fault()) continue;
      for (const auto& [own, earlier, result] :
           std::views::zip(trial.outcome->outputs, outcome.report.outputs, group.units.back()->results)) {
        if (trial.choice.left_out.contains(result.buffer)) own = earlier;
      }
      outcome.report = std::move(*trial.outcome);
      blocks.resize(trial.choice.blocks.size());
      for (const auto& [all, own] : std::views::zip(blocks, trial.choice.blocks)) all.merge(own);
      outcome.blocks = std::ranges::distance(blocks | std::views::join);
      if (outcome.report.ok()) continue;
      if (trial.is_extra) blame_data(outcome.report.faults.front(), Data::Hard);
      break;
    }
    return outcome;
  }

  void add_to(SampledRun& run, const UnitGroup& group, const SampledUnit& outcome) const {
    run.blocks += outcome.blocks;
    std::ranges::copy(outcome.report.faults, std::back_inserter(run.report.faults));
    for (const Unit* unit : group.units) {
      for (const auto& [checked, result] : std::views::zip(outcome.report.outputs, unit->results)) {
        OutputCheck& added = run.report.outputs.emplace_back(
            unit == group.units.back() ? checked : OutputCheck{.elements = checked.elements});
        added.tensor = result.tensor;
        added.is_passed_on = program.buffers[result.buffer].role == ir::Role::Temporary;
      }
      for (const auto& [kernel, marks] : std::views::zip(unit->kernels, outcome.marks)) {
        if (options.simulator.ran) options.simulator.ran(kernel, marks);
      }
    }
  }

  const ir::Program& program;
  const Fusion& fusion;
  SampleOptions options;
  SampleCache& cache;
  std::vector<Unit> units;
  SubfusionCutter cutter;
  std::vector<UnitGroup> groups;
};

SampledCheck::SampledCheck(const ir::Program& program, const Fusion& fusion, SampleOptions options,
                           SampleCache& cache)
    : state_(std::make_unique<State>(program, fusion, std::move(options), cache)) {}
SampledCheck::~SampledCheck() = default;

double SampledCheck::seconds() const {
  double total = 0;
  for (const State::UnitGroup& group : state_->groups) total += group.seconds();
  return total;
}

double SampledCheck::longest_seconds() const {
  double longest = 0;
  for (const State::UnitGroup& group : state_->groups) longest = std::max(longest, group.seconds());
  return longest;
}

SampledRun SampledCheck::run() {
  state_->run_trials();
  SampledRun run;
  for (State::UnitGroup& group : state_->groups) {
    if (!run.report.ok()) break;
    const SampledUnit outcome = group.known ? *group.known : state_->outcome_of(group);
    state_->add_to(run, group, outcome);
    // A doubt names tensors, which an equal unit calls otherwise.
    constexpr int64_t bytes = 1 << 10;
    if (!group.known && !group.key.empty() && outcome.report.is_right())
      state_->cache.add(group.key, outcome, bytes);
  }
  return run;
}

}  // namespace fusescope
