// A schedule with its program and CUDA.
#pragma once
#include "codegen/print.h"
#include "end_to_end/simulated.h"
#include "formats/fusion_file.h"

namespace fusescope {

struct Printed {
  explicit Printed(Schedule given)
      : schedule(std::move(given)),
        program(std::make_shared<const ir::Program>(program_of(schedule))),
        cuda(std::make_shared<const Listing>(print_cuda(*program, default_target()).listing)) {}

  /// The `nth` line, from 1, that contains the code.
  [[nodiscard]] int line_with(std::string_view code, int nth = 1) const {
    for (int line = 1; line <= std::ssize(cuda->lines); ++line) {
      if (cuda->line_text(line).contains(code) && --nth == 0) return line;
    }
    throw std::runtime_error(cat("no line has `", code, "` in\n", cuda->text));
  }

  Schedule schedule;
  std::shared_ptr<const ir::Program> program;
  std::shared_ptr<const Listing> cuda;
};

inline Printed sample_at(std::string_view name, const SizeValues& sizes = {}) {
  FusionFile file = value_of(load_fusion_file(cat("samples/", name, ".json")));
  for (const auto& [size, value] : sizes) file.fusion = value_of(with_size(file.fusion, size, value));
  return Printed(scheduled(file.fusion, file.schedule));
}

}  // namespace fusescope
