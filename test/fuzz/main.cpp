#include <CLI/CLI.hpp>
#include <cstdio>
#include <thread>

#include "fuzz/campaign.h"

int main(int argc, char** argv) {
  using namespace fusescope;
  fuzz::Campaign campaign;
  campaign.jobs = static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
  std::string device = "sim";
  std::string worker;
  std::vector<std::string> files;

  constexpr int most = 1000000000;
  CLI::App app("Runs random fusions under random schedules, and compares them with the reference.");
  app.option_defaults()->always_capture_default();
  app.add_option("files", files, "Judge these fusion files in place of random cases");
  app.add_option("--seed", campaign.seed, "With its number, it determines a case");
  app.add_option("--first", campaign.first, "The number of the first case")->check(CLI::Range(0, most));
  app.add_option("--cases", campaign.cases, "How many cases")->check(CLI::Range(1, most));
  app.add_option("--jobs", campaign.jobs, "How many processes at once")->check(CLI::Range(1, most));
  app.add_option("--device", device, "Where kernels run")->check(CLI::IsMember({"sim", "gpu"}));
  app.add_option("--worker", worker, "The command that starts the GPU worker");
  app.add_option("--compile-every", campaign.compile_every,
                 "Also compile every Nth simulated case; 0 for none");
  app.add_option("--time-limit", campaign.time_limit_seconds,
                 "Processor seconds after which a case counts as hung");
  app.add_option("--shrink", campaign.most_shrunk, "How many failures to shrink and save")
      ->check(CLI::Range(0, most));
  app.add_option("--failures", campaign.failures_folder, "The folder for those");
  app.add_option("--write", campaign.cases_folder, "Save every case in this folder");
  app.add_option("--unchecked", campaign.unchecked_folder,
                 "Save every case that is not checked in this folder");
  app.add_flag("--require-coverage", campaign.require_coverage,
               "Fail unless every op, type and step ran, and 60% of the cases were parallel and inlined");
  app.add_flag("--products", campaign.only_matmuls, "Make every case a matrix product");
  app.add_flag("--mutated", campaign.only_mutated, "Make every case a changed schedule of Auto's");
  app.add_flag("--dependences", campaign.dependences,
               "Also analyse each case's dependences, and try each necessary barrier's removal");
  app.add_flag("--sampled", campaign.sampled, "Also check each case on a sample of its blocks");
  try {
    app.parse(argc, argv);
    if (device == "gpu") campaign.device = Device::Gpu;
    if (!worker.empty()) campaign.worker = {"sh", "-c", "exec " + worker};
    return files.empty() ? fuzz::run_campaign(campaign) : fuzz::replay(campaign, files);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
