// A schedule with its accesses counted.
#pragma once
#include "analysis/explain/access_report.h"
#include "codegen/print.h"
#include "formats/fusion_file.h"
#include "support/schedules.h"

namespace fusescope {

struct Counted {
  explicit Counted(Schedule given, const AccessOptions& options = {})
      : schedule(std::move(given)), lowered(value_of(lower(schedule, default_target()))) {
    if (!lowered.problems.empty()) throw std::runtime_error(to_string(lowered.problems.front()));
    report =
        report_accesses(schedule, lowered, print_cuda(lowered.program, default_target()).listing, options);
  }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  /// The position of the access with this title that makes the most requests.
  [[nodiscard]] size_t find(std::string_view title) const {
    std::optional<size_t> best;
    for (size_t k = 0; k < report.accesses.size(); ++k) {
      if (report.descriptions[k].title != title) continue;
      if (!best || report.accesses[k].counts.requests > report.accesses[*best].counts.requests) best = k;
    }
    return best.value();
  }
  [[nodiscard]] const MemoryAccess& operator[](std::string_view title) const {
    return report.accesses[find(title)];
  }
  [[nodiscard]] std::string width_of(std::string_view title) const {
    return width_text(report.descriptions[find(title)]);
  }
  [[nodiscard]] AccessTotals totals() const { return totals_of(report.accesses); }

  Schedule schedule;
  Lowered lowered;
  AccessReport report;
};

/// One of test/analysis/access/kernels, perhaps at other sizes.
inline Schedule measured_kernel(const std::string& name, const SizeValues& sizes = {}) {
  FusionFile file = value_of(load_fusion_file("test/analysis/access/kernels/" + name + ".json"));
  for (const auto& [size, value] : sizes) file.fusion = value_of(with_size(file.fusion, size, value));
  return scheduled(file.fusion, file.schedule);
}

}  // namespace fusescope
