#include "model/recording.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "analysis/cost/estimate.h"
#include "base/failure.h"
#include "base/files.h"
#include "base/text.h"
#include "base/threads.h"
#include "check/units.h"
#include "driver/compiled_estimate.h"
#include "driver/sizing.h"
#include "model/scheduled_file.h"

namespace fusescope {
namespace {

constexpr double least_tuning_seconds = 3;

ModelOrigins origins_in(const FusionFile& file) {
  const auto entry = std::ranges::find(file.extra, "origins", &ExtraKey::key);
  if (entry == file.extra.end()) return {};
  const auto text = [](const nlohmann::json& origin, const char* key) {
    return origin.contains(key) && origin[key].is_string() ? origin[key].get<std::string>() : "";
  };
  const auto all = nlohmann::json::parse(entry->json);
  ModelOrigins origins;
  for (const auto& item : all.items()) {
    ModelOrigin origin{text(item.value(), "module"), text(item.value(), "source")};
    if (!origin.source.empty()) origins[item.key()] = std::move(origin);
  }
  return origins;
}

/// Each with a text that is the same for equal kernels.
using KeyedKernels = std::vector<std::pair<std::string, RankedKernel>>;

KeyedKernels kernels_of(const Recording::Entry& entry, const Target& target, RunSession& session,
                        ModelOrigins& origins) {
  const FusionFile file = or_fail(load_fusion_file(entry.path));
  origins = origins_in(file);
  const Compilation compilation = session.compile(or_fail(schedule_of(file)), target);
  const ir::Program& program = *or_fail(compilation.launchable());
  const SizeValues sizes = file.fusion.size_values();
  const TimeEstimate estimate = estimate_time(program, sizes, target, {.cache = &session.analysis_cache()});
  const std::vector<cuda::KernelSource> sources = cuda::split_into_kernels(compilation.generated_cuda());
  const bool is_measured = entry.schedule == file.schedule && entry.times_us.size() == program.kernels.size();
  KeyedKernels kernels;
  for (const Unit& unit : units_of(program, file.fusion)) {
    for (const size_t k : unit.kernels) {
      RankedKernel ranked{.path = entry.path,
                          .kernel = k,
                          .name = program.kernels[k].name,
                          .calls = entry.calls,
                          .time_us = is_measured ? entry.times_us[k] : estimate.kernels[k].time_us,
                          .is_measured = is_measured,
                          .floor_us = estimate.kernels[k].floor_us};
      for (const Stored& result : unit.results) {
        ranked.result = file.fusion.tensors[result.tensor].name;
        if (origins.contains(ranked.result)) ranked.origin = origins[ranked.result];
      }
      kernels.emplace_back(
          cat(join(evaluate(program.kernels[k].launch, sizes), " "), ';',
              join(evaluate(program.kernels[k].sizes, sizes), " "), ';', int{is_measured}, sources[k].key),
          std::move(ranked));
    }
  }
  return kernels;
}

/// The file with the most calls stands for both.
void merge_equal(RankedKernel& kept, RankedKernel other) {
  const double total_us = kept.total_us() + other.total_us();
  const int64_t calls = kept.calls + other.calls;
  if (other.calls > kept.calls) kept = std::move(other);
  kept.calls = calls;
  if (calls > 0) kept.time_us = total_us / static_cast<double>(calls);
}

/// Without times, the bytes that it moves stand for them.
double weight_of(const Recording::Entry& entry, bool has_times) {
  const double each =
      has_times ? std::reduce(entry.times_us.begin(), entry.times_us.end())
                : static_cast<double>(least_bytes_moved(or_fail(load_fusion_file(entry.path)).fusion));
  return each * static_cast<double>(entry.calls);
}

}  // namespace

Result<Recording> load_recording(const std::string& folder) {
  const std::string path = std::filesystem::path(folder) / recording_index;
  const auto bad = [&](std::string message) {
    return std::unexpected(Diagnostic{
        .code = "not-a-recording",
        .message = std::move(message),
        .place = {.file = path},
        .notes = {R"(`torch.compile(model, backend="fusescope", options={"record": FOLDER})` writes one)"}});
  };
  const Result<std::string> text = read_file(path);
  if (!text) return bad(text.error().message);
  try {
    const auto index = nlohmann::json::parse(plain_text(*text));
    if (index.at("format") != 1) return bad("its format is not that of this release");
    Recording recording{.card = index.at("card"), .arch = index.at("arch")};
    for (const nlohmann::json& entry : index.at("fusions")) {
      // Tune writes to these, so they must lie in the folder.
      const std::filesystem::path name = entry.at("file").get<std::string>();
      if (name != name.filename()) return bad(cat('`', name.string(), "` is not a file of this folder"));
      recording.fusions.push_back({std::filesystem::path(folder) / name, entry.at("calls"),
                                   entry.at("times_us").get<std::vector<double>>(),
                                   entry.at("schedule").get<std::vector<std::string>>()});
    }
    return recording;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    return bad(cat("it is not the index of a recording: ", what.substr(what.find("] ") + 2)));
  }
}

KernelRanking rank_kernels(const Recording& recording, const Target& target, RunSession& session,
                           const Progress& progress) {
  std::vector<Result<KeyedKernels>> files(recording.fusions.size());
  std::vector<ModelOrigins> origins(files.size());
  Progress::Task task(progress, "ranking kernels", std::ssize(files));
  parallel_for(std::ssize(files), host_cores(), [&](int64_t k, int /*thread*/) {
    files[k] = catch_failure([&] {
      if (progress.cancelled()) fail(cancelled());
      return kernels_of(recording.fusions[k], target, session, origins[k]);
    });
    task.advance();
  });
  KernelRanking ranking;
  std::map<std::string, size_t> places;
  for (size_t k = 0; k < files.size(); ++k) {
    if (!files[k]) {
      Diagnostic& note = ranking.notes.emplace_back(files[k].error());
      note.severity = Severity::Note;
      note.place.file = recording.fusions[k].path;
      note.notes = {"its kernels are left out"};
      continue;
    }
    ranking.origins[recording.fusions[k].path] = std::move(origins[k]);
    for (auto& [key, kernel] : *files[k]) {
      const auto [place, is_new] = places.try_emplace(key, ranking.kernels.size());
      if (is_new) {
        ranking.kernels.push_back(std::move(kernel));
      } else {
        merge_equal(ranking.kernels[place->second], std::move(kernel));
      }
    }
  }
  std::ranges::stable_sort(ranking.kernels, std::greater(), &RankedKernel::gain_us);
  return ranking;
}

Result<std::vector<TuningShare>> share_budget(const Recording& recording, double seconds, int shard,
                                              int shards) {
  return catch_failure([&] {
    // Until the last loop, `seconds` are weights.
    std::vector<TuningShare> files;
    for (const Recording::Entry& entry : recording.fusions) {
      const double weight = weight_of(entry, !recording.card.empty());
      if (weight > 0) files.push_back({entry.path, weight});
    }
    std::ranges::stable_sort(files, std::greater(), &TuningShare::seconds);
    std::vector<double> loads(std::min<size_t>(shards, files.size()));
    std::vector<TuningShare> own;
    double total = 0;
    for (const TuningShare& file : files) {
      const auto lightest = std::ranges::min_element(loads);
      *lightest += file.seconds;
      const bool is_worth_it =
          own.empty() || seconds * file.seconds / (total + file.seconds) >= least_tuning_seconds;
      if (lightest - loads.begin() != shard || !is_worth_it) continue;
      own.push_back(file);
      total += file.seconds;
    }
    for (TuningShare& file : own) file.seconds *= seconds / total;
    return own;
  });
}

}  // namespace fusescope
