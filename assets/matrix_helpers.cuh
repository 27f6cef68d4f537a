// As device_helpers.cuh, and after it: for tensor cores, TMA and mbarriers.

//= shared_address
__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return unsigned(__cvta_generic_to_shared(pointer));
}

//= descriptor
// Of a swizzled matrix with rows of RowBytes, so many pieces of 16 bytes into its tile. A transposed one goes on in
// panels, PanelBytes apart.
template <int RowBytes, int PanelBytes = 16>
__device__ __forceinline__ u64 descriptor(const void* tile, int pieces) {
  constexpr u64 swizzle = RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : 3;
  const unsigned start = (shared_address(tile) & 0x3ffff) / 16 + (PanelBytes / 16 << 16);
  return swizzle << 62 | u64(8 * RowBytes / 16) << 32 | (start + pieces);
}

//= own_zero
// ptxas lets a wgmma ignore sums that are zero, and does not clear them, unless they share one constant.
__device__ __forceinline__ float own_zero() {
  float x;
  asm volatile("mov.b32 %0, 0;" : "=f"(x));
  return x;
}

//= pin
// Keeps the compiler from moving its own uses of a register past this point.
__device__ __forceinline__ void pin(float& x) { asm volatile("" : "+f"(x) : : "memory"); }
__device__ __forceinline__ void pin(int& x) { asm volatile("" : "+r"(x) : : "memory"); }
__device__ __forceinline__ void pin(unsigned& x) { asm volatile("" : "+r"(x) : : "memory"); }

//= wgmma_fence
template <int Count, class T>
__device__ __forceinline__ void wgmma_fence(T* accumulators) {
  _Pragma("unroll") for (int k = 0; k < Count; ++k) pin(accumulators[k]);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
template <int Count, int OperandCount, class T, class U>
__device__ __forceinline__ void wgmma_fence(T* accumulators, U* operand) {
  _Pragma("unroll") for (int k = 0; k < OperandCount * sizeof(U) / 4; ++k) pin(reinterpret_cast<unsigned*>(operand)[k]);
  wgmma_fence<Count>(accumulators);
}

//= wgmma_commit
__device__ __forceinline__ void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

//= wgmma_wait
template <int Pending, int Count, class T>
__device__ __forceinline__ void wgmma_wait(T* accumulators) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(Pending) : "memory");
  _Pragma("unroll") for (int k = 0; k < Count; ++k) pin(accumulators[k]);
}

//= TensorMap
// What cuTensorMapEncodeTiled makes.
struct alignas(64) TensorMap {
  u64 opaque[16];
};

//= store_commit
__device__ __forceinline__ void store_commit() {
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

//= store_wait
__device__ __forceinline__ void store_wait() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

//= proxy_fence
// Makes this thread's writes visible to tensor cores and TMA.
__device__ __forceinline__ void proxy_fence() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

//= init_mbarrier
__device__ __forceinline__ void init_mbarrier(i64* mbarrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.mbarrier_init.release.cluster;"
               :: "r"(shared_address(mbarrier)), "r"(arrivals) : "memory");
}

//= expect_bytes
__device__ __forceinline__ void expect_bytes(i64* mbarrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(shared_address(mbarrier)), "r"(bytes) : "memory");
}

//= lane_number
__device__ __forceinline__ unsigned lane_number() {
  unsigned lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

//= release_stage
// The warp has done with a stage's tiles.
__device__ __forceinline__ void release_stage(i64* mbarrier) {
  __syncwarp();
  if (lane_number() != 0) return;
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(shared_address(mbarrier)) : "memory");
}

//= release_in_cluster
// The warp has done with a stage's tiles, and tells every block that fills them.
template <int Blocks>
__device__ __forceinline__ void release_in_cluster(i64* mbarrier) {
  __syncwarp();
  if (lane_number() >= Blocks) return;
  asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
               "  mbarrier.arrive.shared::cluster.b64 _, [there]; }"
               :: "r"(shared_address(mbarrier)), "r"(lane_number()) : "memory");
}

//= wait_for_phase
__device__ __forceinline__ void wait_for_phase(i64* mbarrier, int parity) {
  asm volatile("{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
               "  @!ended bra again; }"
               :: "r"(shared_address(mbarrier)), "r"(parity) : "memory");
}

//= wait_full
__device__ __forceinline__ void wait_full(i64* mbarrier, int parity) { wait_for_phase(mbarrier, parity); }

//= wait_empty
__device__ __forceinline__ void wait_empty(i64* mbarrier, int parity) { wait_for_phase(mbarrier, parity); }

//= consumer_barrier
// For all but the warps that load.
template <int Threads>
__device__ __forceinline__ void consumer_barrier() {
  asm volatile("bar.sync 1, %0;" :: "n"(Threads) : "memory");
}

//= group_barrier
// For one row of the block along TIDy. The numbers below 6 serve other barriers.
template <int Threads>
__device__ __forceinline__ void group_barrier() {
  asm volatile("bar.sync %0, %1;" :: "r"(threadIdx.y + 6), "n"(Threads) : "memory");
}

//= wait_turn
// Each warpgroup has a named barrier, at which the one before it arrives.
__device__ __forceinline__ void wait_turn(int group) {
  asm volatile("bar.sync %0, 256;" :: "r"(group + 2) : "memory");
}

//= pass_turn
__device__ __forceinline__ void pass_turn(int next_group) {
  asm volatile("bar.arrive %0, 256;" :: "r"(next_group + 2) : "memory");
}

//= lower_registers
template <int Count>
__device__ __forceinline__ void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(Count));
}

//= raise_registers
template <int Count>
__device__ __forceinline__ void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(Count));
}
