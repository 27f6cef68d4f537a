#include "fuzz/campaign.h"

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <filesystem>
#include <list>
#include <set>
#include <thread>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "fusion/op_table.h"
#include "fuzz/case.h"
#include "fuzz/child.h"
#include "fuzz/mutation.h"
#include "schedule/step.h"

namespace fusescope::fuzz {
namespace {

constexpr int64_t least_percent_parallel_and_inlined = 60;
constexpr int64_t least_percent_exact = 90;

void say(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

/// What failures with one cause have in common. A Bug's message names its invariant, once names and
/// numbers are left out.
std::string kind_of(const std::optional<Diagnostic>& failure) {
  if (!failure) return {};
  std::string kind = failure->code;
  if (failure->severity != Severity::Bug) return kind;
  kind += ": ";
  bool quoted = false;
  for (const char letter : failure->message.substr(0, failure->message.find('\n'))) {
    quoted ^= letter == '`';
    if (!quoted && letter != '`' && letter != '\t' && std::isdigit(static_cast<unsigned char>(letter)) == 0)
      kind += letter;
  }
  return kind.substr(0, 120);
}

class Campaigner {
 public:
  explicit Campaigner(const Campaign& campaign) : campaign_(campaign) {}

  /// Finds the target, or says why there is none.
  bool prepare() {
    if (campaign_.device != Device::Gpu) return true;
    const Result<GpuDevice> device = Gpu(campaign_.worker).device();
    say(device ? cat("on ", device->target.card, "\n") : to_string(device.error()) + "\n");
    if (device) target_ = device->target;
    return device.has_value();
  }

  int run() {
    run_batches();
    for (const OpSpec& op : op_table()) tally_.add("ops", op.name, 0);
    for (const StepSpec& step : step_table()) tally_.add("steps", step.name, 0);
    for (const char* group : {"ops", "types", "steps", "kernels with", "predicates for", "mutated"})
      say(tally_.paragraph(group));
    for (const char* group : {"refusals", "problems", "fixes refused", "not run"})
      say(tally_.paragraph(group, 15));
    for (const char* group : {"cases", "verdicts on samples", "not checked"}) say(tally_.paragraph(group));
    const int64_t failed = report_failures();
    const int64_t percent = 100 * tally_.count("cases", "parallel and inlined") / campaign_.cases;
    say(cat(count_of(campaign_.cases, "case"), ": ", tally_.count("verdicts", "right"), " right, ",
            tally_.count("verdicts", "unchecked"), " not checked, ", failed, " failed; ", percent,
            "% ran with a parallel axis and an inlined tensor\n"));
    const bool covered = !campaign_.require_coverage || is_covered(percent);
    const bool exact = !campaign_.dependences || is_mostly_exact();
    return failed == 0 && covered && exact ? 0 : 1;
  }

  bool replay(const std::string& path, const FusionFile& file) {
    for (const Variant variant : {Variant::Plain, Variant::General, Variant::Resized, Variant::Relaid,
                                  Variant::Automatic, Variant::AutomaticSmall}) {
      Child::Ending ending = with_bench([&](const Bench& bench, const Child::Send& send) {
                               Tally tally;
                               const std::optional<Diagnostic> failure =
                                   judge({file, variant, true}, bench, tally);
                               send(failure ? to_string(*failure) : "");
                               send(tally.paragraph("not run"));
                             })->wait();
      ending.messages.resize(2);
      const std::string failure = ending.death + ending.messages[0];
      const std::string place = cat(path, " (", variant_names[variant], "): ");
      if (!failure.empty() || !ending.messages[1].empty())
        say(place + (failure.empty() ? ending.messages[1] : failure + "\n"));
      if (!failure.empty()) return false;
    }
    return true;
  }

 private:
  using Work = std::function<void(const Bench&, const Child::Send&)>;

  [[nodiscard]] std::unique_ptr<Child> with_bench(const Work& work) const {
    return std::make_unique<Child>(
        [&](const Child::Send& send) {
          RunSession session(campaign_.worker);
          work({campaign_.device, target_, session, campaign_.dependences, campaign_.sampled}, send);
        },
        campaign_.time_limit_seconds);
  }

  [[nodiscard]] Case make_case(int64_t number, Tally& tally, const CaseTrace& trace = {}) const {
    constexpr int64_t cycle = 12;
    const auto make = campaign_.only_matmuls   ? matmul_case
                      : campaign_.only_mutated ? mutated_case
                      : number % cycle == 11   ? matmul_case
                      : number % cycle == 5    ? mutated_case
                                               : random_case;
    Case made = make(hash_mix(campaign_.seed, number), target_, tally, trace);
    made.compile = campaign_.compile_every > 0 && number % campaign_.compile_every == 0;
    return made;
  }

  [[nodiscard]] std::string save(const std::string& folder, int64_t number, FusionFile file) const {
    file.fusion.name = cat("fuzz_", campaign_.seed, "_", number);
    const std::string path = cat(folder, "/", file.fusion.name, ".json");
    std::error_code ignored;  // Saving then says what is wrong.
    std::filesystem::create_directories(folder, ignored);
    const Result<void> saved = write_file(path, to_json(file));
    if (!saved) throw std::runtime_error(to_string(saved.error()));
    return path;
  }

  /// Each case is answered by two messages: its counts, and its kind of failure.
  [[nodiscard]] std::unique_ptr<Child> start_batch(int64_t first, int64_t end) const {
    return with_bench([&](const Bench& bench, const Child::Send& send) {
      for (int64_t number = first; number < end; ++number) {
        Tally tally;
        const Case made = make_case(number, tally);
        if (!campaign_.cases_folder.empty()) std::ignore = save(campaign_.cases_folder, number, made.file);
        const std::string kind = kind_of(judge(made, bench, tally));
        if (!campaign_.unchecked_folder.empty() && tally.count("verdicts", "unchecked") > 0)
          std::ignore = save(campaign_.unchecked_folder, number, made.file);
        send(tally.serialized());
        send(kind);
      }
    });
  }

  void run_batches() {
    struct Batch {
      int64_t first;
      int64_t end;
      std::unique_ptr<Child> child;
    };
    const int64_t end = campaign_.first + campaign_.cases;
    const int64_t size = std::clamp<int64_t>(campaign_.cases / campaign_.jobs / 2, 1, 250);
    std::list<Batch> running;
    for (int64_t next = campaign_.first; next < end || !running.empty();) {
      if (next < end && std::ssize(running) < campaign_.jobs) {
        const int64_t last = std::min(next + size, end);
        running.push_back({next, last, start_batch(next, last)});
        next = last;
        continue;
      }
      const auto batch =
          std::ranges::find_if(running, [](const Batch& one) { return one.child->has_ended(); });
      if (batch == running.end()) {
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        continue;
      }
      const Child::Ending ending = batch->child->wait();
      for (size_t at = 0; at + 1 < ending.messages.size(); at += 2, ++batch->first) {
        tally_.merge(ending.messages[at]);
        if (!ending.messages[at + 1].empty()) failures_[ending.messages[at + 1]].insert(batch->first);
      }
      if (!ending.death.empty()) failures_[ending.death].insert(std::min(batch->first++, batch->end - 1));
      if (batch->first < batch->end) {
        batch->child = start_batch(batch->first, batch->end);
      } else {
        running.erase(batch);
      }
    }
  }

  /// The failure's kind and its text, from a process of its own.
  [[nodiscard]] std::pair<std::string, std::string> judge_apart(const Case& subject) const {
    const Child::Ending ending = with_bench([&](const Bench& bench, const Child::Send& send) {
                                   Tally unused;
                                   const std::optional<Diagnostic> failure = judge(subject, bench, unused);
                                   send(kind_of(failure));
                                   send(failure ? to_string(*failure) : "it does not fail again");
                                 })->wait();
    if (!ending.death.empty()) return {ending.death, ending.death};
    return {ending.messages[0], ending.messages[1]};
  }

  /// Making a case runs the engine too, so its last form is the one that was traced last.
  void shrink_and_save(int64_t number, const std::string& kind) const {
    const Child::Ending traced =
        with_bench([&](const Bench&, const Child::Send& send) {
          Tally unused;
          const Case made =
              make_case(number, unused, [&](const FusionFile& file) { send("0" + to_json(file)); });
          send(cat(static_cast<int>(made.variant), to_json(made.file)));
        })->wait();
    Result<FusionFile> file =
        parse_fusion_file(traced.messages.empty() ? "" : traced.messages.back().substr(1));
    if (!file) return say(cat("  case ", number, " could not be made\n"));
    Case failing = {std::move(*file), static_cast<Variant>(traced.messages.back().front() - '0')};
    failing.compile = judge_apart(failing).first != kind;
    // Each attempt at a hang would take the whole time limit.
    if (kind != Child::no_end)
      failing = shrink(failing, [&](const Case& tried) { return judge_apart(tried).first == kind; });
    say(cat("  ", save(campaign_.failures_folder, number, failing.file), " (", variant_names[failing.variant],
            "): ", judge_apart(failing).second, "\n"));
  }

  [[nodiscard]] int64_t report_failures() const {
    int64_t failed = 0;
    std::vector<std::tuple<int64_t, int64_t, std::string>> turns;
    for (const auto& [kind, numbers] : failures_) {
      failed += std::ssize(numbers);
      const std::vector<int64_t> some(numbers.begin(),
                                      std::next(numbers.begin(), std::min<int64_t>(std::ssize(numbers), 8)));
      say(cat("FAILED ", count_of(std::ssize(numbers), "case"), " (", join(some, ", "), "): ", kind, "\n"));
      int64_t turn = 0;
      for (const int64_t number : numbers) turns.emplace_back(turn++, number, kind);
    }
    // One of each kind comes before a second of any.
    std::ranges::sort(turns);
    turns.resize(std::min<size_t>(turns.size(), campaign_.most_shrunk));
    for (const auto& [turn, number, kind] : turns) shrink_and_save(number, kind);
    return failed;
  }

  [[nodiscard]] bool is_mostly_exact() const {
    for (const char* group : {"kernels analysed", "edges", "barriers"}) say(tally_.paragraph(group));
    const int64_t exact = tally_.count("kernels analysed", "exactly");
    const int64_t all = exact + tally_.count("kernels analysed", "conservatively");
    const bool enough = all > 0 && 100 * exact >= least_percent_exact * all;
    say(cat(enough ? "" : "TOO FEW: ", exact, " of ", count_of(all, "kernel"),
            " with no data index were analysed exactly\n"));
    const bool tried = tally_.count("barriers", "raced once removed") > 0;
    if (!tried) say("NOT REACHED: a necessary barrier\n");
    return enough && tried;
  }

  [[nodiscard]] bool is_covered(int64_t percent) const {
    std::vector<std::string> missing;
    const auto require = [&](std::string_view group, std::string_view name) {
      if (tally_.count(group, name) == 0) missing.emplace_back(name);
    };
    for (const OpSpec& op : op_table()) require("ops", op.name);
    for (const StepSpec& step : step_table()) require("steps", step.name);
    for (const std::string_view type : dtype_names) require("types", type);
    for (const std::string_view feature : kernel_features()) require("kernels with", feature);
    for (const std::string_view family : family_names()) require("mutated", family);
    if (percent < least_percent_parallel_and_inlined)
      missing.push_back(cat(least_percent_parallel_and_inlined, "% parallel and inlined"));
    if (!missing.empty()) say(cat("NOT REACHED: ", join(missing, ", "), "\n"));
    return missing.empty();
  }

  const Campaign& campaign_;
  Target target_ = default_target();
  Tally tally_;
  std::map<std::string, std::set<int64_t>> failures_;  ///< Case numbers by kind.
};

}  // namespace

int run_campaign(const Campaign& campaign) {
  Campaigner campaigner(campaign);
  return campaigner.prepare() ? campaigner.run() : exit_status(Severity::Unavailable);
}

int replay(const Campaign& campaign, const std::vector<std::string>& paths) {
  Campaigner campaigner(campaign);
  if (!campaigner.prepare()) return exit_status(Severity::Unavailable);
  int failed = 0;
  for (const std::string& path : paths) {
    const Result<FusionFile> file = load_fusion_file(path);
    if (!file) say(to_string(file.error()) + "\n");
    if (!file) return exit_status(file.error().severity);
    if (!campaigner.replay(path, *file)) ++failed;
  }
  say(cat(failed, " of ", count_of(std::ssize(paths), "file"), " failed\n"));
  return failed == 0 ? 0 : 1;
}

}  // namespace fusescope::fuzz
