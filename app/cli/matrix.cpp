// fusescope matrix
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/run_report.h"
#include "cli/terminal.h"
#include "driver/session.h"
#include "target/matrix_instructions.h"

namespace fusescope::cli {
namespace {

nlohmann::ordered_json combination_json(MatrixShape shape, MatrixTypes types) {
  return {{"m", shape.m},          {"n", shape.n},          {"k", shape.k},         {"a", name_of(types.a)},
          {"b", name_of(types.b)}, {"c", name_of(types.c)}, {"d", name_of(types.d)}};
}

nlohmann::ordered_json combinations_json(MatrixArch arch) {
  auto rows = nlohmann::ordered_json::array();
  for (const auto& [shape, types] : matrix_combinations(arch)) rows.push_back(combination_json(shape, types));
  return rows;
}

nlohmann::ordered_json instructions_json(std::string_view arch) {
  auto rows = nlohmann::ordered_json::array();
  for (const MatrixInstruction& instruction : matrix_instructions()) {
    if (!arch.empty() && !instruction.runs_on(arch)) continue;
    nlohmann::ordered_json& row = rows.emplace_back(combination_json(instruction.shape, instruction.types));
    row["instruction"] = name_of(instruction.family);
    row["arch"] = instruction.least_arch();
    if (!instruction.bit_op.empty()) row["op"] = instruction.bit_op;
  }
  return rows;
}

void print_matrix_rows(const std::vector<MatrixListRow>& rows, bool instructions) {
  const auto line = [&](std::string instruction, const std::array<std::string_view, 4>& types,
                        std::string_view shapes) {
    instruction.resize(instructions ? 14 : 0, ' ');
    const auto padded = [](std::string_view type) { return cat(type, std::string(6 - type.size(), ' ')); };
    print(cat(instruction, join(types, "", padded), shapes, "\n"));
  };
  line("instruction", {"A", "B", "C", "D"}, instructions ? "M×N×K" : "M×N×K, the default first");
  for (const auto& [instruction, types, shapes] : rows)
    line(instruction, {name_of(types.a), name_of(types.b), name_of(types.c), name_of(types.d)}, shapes);
}

std::string present_arch() {
  RunSession session;
  Result<GpuDevice> device = session.state().device({});
  if (!device) device.error().notes.emplace_back("name an architecture instead, as in `--arch sm_90`");
  return or_fail(std::move(device)).target.name;
}

}  // namespace

int execute(const MatrixCommand& command) {
  const std::string name = command.arch.empty() && !command.instructions ? present_arch() : command.arch;
  const MatrixArch arch = name.empty() ? MatrixArch() : or_fail(find_matrix_arch(name));
  if (command.json) {
    print(json_text(command.instructions ? instructions_json(name) : combinations_json(arch)));
    return 0;
  }
  const std::vector<MatrixListRow> rows =
      command.instructions ? list_instructions(name) : list_combinations(arch);
  if (rows.empty()) {
    print(cat("no matrix ", command.instructions ? "instruction of PTX" : "combination", " is listed for ",
              name, "\n"));
    return 0;
  }
  if (!name.empty()) print(name + "\n");
  print_matrix_rows(rows, command.instructions);
  return 0;
}

}  // namespace fusescope::cli
