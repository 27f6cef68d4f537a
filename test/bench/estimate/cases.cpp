#include "bench/estimate/cases.h"

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text.h"
#include "formats/fusion_file.h"
#include "schedule/step.h"
#include "support/fusions.h"

namespace fusescope::bench {

using Json = nlohmann::ordered_json;

std::vector<Case> read_cases(const std::string& path) {
  std::vector<Case> cases;
  const std::string text = value_of(read_file(path));
  for (const std::string_view line : lines_of(text)) {
    const Json json = Json::parse(line);
    Case& one =
        cases.emplace_back(json.at("workload"), json.at("sizes"), json.at("steps"), json.at("time_us"));
    one.card = json.value("card", one.card);
    one.choice = json.value("choice", "");
    for (const Json& kernel : json.at("kernels")) {
      one.kernels.push_back({kernel.at("time_us"), kernel.at("registers"), kernel.at("stack"),
                             kernel.at("spills").at(0), kernel.at("spills").at(1)});
    }
  }
  return cases;
}

void write_cases(const std::string& path, const std::vector<Case>& cases) {
  const auto rounded = [](double time) { return std::round(time * 100) / 100; };
  std::string text;
  for (const Case& one : cases) {
    Json json = {{"workload", one.workload}, {"sizes", one.sizes}, {"time_us", rounded(one.time_us)}};
    if (!one.choice.empty()) json["choice"] = one.choice;
    json["card"] = one.card;
    json["kernels"] = Json::array();
    for (const MeasuredKernel& kernel : one.kernels) {
      json["kernels"].push_back({{"time_us", rounded(kernel.time_us)},
                                 {"registers", kernel.registers},
                                 {"stack", kernel.stack_bytes},
                                 {"spills", {kernel.spill_store_bytes, kernel.spill_load_bytes}}});
    }
    json["steps"] = one.steps;
    text += json.dump() + '\n';
  }
  value_of(write_file(path, text).transform([] { return true; }));
}

Result<Fusion> sized_workload(const std::string& workload, const SizeValues& sizes) {
  Fusion fusion =
      value_of(load_fusion_file(cat(workload.contains('/') ? "" : "test/workloads/", workload, ".json")))
          .fusion;
  for (const auto& [name, value] : sizes) fusion = value_of(with_size(std::move(fusion), name, value));
  return check_sizes(fusion).transform([&] { return fusion; });
}

Result<Lowered> lowered_case(const Case& one) {
  const auto fusion = std::make_shared<const Fusion>(value_of(sized_workload(one.workload, one.sizes)));
  return apply_steps(unscheduled(fusion), one.steps).and_then([](const Applied& applied) {
    return lower(applied.schedule, default_target());
  });
}

}  // namespace fusescope::bench
