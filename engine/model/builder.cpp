#include "model/builder.h"

#include <nvrtc.h>

#include <algorithm>
#include <iostream>
#include <mutex>
#include <nlohmann/json.hpp>

#include "analysis/cost/estimate.h"
#include "base/archive.h"
#include "base/failure.h"
#include "base/files.h"
#include "base/text.h"
#include "base/threads.h"
#include "formats/saved_edit.h"
#include "formats/step_notes.h"
#include "model/bundling.h"
#include "model/scheduled_file.h"

namespace fusescope {
namespace {

std::string cache_key(const BuildJob& job, const Target& target, std::string_view release) {
  return cat(release, '\n', target.name, ' ', target.unlisted_capability, ' ', target.multiprocessors, ' ',
             target.max_threads_per_multiprocessor, ' ', target.max_blocks_per_multiprocessor, ' ',
             target.max_shared_per_block, ' ', target.shared_per_multiprocessor, ' ',
             target.max_cluster_blocks, '\n', int{job.automatic}, int{job.exact}, int{job.frees_sizes},
             int{job.general}, int{job.checks}, int{job.compiles}, '\n',
             join(job.sizes, " ", [](const Size& size) { return cat(size.name, '=', size.value); }), '\n',
             job.text);
}

void check_schedule(const Schedule& schedule, const Target& target, RunSession& session) {
  // Each check may fill the GPU, or every core.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const RunReport report = run(schedule, target, {.time = false}, session);
  if (report.ok && report.is_right()) return;
  const auto gravest = std::ranges::max_element(
      report.diagnostics, {}, [](const Diagnostic& found) { return exit_status(found.severity); });
  if (!report.ok && gravest != report.diagnostics.end()) fail(*gravest);
  fail({.code = "not-checked", .message = "a run could not show that the schedule is right"});
}

Built build_one(const BuildJob& job, const Target& target, RunSession& session, const Progress& progress) {
  FusionFile file = or_fail(parse_fusion_file(job.text, job.file));
  if (!job.automatic && hand_edit_of(file)) fail(needs_generated_kernels());
  std::vector<std::string> names;
  for (const Size& size : job.sizes) {
    file.fusion = or_fail(with_size(std::move(file.fusion), size.name, size.value));
    names.push_back(size.name);
  }
  or_fail(check_sizes(file.fusion));
  Schedule schedule =
      or_fail(job.automatic ? schedule_anew(file, target, {job.exact, session.lowering_cache().get()})
                            : schedule_of(file));
  if (job.frees_sizes && !job.sizes.empty())
    schedule = or_fail(free_sizes(file, target, *session.lowering_cache()));
  const Compilation best = session.compile(schedule, target);
  const Compilation compilation = job.general ? best.general() : best;
  or_fail(compilation.launchable());
  if (job.checks) check_schedule(schedule, target, session);
  const TimeEstimate estimate = estimate_time(compilation.lowered()->program, file.fusion.size_values(),
                                              target, {.cache = &session.analysis_cache()});
  Built built{.scheduled = to_strict_json(file), .estimated_us = estimate.time_us};
  if (job.compiles)
    built.bundle =
        encode(or_fail(make_bundle(compilation, std::move(names), session.compile_cache(), progress)));
  return built;
}

std::optional<Built> find_built(const DiskCache& cache, const std::string& key) {
  return cache.find(key).transform([](const std::string& bytes) {
    archive::Reader reader{bytes};
    Built built;
    transfer(reader, built);
    return built;
  });
}

std::string this_release() {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  const std::string program = or_fail(read_file("/proc/self/exe", int64_t{1} << 32));
  return cat(std::hash<std::string>()(program), " NVRTC ", major, '.', minor);
}

BuildJob job_of(const nlohmann::json& entry) {
  BuildJob job{.text = entry.at("text"),
               .file = entry.at("file"),
               .automatic = entry.at("automatic"),
               .exact = entry.at("exact"),
               .frees_sizes = entry.at("frees_sizes"),
               .general = entry.at("general"),
               .checks = entry.at("checks"),
               .compiles = entry.at("compiles")};
  for (const nlohmann::json& size : entry.at("sizes")) job.sizes.push_back({size.at(0), size.at(1)});
  return job;
}

}  // namespace

std::vector<Result<Built>> build_all(std::span<const BuildJob> jobs, const Target& target,
                                     const DiskCache& cache, std::string_view release, RunSession& session) {
  std::vector<Result<Built>> results(jobs.size());
  // NVRTC then runs in child processes, which share no locks.
  const std::stop_source cancellable;
  const Progress progress = jobs.size() > 1 ? Progress(cancellable.get_token()) : Progress();
  std::atomic<bool> has_added = false;
  parallel_for(std::ssize(jobs), host_cores(), [&](int64_t k, int /*thread*/) {
    const std::string key = cache_key(jobs[k], target, release);
    if (std::optional<Built> found = find_built(cache, key)) {
      results[k] = *std::move(found);
      return;
    }
    try {
      results[k] = catch_failure([&] { return build_one(jobs[k], target, session, progress); });
    } catch (const std::exception& error) {
      results[k] = std::unexpected(as_bug(error));
    }
    if (!results[k]) return;
    archive::Writer writer;
    transfer(writer, *results[k]);
    cache.add(key, writer.text);
    has_added = true;
  });
  if (has_added) cache.trim();
  return results;
}

int builder_main() {
  const nlohmann::json request = nlohmann::json::parse(std::cin);
  std::vector<BuildJob> jobs;
  for (const nlohmann::json& entry : request.at("jobs")) jobs.push_back(job_of(entry));
  const std::string arch = request.at("arch");
  const DiskCache cache(request.at("cache").get<std::string>(), request.at("cache_bytes"));
  RunSession session;
  // For each job a line of JSON, and then the bytes of its bundle.
  for (const Result<Built>& built :
       build_all(jobs, arch.empty() ? default_target() : or_fail(find_target(arch)), cache, this_release(),
                 session)) {
    const nlohmann::json reply = built ? nlohmann::json{{"scheduled", built->scheduled},
                                                        {"estimated_us", built->estimated_us},
                                                        {"bytes", built->bundle.size()}}
                                       : nlohmann::json{{"error", to_string(built.error())}};
    std::cout << reply.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) << '\n';
    if (built) std::cout << built->bundle;
  }
  return std::cout.flush() ? 0 : 1;
}

}  // namespace fusescope
