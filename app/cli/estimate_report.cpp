#include "cli/estimate_report.h"

#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "driver/sizing.h"

namespace fusescope::cli {
namespace {

constexpr size_t most_rows = 10;
constexpr size_t most_reasons = 3;

using Row = std::vector<std::string>;

std::string share_text(double part, double whole) {
  return part < whole / 200 ? "<1%" : fixed(100 * part / whole, 0) + '%';
}

std::string floor_sentence(const TimeEstimate& estimate) {
  if (estimate.floor_us == 0) return {};
  const std::string floor =
      cat("The floor, at the card's published rates, is ", rough_time(estimate.floor_us));
  // The floor counts no launches, so a multiple of it then says nothing about the schedule.
  if (estimate.bottleneck == Bottleneck::Launch && estimate.floor_us < 1)
    return floor + ", less than a launch takes.\n";
  const double ratio = two_digits(estimate.time_us / estimate.floor_us);
  return cat(floor, ". The estimate is ", fixed(ratio, ratio < 9.95 ? 1 : 0), " times that.\n");
}

Row resource_cells(const KernelReport& kernel) {
  const auto extents = [](std::span<const int64_t> all) {
    while (all.size() > 1 && all.back() == 1) all = all.first(all.size() - 1);
    return join(all, "x");
  };
  const auto& used = kernel.resources;
  const int spilled = used ? used->spill_store_bytes : 0;
  return {extents(kernel.grid), extents(kernel.block), byte_count(kernel.shared_bytes),
          used ? cat(used->registers, spilled > 0 ? cat(", ", byte_count(spilled), " spilled") : "") : "?",
          kernel.occupancy ? fixed(100 * *kernel.occupancy, 0) + '%' : "?"};
}

/// Kernels whose rows would read alike, as those of a model's layers do.
struct Alike {
  const KernelEstimate* first = nullptr;
  Row cells;
  int count = 0;
  double time_us = 0;
};

std::vector<Alike> slowest_first(const TimeEstimate& estimate, std::span<const KernelReport> kernels) {
  std::vector<Alike> groups;
  std::map<std::string, size_t> by_text;
  for (size_t k = 0; k < estimate.kernels.size(); ++k) {
    const KernelEstimate& kernel = estimate.kernels[k];
    Row cells = {rough_time(kernel.time_us), rough_time(kernel.floor_us),
                 std::string(words_for(kernel.bottleneck))};
    if (!kernels.empty()) std::ranges::move(resource_cells(kernels[k]), std::back_inserter(cells));
    const auto [known, is_new] = by_text.try_emplace(join(cells, "\n") + kernel.why, groups.size());
    if (is_new) groups.push_back({&kernel, std::move(cells)});
    ++groups[known->second].count;
    groups[known->second].time_us += kernel.time_us;
  }
  std::ranges::stable_sort(groups, std::greater(), &Alike::time_us);
  return groups;
}

std::string in_columns(std::span<const Row> rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t k = 0; k < row.size(); ++k) widths[k] = std::max(widths[k], row[k].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t k = 0; k + 1 < row.size(); ++k)
      text += row[k] + std::string(widths[k] + 2 - row[k].size(), ' ');
    text += row.back() + '\n';
  }
  return text;
}

std::string ranking_text(const TimeEstimate& estimate, std::span<const KernelReport> kernels) {
  const std::vector<Alike> groups = slowest_first(estimate, kernels);
  std::vector<Row> rows = {{"share", "kernel", "time", "floor", "bound by"}};
  if (!kernels.empty()) rows[0].insert(rows[0].end(), {"grid", "block", "shared", "registers", "occupancy"});
  std::string reasons;
  Alike rest;
  for (const Alike& group : groups) {
    if (rows.size() > most_rows) {
      rest.count += group.count;
      rest.time_us += group.time_us;
      continue;
    }
    const KernelEstimate& kernel = *group.first;
    if (rows.size() <= most_reasons)
      reasons += cat(kernel.name, " is bound by ", words_for(kernel.bottleneck), ": ", kernel.why, ".\n");
    Row& row = rows.emplace_back(
        Row{share_text(group.time_us, estimate.time_us),
            cat(kernel.name, group.count > 1 ? cat(" and ", group.count - 1, " alike") : "")});
    row.insert(row.end(), group.cells.begin(), group.cells.end());
  }
  const std::string more = cat(count_of(rest.count, "faster kernel takes", "faster kernels take"), ' ',
                               rough_time(rest.time_us), " in all.\n");
  return cat('\n', in_columns(rows), rest.count > 0 ? more : "", '\n', reasons);
}

}  // namespace

std::string estimate_text(const TimeEstimate& estimate, const std::vector<Size>& sizes,
                          std::span<const KernelReport> kernels) {
  const std::string whole =
      cat("estimate, not measured, for the ", estimate.card, sizes.empty() ? "" : " at ", sizes_text(sizes),
          ": about ", rough_time(estimate.time_us));
  if (estimate.kernels.empty() || (estimate.kernels.size() == 1 && kernels.empty()))
    return cat(whole, ", bound by ", words_for(estimate.bottleneck), ": ", estimate.why, '\n');
  const int64_t count = std::ssize(estimate.kernels);
  return cat(whole, count > 1 ? cat(" in ", count, " kernels") : "", '\n', floor_sentence(estimate),
             ranking_text(estimate, kernels));
}

nlohmann::ordered_json estimate_json(const TimeEstimate& estimate, const std::vector<Size>& sizes) {
  using Json = nlohmann::ordered_json;
  const auto part_json = [](const auto& part) {
    return Json{{"estimated_us", part.time_us},
                {"bottleneck", name_of(part.bottleneck)},
                {"why", part.why},
                {"floor_us", part.floor_us}};
  };
  Json json = part_json(estimate);
  json["card"] = estimate.card;
  json["sizes"] = Json::object();
  for (const Size& size : sizes) json["sizes"][size.name] = size.value;
  json["kernels"] = Json::array();
  for (const KernelEstimate& kernel : estimate.kernels) {
    Json& one = json["kernels"].emplace_back(part_json(kernel));
    for (const Bottleneck limit : bottleneck_names.keys())
      one["limits_us"][name_of(limit)] = kernel.limits_us.at(limit);
  }
  return json;
}

}  // namespace fusescope::cli
