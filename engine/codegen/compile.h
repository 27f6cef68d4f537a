// From CUDA text to machine code, with NVRTC. No GPU is needed.
#pragma once
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostic.h"
#include "target/target.h"

namespace fusescope {

/// What ptxas reports of one kernel.
struct KernelResources {
  std::string name;
  int registers = 0;  ///< A thread.
  int stack_bytes = 0;
  int spill_store_bytes = 0;
  int spill_load_bytes = 0;
  int static_shared_bytes = 0;
};

struct Compiled {
  std::string cubin;
  std::string ptx;                       ///< With line directives; see `ptx_listing`.
  std::string log;                       ///< The compiler's own words.
  std::vector<KernelResources> kernels;  ///< In no particular order.

  [[nodiscard]] const KernelResources* find(std::string_view kernel_name) const;
  /// What the driver of this card can load.
  [[nodiscard]] const std::string& image_for(const Target& card) const {
    return card.unlisted_capability != 0 ? ptx : cubin;
  }
};

/// Source that does not compile is an Error, with the line of the first complaint and the log as notes.
/// A stop request ends it, between two of the compiler's phases, with the Note `cancelled`.
Result<Compiled> compile_cuda(const std::string& source, const Target& target,
                              const std::stop_token& stop = {});

/// Remembers the most recent results of `compile_cuda`. Safe to share between threads.
class CompileCache {
 public:
  explicit CompileCache(size_t capacity = 256);
  ~CompileCache();

  Result<std::shared_ptr<const Compiled>> compile(const std::string& source, const Target& target,
                                                  const std::stop_token& stop = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusescope
