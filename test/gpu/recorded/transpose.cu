// transpose, for sm_90a.
// Requires M >= 1, N >= 1: no tensor may be empty
// Requires M * N < 2147483648 && M < 2147483648 && ceil(M / 32) * 32 < 2147483648 && N < 2147483648 && ((ceil(M / 32) * ceil(N / 32) - 1) / ceil(M / 32)) * 32 < 2147483616 && ceil(M / 32) * ceil(N / 32) < 2147483648: indices have 32 bits

template <class A, class B>
__host__ __device__ __forceinline__ auto ceil_div(A a, B b) {
  return b <= 0 ? 0 : a / b + (a % b > 0);
}

// Grid ceil(M / 32) * ceil(N / 32), block (32, 8).
extern "C" __global__ void __launch_bounds__(256)
transpose_kernel(const float* __restrict__ x, float* __restrict__ y, int M, int N) {
  const int bx = blockIdx.x;
  const int tx = threadIdx.x;
  const int ty = threadIdx.y;
  __shared__ __align__(16) float tile[1056];
  const int m_o = bx % ceil_div(M, 32);
  const int n_o = bx / ceil_div(M, 32);
  const int offset = m_o * 32 + ty;
  const int offset_2 = n_o * 32 + tx;
  if (offset < M - 24 && offset_2 < N) {
    const int offset_3 = (m_o * 32 + ty) * N + n_o * 32 + tx;
    #pragma unroll
    for (int m_io = 0; m_io < 4; ++m_io) {
      tile[m_io * 264 + ty * 33 + tx] = x[m_io * N * 8 + offset_3];
    }
  } else if (offset_2 < N) {
    const int offset_3 = (m_o * 32 + ty) * N + n_o * 32 + tx;
    #pragma unroll
    for (int m_io = 0; m_io < 4; ++m_io) {
      if (m_io * 8 + offset < M) {
        tile[m_io * 264 + ty * 33 + tx] = x[m_io * N * 8 + offset_3];
      }
    }
  }
  __syncthreads();  // for tile
  const int offset_3 = n_o * 32 + ty;
  const int offset_4 = m_o * 32 + tx;
  if (offset_3 < N - 24 && offset_4 < M) {
    const int offset_5 = (n_o * 32 + ty) * M + m_o * 32 + tx;
    #pragma unroll
    for (int n_io = 0; n_io < 4; ++n_io) {
      y[n_io * M * 8 + offset_5] = tile[tx * 33 + n_io * 8 + ty];
    }
  } else if (offset_4 < M) {
    const int offset_5 = (n_o * 32 + ty) * M + m_o * 32 + tx;
    #pragma unroll
    for (int n_io = 0; n_io < 4; ++n_io) {
      if (n_io * 8 + offset_3 < N) {
        y[n_io * M * 8 + offset_5] = tile[tx * 33 + n_io * 8 + ty];
      }
    }
  }
}
