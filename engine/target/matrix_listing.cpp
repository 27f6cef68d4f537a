#include "target/matrix_listing.h"

#include <charconv>

#include "base/text.h"
#include "target/target.h"

namespace fusescope {

const std::vector<std::string>& matrix_arch_names() {
  static const std::vector<std::string> names = {
      "sm_50",  "sm_52",   "sm_53",  "sm_60",  "sm_61",  "sm_62",  "sm_70",  "sm_72",   "sm_75",   "sm_80",
      "sm_86",  "sm_87",   "sm_88",  "sm_89",  "sm_90",  "sm_90a", "sm_100", "sm_100a", "sm_103",  "sm_110",
      "sm_120", "sm_120a", "sm_121", "gfx803", "gfx900", "gfx906", "gfx908", "gfx90a",  "gfx1010", "gfx1030"};
  return names;
}

Result<MatrixArch> find_matrix_arch(std::string_view name) {
  const std::vector<std::string>& names = matrix_arch_names();
  if (!std::ranges::contains(names, name)) {
    if (const Result<Target> target = find_target(name)) return MatrixArch::sm(target->capability);
    return std::unexpected(Diagnostic{.code = "unknown-architecture",
                                      .message = cat("the matrix tables do not support the architecture `",
                                                     name, "`", did_you_mean(name, names)),
                                      .notes = {cat("they know ", join(names, ", "))}});
  }
  const bool amd = name.starts_with("gfx");
  int number = 0;
  std::from_chars(name.data() + 3, name.data() + name.size(), number, amd ? 16 : 10);
  return amd ? MatrixArch::gfx(number) : MatrixArch::sm(number);
}

std::vector<MatrixCombination> matrix_combinations(MatrixArch arch) {
  std::vector<MatrixCombination> combinations;
  for (const MatrixRow& row : matrix_rows) {
    if (arch.reaches(row.from)) combinations.push_back(row.combination);
  }
  return combinations;
}

std::string to_string(MatrixShape shape) { return cat(shape.m, "×", shape.n, "×", shape.k); }

std::vector<MatrixListRow> list_combinations(MatrixArch arch) {
  std::vector<MatrixListRow> rows;
  for (const auto& [shape, types] : matrix_combinations(arch)) {
    if (rows.empty() || rows.back().types != types) {
      rows.push_back({.types = types, .shapes = to_string(shape)});
    } else {
      rows.back().shapes += ", " + to_string(shape);
    }
  }
  return rows;
}

}  // namespace fusescope
