#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace harness {

using Bits = unsigned long long;

// A word is an element, or half of a complex one.
struct Format {
  int bytes;
  int mantissa_bits;  // 0 for an integer.
  bool is_signed;
};

struct Expected {
  long long word;
  long double low, high;
  bool maybe_nan;
};

struct Tensor {
  const char* name;
  Format format;
  long long words;
  std::vector<Bits> pool;  // An input's values are drawn from these. An output starts as its one.
  Bits noise;              // The bits that are then changed at random.
  std::vector<Expected> expected;
  const char* doubt;       // Why agreeing with those would show too little, or null.
};

// Converts to the type of whichever parameter it is given to.
struct Pointer {
  void* address;
  template <class T>
  operator T*() const { return static_cast<T*>(address); }
};
using Launch = cudaError_t (*)(const Pointer* tensors, cudaStream_t stream);

inline void must(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s: %s\n", cudaGetErrorName(error), cudaGetErrorString(error));
  std::exit(error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver ? 3 : 1);
}

inline Bits mix(Bits seed, Bits value) {
  Bits bits = seed * 0x9e3779b97f4a7c15ULL + value + 0x632be59bd9b4e019ULL;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31);
}

inline long double value_of(Bits bits, Format format) {
  const int width = 8 * format.bytes;
  const bool negative = format.is_signed && bits >> (width - 1) != 0;
  if (format.mantissa_bits == 0) return negative ? bits - std::ldexp(1.0L, width) : bits;
  const Bits one = Bits(1) << format.mantissa_bits;
  const Bits mantissa = bits & (one - 1);
  const int highest = (1 << (width - 1 - format.mantissa_bits)) - 1;
  const int exponent = int(bits >> format.mantissa_bits) & highest;
  long double value = exponent == 0 ? 2 * mantissa : one + mantissa;
  value = std::ldexp(value, exponent - highest / 2 - format.mantissa_bits);
  const bool has_infinity = format.mantissa_bits != 3;
  if (exponent == highest && (has_infinity || mantissa == one - 1)) value = mantissa == 0 ? INFINITY : NAN;
  return negative ? -value : value;
}

inline std::vector<Pointer> upload(const std::vector<Tensor>& tensors) {
  std::vector<Pointer> pointers(tensors.size());
  for (size_t at = 0; at < tensors.size(); ++at) {
    const Tensor& tensor = tensors[at];
    std::vector<char> host(tensor.words * tensor.format.bytes + sizeof(Bits));
    for (long long word = 0; word < tensor.words; ++word) {
      const Bits random = mix(at, word);
      const Bits bits = tensor.pool[random % tensor.pool.size()] ^ (random >> 8 & tensor.noise);
      std::memcpy(&host[word * tensor.format.bytes], &bits, sizeof bits);
    }
    must(cudaMalloc(&pointers[at].address, host.size()));
    must(cudaMemcpy(pointers[at].address, host.data(), host.size(), cudaMemcpyHostToDevice));
  }
  return pointers;
}

inline bool matches(const Tensor& tensor, const char* address) {
  int wrong = 0;
  for (const Expected& expected : tensor.expected) {
    Bits bits = 0;
    must(cudaMemcpy(&bits, address + expected.word * tensor.format.bytes, tensor.format.bytes, cudaMemcpyDeviceToHost));
    const long double found = value_of(bits, tensor.format);
    if (found != found ? expected.maybe_nan : found >= expected.low && found <= expected.high) continue;
    if (++wrong > 4) continue;
    std::printf("%s at offset %lld is %.9Lg, and should be %.9Lg to %.9Lg\n", tensor.name, expected.word, found,
                expected.low, expected.high);
  }
  if (wrong == 0 && tensor.doubt != nullptr) {
    std::printf("%s: not checked: %s\n", tensor.name, tensor.doubt);
    return true;
  }
  std::printf("%s: %s in %zu of a sample of %zu\n", tensor.name, wrong == 0 ? "right" : "WRONG",
              wrong == 0 ? tensor.expected.size() : size_t(wrong), tensor.expected.size());
  return wrong == 0;
}

// Calls take copies of the tensors in turn, so that each finds its inputs out of the L2 cache.
inline void print_time(const std::vector<Tensor>& tensors, const std::vector<Pointer>& first, Launch launch) {
  long long bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.words * tensor.format.bytes;
  std::vector<std::vector<Pointer>> sets(std::min(64LL, (500LL << 20) / (bytes + 1) + 1), first);
  for (size_t set = 1; set < sets.size(); ++set) {
    for (size_t at = 0; at < tensors.size(); ++at) {
      const size_t size = tensors[at].words * tensors[at].format.bytes + sizeof(Bits);
      must(cudaMalloc(&sets[set][at].address, size));
      must(cudaMemcpy(sets[set][at].address, first[at].address, size, cudaMemcpyDeviceToDevice));
    }
  }
  // Temporaries then come from the pool, and not from the system at each call.
  cudaMemPool_t pool;
  Bits kept = ~Bits(0);
  must(cudaDeviceGetDefaultMemPool(&pool, 0));
  must(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept));

  cudaEvent_t start, end;
  must(cudaEventCreate(&start));
  must(cudaEventCreate(&end));
  const size_t calls = (sets.size() + 9) / sets.size() * sets.size();
  std::vector<double> samples;
  for (double spent_ms = 0; samples.size() < 30 && spent_ms < 1000;) {
    must(launch(sets.back().data(), nullptr));  // The timed calls queue up behind this one.
    must(cudaEventRecord(start));
    for (size_t call = 0; call < calls; ++call) must(launch(sets[call % sets.size()].data(), nullptr));
    must(cudaEventRecord(end));
    must(cudaEventSynchronize(end));
    float milliseconds = 0;
    must(cudaEventElapsedTime(&milliseconds, start, end));
    samples.push_back(1000.0 * milliseconds / calls);
    spent_ms += milliseconds;
  }
  std::sort(samples.begin(), samples.end());
  const double median = samples[samples.size() / 2];
  std::printf("time: %.2f us a call, the median of %zu samples; %.1f GB/s\n", median, samples.size(), bytes / median / 1e3);
}

inline int check_and_time(const std::vector<Tensor>& tensors, Launch launch) {
  must(cudaFree(nullptr));
  const std::vector<Pointer> pointers = upload(tensors);
  must(launch(pointers.data(), nullptr));
  must(cudaDeviceSynchronize());
  bool is_wrong = false, is_doubtful = false;
  for (size_t at = 0; at < tensors.size(); ++at) {
    if (!tensors[at].expected.empty()) is_wrong |= !matches(tensors[at], pointers[at]);
    is_doubtful |= tensors[at].doubt != nullptr;
  }
  if (!is_wrong) print_time(tensors, pointers, launch);
  return is_wrong ? 1 : is_doubtful ? 3 : 0;
}

}  // namespace harness
