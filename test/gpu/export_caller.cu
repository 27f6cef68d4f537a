// Calls the exports that cuda_export_test.py puts before it. The argument names a case.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define MUST(call) EXPECT((call) == cudaSuccess)

void expect(bool holds, const char* text, int line) {
  if (holds) return;
  std::fprintf(stderr, "line %d: not %s (%s)\n", line, text, cudaGetErrorName(cudaGetLastError()));
  std::_Exit(1);
}

// `offset` elements past an aligned address.
template <class T>
T* upload(const std::vector<T>& host, int offset = 0) {
  T* memory = nullptr;
  MUST(cudaMalloc(&memory, (host.size() + offset) * sizeof(T)));
  MUST(cudaMemcpy(memory + offset, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
  MUST(cudaStreamSynchronize(nullptr));
  return memory + offset;
}

template <class T>
std::vector<T> download(const T* memory, size_t count) {
  std::vector<T> host(count);
  MUST(cudaMemcpy(host.data(), memory, count * sizeof(T), cudaMemcpyDeviceToHost));
  return host;
}

cudaStream_t new_stream() {
  cudaStream_t stream;
  MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

template <class Work>
cudaGraphExec_t captured(cudaStream_t stream, Work work) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  MUST(work());
  MUST(cudaStreamEndCapture(stream, &graph));
  MUST(cudaGraphInstantiate(&executable, graph));
  return executable;
}

template <class Work>
void on_two_threads(Work work) {
  std::thread other(work, 1);
  work(0);
  other.join();
}

void refusals() {
  EXPECT(launch_staged_rows(nullptr, nullptr, 65536, 8) == cudaErrorInvalidConfiguration);
  EXPECT(launch_staged_rows(nullptr, nullptr, 1, 1 << 20) == cudaErrorInvalidConfiguration);
  EXPECT(launch_waiting_rows(nullptr, nullptr, 1 << 20, 4096) == cudaErrorInvalidConfiguration);
  EXPECT(launch_staged_rows(nullptr, nullptr, 0, 8) == cudaErrorInvalidValue);
  EXPECT(launch_gemm_tn(nullptr, nullptr, nullptr, 128, 256, 256) == cudaErrorInvalidValue);
}

void threads() {
  on_two_threads([](int which) {
    const int n = which == 0 ? 13000 : 16000;  // Both beyond 48 KB.
    float* const x = upload(std::vector<float>(n, 1));
    float* const y = upload(std::vector<float>(n));
    const cudaStream_t stream = new_stream();
    for (int call = 0; call < 20000; ++call) MUST(launch_staged_rows(x, y, 1, n, stream));
    MUST(cudaStreamSynchronize(stream));
    EXPECT(download(y, n) == std::vector<float>(n, 2));
  });
}

// Counters and partial sums are each call's own, and each replay's.
void streams() {
  on_two_threads([](int which) {
    const float value = 1 + which;
    float* const x = upload(std::vector<float>(4 * 4096, value));
    float* const y = upload(std::vector<float>(4 * 4096));
    const cudaStream_t stream = new_stream();
    const auto call = [&] { return launch_waiting_rows(x, y, 4, 4096, stream); };
    const cudaGraphExec_t graph = captured(stream, call);
    for (int turn = 0; turn < 200; ++turn) {
      MUST(cudaMemsetAsync(y, 0, 4 * 4096 * sizeof(float), stream));
      MUST(turn % 2 == 0 ? call() : cudaGraphLaunch(graph, stream));
      MUST(cudaStreamSynchronize(stream));
      EXPECT(download(y, 4 * 4096) == std::vector<float>(4 * 4096, -4095 * value));
    }
  });
}

void unaligned() {
  using Halves = std::vector<unsigned short>;
  constexpr int count = 256 * 256;
  Halves values(count), identity(count);
  for (int at = 0; at < count; ++at) values[at] = 0x3f00 + at % 251;
  for (int at = 0; at < 256; ++at) identity[at * 257] = 0x3f80;
  for (int offsets = 0; offsets < 8; ++offsets) {
    unsigned short* const y = upload(Halves(count), offsets >> 2);
    MUST(launch_gemm_tn(upload(values, offsets & 1), upload(identity, offsets & 2), y, 256, 256, 256));
    EXPECT(download(y, count) == values);
  }
}

void bad_index(bool in_a_graph) {
  float* const x = upload<float>({5, 6, 7, 8});
  float* const y = upload<float>({0, 0});
  long long* const i = upload<long long>({3, 0});
  const cudaStream_t stream = new_stream();
  const auto call = [&] { return launch_lookup(x, i, y, stream); };
  const cudaGraphExec_t graph = in_a_graph ? captured(stream, call) : nullptr;
  const auto outcome = [&] {
    const cudaError_t queued = in_a_graph ? cudaGraphLaunch(graph, stream) : call();
    return queued != cudaSuccess ? queued : cudaStreamSynchronize(stream);
  };
  MUST(outcome());
  EXPECT(download(y, 2) == (std::vector<float>{8, 5}));
  MUST(cudaMemsetAsync(i, 1, 1, stream));
  MUST(outcome());
  MUST(cudaMemsetAsync(i, 4, 1, stream));
  EXPECT(outcome() == cudaErrorAssert);
}

int main(int, char** arguments) {
  const std::string name = arguments[1];
  if (name == "refusals") {
    refusals();
  } else if (name == "threads") {
    threads();
  } else if (name == "streams") {
    streams();
  } else if (name == "unaligned") {
    unaligned();
  } else {
    EXPECT(name == "bad_index" || name == "bad_index_in_a_graph");
    bad_index(name != "bad_index");
  }
}
