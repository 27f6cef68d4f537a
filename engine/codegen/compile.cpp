#include "codegen/compile.h"

#include <nvrtc.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "base/text.h"
#include "codegen/scan.h"

namespace fusescope {
namespace {

using cuda::number_after;
using cuda::number_before;

class NvrtcProgram {
 public:
  explicit NvrtcProgram(const std::string& source) {
    ensure(nvrtcCreateProgram(&handle_, source.c_str(), "kernel.cu", 0, nullptr, nullptr) == NVRTC_SUCCESS,
           "NVRTC cannot create a program");
  }
  NvrtcProgram(const NvrtcProgram&) = delete;
  NvrtcProgram& operator=(const NvrtcProgram&) = delete;
  ~NvrtcProgram() { nvrtcDestroyProgram(&handle_); }

  nvrtcResult compile(const Target& target, std::stop_token stop) {
    const auto is_stopped = [](void* token, void*) -> int {
      return static_cast<std::stop_token*>(token)->stop_requested();
    };
    nvrtcSetFlowCallback(handle_, is_stopped, &stop);
    const std::string architecture = "--gpu-architecture=" + target.name;
    // NVRTC's own cache would start the driver in this process, and its hits have no ptxas report.
    const std::array options = {architecture.c_str(), "--std=c++17", "--generate-line-info",
                                "--ptxas-options=-v", "--minimal",   "--no-cache"};
    return nvrtcCompileProgram(handle_, options.size(), options.data());
  }

  [[nodiscard]] std::string bytes(nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                                  nvrtcResult (*get)(nvrtcProgram, char*)) const {
    size_t size = 0;
    ensure(get_size(handle_, &size) == NVRTC_SUCCESS, "NVRTC has no result");
    std::string result(size, '\0');
    ensure(get(handle_, result.data()) == NVRTC_SUCCESS, "NVRTC has no result");
    return result;
  }

 private:
  nvrtcProgram handle_ = nullptr;
};

std::string until_nul(std::string text) {
  text.resize(std::min(text.find('\0'), text.size()));
  return text;
}

std::vector<KernelResources> parse_resources(std::string_view log) {
  constexpr std::string_view entry = "Compiling entry function '";
  std::vector<KernelResources> kernels;
  bool about_kernel = false;  // The report also covers the math library's slow paths.
  for (const std::string_view line : lines_of(log)) {
    if (const size_t at = line.find(entry); at != std::string_view::npos) {
      const std::string_view rest = line.substr(at + entry.size());
      kernels.push_back({.name = std::string(rest.substr(0, rest.find('\'')))});
    } else if (kernels.empty()) {
      continue;
    } else if (line.contains("Function properties for ")) {
      about_kernel = line.ends_with(" " + kernels.back().name);
    } else if (about_kernel && line.contains(" bytes stack frame")) {
      kernels.back().stack_bytes = number_before(line, " bytes stack frame");
      kernels.back().spill_store_bytes = number_before(line, " bytes spill stores");
      kernels.back().spill_load_bytes = number_before(line, " bytes spill loads");
    } else if (line.contains(": Used ")) {
      kernels.back().registers = number_before(line, " registers");
      kernels.back().static_shared_bytes = number_before(line, " bytes smem");
    }
  }
  return kernels;
}

Diagnostic compile_error(nvrtcResult result, std::string_view log) {
  Diagnostic error{.code = "cuda-compile",
                   .message = cat("the CUDA does not compile: ", nvrtcGetErrorString(result))};
  const std::vector<std::string_view> lines = lines_of(log);
  const auto first =
      std::ranges::find_if(lines, [](std::string_view line) { return line.contains("error"); });
  if (first != lines.end()) {
    std::string_view cause = first->substr(first->find("error"));
    if (constexpr std::string_view label = "error: "; cause.starts_with(label))
      cause.remove_prefix(label.size());
    error.message = cat("the CUDA does not compile: ", cause);
    error.place = {.file = "kernel.cu", .line = number_after(*first, "kernel.cu(")};
  }
  if (log.contains("register target")) {
    error = {
        .severity = Severity::Problem,
        .code = "too-many-registers",
        .message =
            "a matrix instruction needs more registers than the kernel's threads and launch bounds leave it"};
  }
  for (const std::string_view line : lines) {
    if (!line.empty() && error.notes.size() < 20) error.notes.emplace_back(line);
  }
  return error;
}

}  // namespace

const KernelResources* Compiled::find(std::string_view kernel_name) const {
  const auto found = std::ranges::find(kernels, kernel_name, &KernelResources::name);
  return found == kernels.end() ? nullptr : &*found;
}

Result<Compiled> compile_cuda(const std::string& source, const Target& target, const std::stop_token& stop) {
  NvrtcProgram program(source);
  const nvrtcResult result = program.compile(target, stop);
  if (result != NVRTC_SUCCESS && stop.stop_requested()) {
    return std::unexpected(
        Diagnostic{.severity = Severity::Note, .code = "cancelled", .message = "compiling was cancelled"});
  }
  std::string log = until_nul(program.bytes(nvrtcGetProgramLogSize, nvrtcGetProgramLog));
  if (result != NVRTC_SUCCESS) return std::unexpected(compile_error(result, log));
  std::vector<KernelResources> kernels = parse_resources(log);
  return Compiled{.cubin = program.bytes(nvrtcGetCUBINSize, nvrtcGetCUBIN),
                  .ptx = until_nul(program.bytes(nvrtcGetPTXSize, nvrtcGetPTX)),
                  .log = std::move(log),
                  .kernels = std::move(kernels)};
}

struct CompileCache::State {
  struct Entry {
    std::string architecture;
    std::string source;
    std::shared_ptr<const Compiled> compiled;
  };
  size_t capacity = 0;
  std::mutex mutex;
  std::list<Entry> newest_first;
};

CompileCache::CompileCache(size_t capacity) : state_(std::make_unique<State>(capacity)) {}
CompileCache::~CompileCache() = default;

Result<std::shared_ptr<const Compiled>> CompileCache::compile(const std::string& source, const Target& target,
                                                              const std::stop_token& stop) {
  auto& entries = state_->newest_first;
  {
    const std::scoped_lock lock(state_->mutex);
    const auto found = std::ranges::find_if(entries, [&](const State::Entry& entry) {
      return entry.architecture == target.name && entry.source == source;
    });
    if (found != entries.end()) {
      entries.splice(entries.begin(), entries, found);
      return found->compiled;
    }
  }
  Result<Compiled> result = compile_cuda(source, target, stop);
  if (!result) return std::unexpected(std::move(result.error()));
  auto compiled = std::make_shared<const Compiled>(std::move(*result));
  const std::scoped_lock lock(state_->mutex);
  entries.push_front({target.name, source, compiled});
  if (entries.size() > state_->capacity) entries.pop_back();
  return compiled;
}

}  // namespace fusescope
