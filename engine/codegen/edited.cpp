#include "codegen/edited.h"

#include <algorithm>

#include "base/text.h"

namespace fusescope {
namespace {

size_t parameter_count(std::string_view ptx, const std::string& kernel) {
  const size_t start = ptx.find(cat(".entry ", kernel, '('));
  if (start == std::string_view::npos) return 0;
  const std::string_view list = ptx.substr(start, ptx.find(')', start) - start);
  return list.contains(".param") ? std::ranges::count(list, ',') + 1 : 0;
}

}  // namespace

Result<std::shared_ptr<const Compiled>> compile_edited(const std::string& edited, const ir::Program& program,
                                                       const CudaSource& generated, const Target& target,
                                                       CompileCache& cache, const std::stop_token& stop) {
  auto compiled = cache.compile(edited, target, stop);
  for (size_t at = 0; compiled && at < program.kernels.size(); ++at) {
    const ir::Kernel& kernel = program.kernels[at];
    const std::string& name = generated.entries[at].name;
    const size_t passed =
        kernel.globals.size() + kernel.scalars.size() + kernel.sizes.size() + kernel.maps.size();
    const size_t taken = parameter_count((*compiled)->ptx, name);
    const bool exists = (*compiled)->find(name) != nullptr;
    if (exists && taken == passed) continue;
    return std::unexpected(Diagnostic{
        .code = "edited-kernel",
        .message = exists ? cat('`', name, "` takes ", count_of(static_cast<int64_t>(taken), "parameter"),
                                ", and is launched with ", passed)
                          : cat("the edited CUDA has no `extern \"C\"` kernel `", name, '`'),
        .notes = {
            "it is launched as the kernels of the step before it are, so keep their names and parameters"}});
  }
  return compiled;
}

Diagnostic edit_needs_gpu() {
  return {.severity = Severity::Unavailable,
          .code = "no-gpu",
          .message = "CUDA that was edited by hand runs only on a GPU"};
}

}  // namespace fusescope
