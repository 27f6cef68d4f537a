// Speaks the GPU worker's protocol without a GPU, so that what the workspace does with timings and
// faults can be tested anywhere. It runs nothing: outputs are zeros, and a thread "takes" 1 µs a byte.
// A block of 13 threads faults, one of 17 hangs, and one of 19 gives a wrong answer at once. So do those of
// 16 times as many.
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "gpu/protocol.h"

namespace {

using namespace fusescope::gpu;

void put(std::string_view bytes) {
  std::fwrite(bytes.data(), 1, bytes.size(), stdout);
  std::fflush(stdout);
}

std::string take(size_t count) {
  std::string bytes(count, '\0');
  if (std::fread(bytes.data(), 1, count, stdin) != count) _exit(0);
  return bytes;
}

}  // namespace

int main() {
  put(greeting);
  put(encode(Card{"Stand-in", 90, 132, 2048, 32, 232448, 233472, int64_t{1} << 36, 1 << 25, 3'000'000'000'000,
                  60'000'000'000'000, 13000}));
  for (;;) {
    uint64_t length = 0;
    std::memcpy(&length, take(sizeof length).data(), sizeof length);
    const Job job = std::get<Job>(decode(take(length)).value());
    put(encode(Stage::Ready));
    for (const JobBuffer& buffer : job.buffers) take(job.sends(buffer) ? buffer.bytes : 0);
    put(encode(Stage::Started));
    const uint32_t threads = job.launches.at(0).shape[3];
    const auto is_of = [&](uint32_t count) { return threads == count || threads == 16 * count; };
    if (is_of(17)) take(1);  // Like the real one, it ends when its client has gone.
    if (is_of(13)) {
      put(encode(WorkerFailure{Trouble::Fault, "an illegal memory access", 0}));
      return 0;
    }
    put(encode(Stage::Ran));
    double time = 0;
    for (const JobBuffer& buffer : job.buffers) {
      if (!buffer.download) continue;
      if (job.returns(buffer)) put(std::string(buffer.bytes, is_of(19) ? '@' : '\0'));
      time += is_of(19) ? 0.5 : static_cast<double>(buffer.bytes) / threads;
    }
    if (job.timing_seconds > 0) put(encode(Timed{{time}, {job.launches.size(), {time}}}));
  }
}
