// Child processes that can always be given up on.
#pragma once
#include <cstddef>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostic.h"

namespace fusescope {

/// How long a transfer may go without progress.
struct Patience {
  double seconds = 60;
  std::stop_token stop;
};

enum class Transfer : uint8_t { Done, Closed, TimedOut, Stopped };

/// A child whose standard input and output are ours. When this is destroyed its input ends, and it is
/// killed unless it then exits.
class Process {
 public:
  /// Looks `command[0]` up in PATH. With `input`, the child reads that from a file instead of what we
  /// write, and is a tool whose output we parse, so it runs in the C locale. Fails as Unavailable.
  static Result<std::unique_ptr<Process>> start(const std::vector<std::string>& command,
                                                const std::string_view* input = nullptr);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  Transfer write(std::span<const std::byte> bytes, const Patience& patience);
  /// Fills `bytes`, and on failure leaves the span at the part that is still missing.
  Transfer read(std::span<std::byte>& bytes, const Patience& patience);

  /// Gives the child a moment to end by itself, and then kills it. Empty if its status was 0, else a
  /// phrase such as "exited with status 3".
  std::string finish(double grace_seconds);
  /// The last lines of its standard error.
  [[nodiscard]] std::vector<std::string> complaints() const;

 private:
  Process() = default;
  [[nodiscard]] Transfer await(short events, const Patience& patience) const;

  int id_ = -1;
  int channel_ = -1;
  int errors_ = -1;
};

/// Runs a tool to its end, in the C locale. Unavailable if it is missing, or fails.
Result<std::string> output_of(const std::vector<std::string>& command, std::string_view input);

}  // namespace fusescope
