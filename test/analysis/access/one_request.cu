// Launches one warp for each line of standard input, to make one request to shared memory.
// A line is `load` or `store`, the bytes a lane, and 32 byte addresses, with -1 for a lane that stays out.
#include <iostream>
#include <string>

struct Addresses {
  int of_lane[32];
};

template <int Bytes, bool Store>
__global__ void one_request(const int* addresses, unsigned* sink) {
  extern __shared__ __align__(128) char memory[];
  const int offset = addresses[threadIdx.x];
  if (offset < 0) return;
  const unsigned at = __cvta_generic_to_shared(memory + offset);
  unsigned a = offset, b = 0, c = 0, d = 0;
  if constexpr (Store) {
    if (Bytes == 1) asm volatile("st.volatile.shared.u8 [%0], %1;" ::"r"(at), "r"(a));
    if (Bytes == 2) asm volatile("st.volatile.shared.u16 [%0], %1;" ::"r"(at), "r"(a));
    if (Bytes == 4) asm volatile("st.volatile.shared.u32 [%0], %1;" ::"r"(at), "r"(a));
    if (Bytes == 8) asm volatile("st.volatile.shared.v2.u32 [%0], {%1, %1};" ::"r"(at), "r"(a));
    if (Bytes == 16) asm volatile("st.volatile.shared.v4.u32 [%0], {%1, %1, %1, %1};" ::"r"(at), "r"(a));
  } else {
    if (Bytes == 1) asm volatile("ld.volatile.shared.u8 %0, [%1];" : "=r"(a) : "r"(at));
    if (Bytes == 2) asm volatile("ld.volatile.shared.u16 %0, [%1];" : "=r"(a) : "r"(at));
    if (Bytes == 4) asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(a) : "r"(at));
    if (Bytes == 8) asm volatile("ld.volatile.shared.v2.u32 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "r"(at));
    if (Bytes == 16) {
      asm volatile("ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                   : "r"(at));
    }
    if ((a ^ b ^ c ^ d) == 0x12345679) *sink = a;
  }
}

template <bool Store>
auto kernel_for(int bytes) {
  return bytes == 1   ? one_request<1, Store>
         : bytes == 2 ? one_request<2, Store>
         : bytes == 4 ? one_request<4, Store>
         : bytes == 8 ? one_request<8, Store>
                      : one_request<16, Store>;
}

int main() {
  int* addresses = nullptr;
  unsigned* sink = nullptr;
  if (cudaMalloc(&addresses, sizeof(Addresses)) || cudaMalloc(&sink, sizeof(unsigned))) return 1;
  std::string kind;
  for (int bytes = 0; std::cin >> kind >> bytes;) {
    Addresses line;
    for (int& address : line.of_lane) std::cin >> address;
    if (cudaMemcpy(addresses, &line, sizeof line, cudaMemcpyHostToDevice)) return 1;
    const auto kernel = kind == "store" ? kernel_for<true>(bytes) : kernel_for<false>(bytes);
    kernel<<<1, 32, 32768>>>(addresses, sink);
    if (cudaGetLastError() || cudaDeviceSynchronize()) return 1;
  }
}
