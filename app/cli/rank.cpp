// fusescope rank
#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/model_commands.h"
#include "cli/terminal.h"
#include "model/recording.h"

namespace fusescope::cli {
namespace {

std::string ranking_json(const KernelRanking& ranking, const Recording& recording) {
  nlohmann::ordered_json kernels = nlohmann::ordered_json::array();
  for (const RankedKernel& one : ranking.kernels) {
    kernels.push_back({{"file", one.path},
                       {"kernel", one.kernel + 1},
                       {"name", one.name},
                       {"calls", one.calls},
                       {"time_us", one.time_us},
                       {"measured", one.is_measured},
                       {"floor_us", one.floor_us},
                       {"gain_us", one.gain_us()},
                       {"module", one.origin.module},
                       {"source", one.origin.source}});
  }
  const nlohmann::ordered_json all = {{"card", recording.card}, {"kernels", kernels}};
  return all.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

std::string right_aligned(const std::string& text, size_t width) {
  return std::string(width - std::min(text.size(), width - 1), ' ') + text;
}

std::string ranking_text(const KernelRanking& ranking, const Recording& recording, size_t top) {
  double total_us = 0;
  for (const RankedKernel& one : ranking.kernels) total_us += one.total_us();
  std::string text = cat(count_of(std::ssize(ranking.kernels), "distinct kernel"), ", ",
                         recording.card.empty() ? "recorded with no GPU" : "recorded on " + recording.card,
                         ". Times are microseconds; ~ marks an estimate.\n",
                         "    to win  share   calls      each    floor  kernel\n");
  for (const RankedKernel& one : std::span(ranking.kernels).first(std::min(top, ranking.kernels.size()))) {
    text += cat(right_aligned(fixed(one.gain_us(), 0), 10),
                right_aligned(fixed(total_us > 0 ? 100 * one.total_us() / total_us : 0, 0) + '%', 7),
                right_aligned(cat(one.calls), 8),
                right_aligned(cat(one.is_measured ? "" : "~", fixed(one.time_us, 1)), 10),
                right_aligned(fixed(one.floor_us, 1), 9), "  ", one.path, " --kernel ", one.kernel + 1, '\n');
    if (!one.origin.source.empty()) text += cat(std::string(46, ' '), one.origin.text(), '\n');
  }
  if (top < ranking.kernels.size())
    text += cat("and ", ranking.kernels.size() - top, " more, which `--top` shows\n");
  return text;
}

}  // namespace

int execute(const RankCommand& command) {
  const Recording recording = or_fail(load_recording(command.folder));
  RunSession session;
  const Target target = or_fail(session.target_named(command.arch.empty() ? recording.arch : command.arch));
  const KernelRanking ranking = rank_kernels(recording, target, session, terminal_progress());
  tell(ranking.notes);
  print(command.json ? ranking_json(ranking, recording) : ranking_text(ranking, recording, command.top));
  return 0;
}

}  // namespace fusescope::cli
