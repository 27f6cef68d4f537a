// Draws schedules of four kinds: Auto's with some steps changed, a random loop nest for each stored tensor,
// tiles for matmuls, and Auto's for tensor cores with some of Tune's changes.
#include <algorithm>
#include <filesystem>
#include <set>

#include "autoschedule/fold_plan.h"
#include "autoschedule/traffic.h"
#include "base/failure.h"
#include "bench/estimate/cases.h"
#include "driver/sizing.h"
#include "fuzz/dice.h"
#include "kernel/walk.h"
#include "schedule/nest.h"
#include "schedule/step.h"
#include "support/fusions.h"
#include "tune/variations.h"

namespace fusescope::bench {
namespace {

using autoschedule::Halves;
using autoschedule::StepWriter;
using fuzz::Dice;
using Steps = std::vector<std::string>;

const autoschedule::HalfNames halves{"outer", "inner"};

bool is_matmul(const Fusion& fusion) { return fusion.size_values().contains("K"); }

/// What a set is drawn from.
struct Population {
  bool only_matmuls = false;
  double least_volume = 0;  ///< Of a matmul: its multiplications.
  double most_volume = 0;
  /// The second argument is how many these sizes have so far. No steps mean that the try failed.
  std::function<Steps(Dice&, size_t, const Schedule&)> draw_steps;
};

SizeValues draw_sizes(Dice& dice, const std::string& workload, const Population& population) {
  const SizeValues own = value_of(sized_workload(workload, {})).size_values();
  for (;;) {
    SizeValues sizes = own;
    double volume = 1;
    for (auto& [name, value] : sizes) {
      value = std::max<int64_t>(value * 2 >> dice.below(own.size() == 1 ? 8 : 5), 1);
      if (dice.percent(20)) value += value * dice.between(1, 60) / 64 + dice.below(2);
      volume *= static_cast<double>(value);
    }
    const Result<Fusion> fusion = sized_workload(workload, sizes);
    if (!fusion) continue;
    const int64_t bytes = least_bytes_moved(*fusion);
    if (is_matmul(*fusion) ? volume > population.least_volume && volume < population.most_volume
                           : bytes > 2'000'000 && bytes < 600'000'000)
      return sizes;
  }
}

bool is_optional(std::string_view step) {
  return std::ranges::any_of(
      std::array{"specialize", "layout", "pipeline", "approximate", "reverse", "cache_hint", "launch_bounds"},
      [&](const char* name) { return step.starts_with(name); });
}

void change_step(Dice& dice, std::string& step) {
  const auto replace = [&](std::string_view old, std::string_view with) {
    if (step.ends_with(old)) step = cat(step.substr(0, step.size() - old.size()), with);
  };
  const Step parsed = value_of(parse_step(step));
  if (const auto* split = parsed.as<steps::Split>()) {
    step = to_string(with_number(
        parsed, std::max<int64_t>(split->factor.value * dice.pick({1, 2, 4, 16, 32, 64}) / 8, 1)));
  } else if (is_optional(step)) {
    step.clear();
  } else {
    replace(" unroll", " serial");
    replace(" TIDy", " serial");
    replace(" vectorize", dice.pick({" serial", " unroll"}));
    replace(" misaligned_vectorize", " serial");
  }
}

Steps changed_auto(Dice& dice, const Schedule& start) {
  Steps steps = step_lines(value_of(auto_schedule(start, default_target())).schedule);
  for (int changes = dice.between(0, 3), tries = 0; changes > 0 && tries < 100; ++tries) {
    std::string& step = steps[dice.below(steps.size())];
    const std::string before = step;
    change_step(dice, step);
    changes -= step == before ? 0 : 1;
  }
  std::erase(steps, "");
  return steps;
}

void draw_nest(Dice& dice, StepWriter& writer, StageId stage) {
  autoschedule::Traffic traffic = traffic_of(writer, stage);
  if (dice.percent(20)) std::ranges::reverse(traffic.kept);
  const int64_t results = writer.extent(stage, traffic.kept);
  const int64_t terms = writer.extent(stage, traffic.reduced);
  const int64_t threads = dice.pick({32, 64, 128, 128, 256, 256, 512, 1024});
  const int64_t lanes = dice.pick({1, 1, 2, 4, 8, 8});
  const bool shares = terms >= 64 && (results < 256 || dice.percent(65));
  const bool along = shares && (results == 1 || dice.percent(traffic.reduces_innermost ? 85 : 15));
  const int64_t sharing = !shares ? 1
                          : along ? std::min({threads, terms, dice.pick<int64_t>({8, 32, 1024, 1024})})
                                  : std::min<int64_t>(threads / 8, dice.pick({4, 8, 32}));
  const int64_t parts = shares && results < 4096 && terms > 16384 ? dice.pick({1, 4, 32, 132, 528}) : 1;

  const Halves result =
      writer.split(stage, writer.merge(stage, traffic.kept, "flat", ""), along ? 1 : lanes, halves, "");
  const Halves block = writer.split(stage, result.outer, threads / sharing, halves, "");
  const Halves grid =
      !shares && dice.percent(20)
          ? writer.split_outer(stage, block.outer, dice.pick({16, 64, 132, 264, 1056}), halves, "")
          : writer.split(stage, block.outer, shares ? 1 : dice.pick({1, 1, 1, 2, 4, 16}), halves, "");
  const Halves term =
      writer.split(stage, writer.merge(stage, traffic.reduced, "flat", ""), along ? lanes : 1, halves, "");
  const Halves turn = writer.split(stage, term.outer, sharing, halves, "");
  const Halves part = writer.split_outer(stage, turn.outer, parts, halves, "");
  writer.reorder(
      stage,
      {grid.outer, grid.inner, block.inner, part.outer, turn.inner, part.inner, term.inner, result.inner},
      "");
  writer.parallelize(stage, grid.outer, Parallel::BIDx, "");
  writer.parallelize(stage, part.outer, Parallel::BIDy, "");
  writer.parallelize(stage, block.inner, along ? Parallel::TIDy : Parallel::TIDx, "");
  writer.parallelize(stage, turn.inner, along ? Parallel::TIDx : Parallel::TIDy, "");
  if (dice.percent(70)) writer.parallelize(stage, along ? term.inner : result.inner, Parallel::Vectorize, "");
}

Steps separate_nests(Dice& dice, const Schedule& start) {
  StepWriter writer(start, default_target());
  fold_cheap_tensors(writer);
  if (dice.percent(60)) writer.add(steps::Specialize{}, "");
  const std::vector<StageId> stages = running_order(writer.now());
  for (const StageId stage : stages) {
    writer.attempt([&] { draw_nest(dice, writer, stage); });
    if (stage != stages.back()) writer.attempt([&] { writer.add(steps::Cut{writer.name(stage)}, ""); });
  }
  return step_lines(writer.now());
}

Steps matmul_tiles(Dice& dice, const Schedule& start) {
  StepWriter writer(start, default_target());
  fold_cheap_tensors(writer);
  if (dice.percent(60)) writer.add(steps::Specialize{}, "");
  const StageId matmul = running_order(writer.now()).front();
  const std::vector<AxisId> roots = writer.domain(matmul).roots;
  const int64_t width = dice.pick({8, 16, 32});
  const int64_t height = dice.pick({4, 8, 16});
  const Halves row = writer.split(matmul, roots.end()[-3], dice.pick({1, 2, 4, 8}), halves, "");
  const Halves rows = writer.split(matmul, row.outer, height, halves, "");
  const Halves column = writer.split(matmul, roots.end()[-2], dice.pick({1, 2, 4, 8}), halves, "");
  const Halves columns = writer.split(matmul, column.outer, width, halves, "");
  const Halves depth = writer.split(matmul, roots.back(), dice.pick({8, 16, 32}), halves, "");
  const AxisId batch = roots.size() > 3 ? roots.front() : AxisId();
  writer.reorder(matmul,
                 {batch, rows.outer, columns.outer, depth.outer, rows.inner, columns.inner, depth.inner,
                  row.inner, column.inner},
                 "");
  writer.parallelize(matmul, batch, Parallel::BIDz, "");
  writer.parallelize(matmul, rows.outer, Parallel::BIDy, "");
  writer.parallelize(matmul, columns.outer, Parallel::BIDx, "");
  writer.parallelize(matmul, rows.inner, Parallel::TIDy, "");
  writer.parallelize(matmul, columns.inner, Parallel::TIDx, "");
  const int position = batch ? 4 : 3;
  for (const TensorId operand : writer.now().stages[matmul].operands()) {
    if (start.fusion->tensors[operand].shape.size() < 2 || dice.percent(20)) continue;
    const StageId tile = writer.cache(operand, "_tile", "");
    writer.inline_in(tile, matmul, position, "");
    const std::vector<AxisId> loops = writer.domain(tile).loops;
    const AxisId flat = writer.merge(tile, std::span(loops).last(2), "flat", "");
    const Halves vector = writer.split(tile, flat, dice.pick({1, 4, 8}), halves, "");
    const Halves across = writer.split(tile, vector.outer, width, halves, "");
    writer.parallelize(tile, writer.split(tile, across.outer, height, halves, "").inner, Parallel::TIDy, "");
    writer.parallelize(tile, across.inner, Parallel::TIDx, "");
    writer.parallelize(tile, vector.inner, Parallel::Vectorize, "");
  }
  if (const StageId last = running_order(writer.now()).back(); last != matmul) {
    writer.add(steps::Cut{writer.name(matmul)}, "");
    draw_nest(dice, writer, last);
  }
  return step_lines(writer.now());
}

double statements_run(const ir::Block& block, const SizeValues& sizes) {
  double count = 0;
  for (const ir::Statement& statement : block) {
    double inside = 0;
    for (const ir::Block* inner : ir::blocks_of(statement))
      inside = std::max(inside, statements_run(*inner, sizes));
    if (const auto* loop = statement.as<ir::For>()) {
      inside *= static_cast<double>(evaluate(loop->extent, [&](const Symbol& symbol) {
        return symbol.kind == SymbolKind::Size ? sizes.at(symbol.name) : 0;
      }));
    }
    count += 1 + inside;
  }
  return count;
}

/// Leaves out what would run for much more than a tenth of a second.
bool is_measurable(const Case& one) {
  const Result<Lowered> lowered = lowered_case(one);
  if (!lowered || !lowered->problems.empty()) return false;
  return std::ranges::all_of(lowered->program.kernels, [&](const ir::Kernel& kernel) {
    const double each = statements_run(kernel.body, one.sizes);
    return each < 2e5 && each * static_cast<double>(evaluate(product(kernel.launch), one.sizes)) < 5e10;
  });
}

Steps any_steps(Dice& dice, size_t /*drawn*/, const Schedule& start) try {
  if (is_matmul(*start.fusion) && dice.percent(70)) return matmul_tiles(dice, start);
  return dice.percent(50) ? changed_auto(dice, start) : separate_nests(dice, start);
} catch (const Failure&) {
  return {};
}

/// What Auto writes for sm_80 runs on later cards too, with `mma`.
Steps tensor_core_steps(Dice& dice, size_t drawn, const Schedule& start) {
  const Target target = drawn % 2 == 0 ? default_target() : value_of(find_target("sm_80"));
  NotedSteps noted = value_of(auto_schedule(start, target)).steps;
  const auto lines = [](const NotedSteps& all) {
    Steps steps;
    for (const NotedStep& one : all) steps.push_back(to_string(one.step));
    return steps;
  };
  for (int changes = drawn == 0 ? 0 : dice.between(2, 6); changes > 0; --changes) {
    const std::vector<Variation> variations = variations_of(start, noted, default_target());
    NotedSteps changed = variations[dice.below(variations.size())].applied_to(noted);
    const auto lowered = apply_steps(start, lines(changed)).and_then([](const Applied& applied) {
      return lower(applied.schedule, default_target());
    });
    if (lowered && lowered->problems.empty()) noted = std::move(changed);
  }
  return lines(noted);
}

std::vector<Case> draw_cases(const Population& population, uint64_t seed, int sizings, int schedules,
                             const std::vector<Case>& taken) {
  std::set<std::string> workloads;
  for (const auto& file : std::filesystem::directory_iterator("test/workloads"))
    workloads.insert(file.path().stem());
  Dice dice(seed);
  std::vector<Case> cases;
  for (const std::string& workload : workloads) {
    if (population.only_matmuls && !is_matmul(value_of(sized_workload(workload, {})))) continue;
    for (int sizing = 0; sizing < sizings; ++sizing) {
      SizeValues sizes;
      const auto is_same = [&](const Case& one) { return one.workload == workload && one.sizes == sizes; };
      do {
        sizes = draw_sizes(dice, workload, population);
      } while (std::ranges::any_of(taken, is_same) || std::ranges::any_of(cases, is_same));
      const Schedule start =
          unscheduled(std::make_shared<const Fusion>(value_of(sized_workload(workload, sizes))));
      for (std::set<Steps> drawn; std::ssize(drawn) < schedules;) {
        Case one{workload, sizes, population.draw_steps(dice, drawn.size(), start)};
        if (is_measurable(one) && drawn.insert(one.steps).second) cases.push_back(std::move(one));
      }
    }
  }
  return cases;
}

}  // namespace

std::vector<Case> varied_cases(uint64_t seed, int sizings, int schedules, const std::vector<Case>& taken) {
  return draw_cases({false, 1e8, 5e9, any_steps}, seed, sizings, schedules, taken);
}

std::vector<Case> offered_cases(const std::string& workload, size_t most) {
  const Schedule start = unscheduled(std::make_shared<const Fusion>(value_of(sized_workload(workload, {}))));
  LoweringCache cache;
  std::vector<Case> cases;
  const auto add = [&](Choices choices, const std::string& words) {
    AutoSchedule written =
        value_of(auto_schedule(start, default_target(), {.cache = &cache, .choices = std::move(choices)}));
    Case one{.workload = workload,
             .sizes = start.fusion->size_values(),
             .steps = step_lines(written.schedule),
             .choice = words};
    if (!std::ranges::contains(cases, one.steps, &Case::steps)) cases.push_back(std::move(one));
    return written;
  };
  for (const Decision& decision : add({}, "").decisions) {
    for (const Decision::Option& option : decision.others) {
      if (cases.size() <= most) add({{decision.key, option.value}}, option.words);
    }
  }
  return cases;
}

std::vector<Case> tensor_core_cases(uint64_t seed, int sizings, int schedules,
                                    const std::vector<Case>& taken) {
  return draw_cases({true, 1e9, 1e11, tensor_core_steps}, seed, sizings, schedules, taken);
}

}  // namespace fusescope::bench
