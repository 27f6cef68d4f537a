// The functions and types that generated CUDA may call. A kernel is printed with those that it names.
// Each starts at a line `//= NAME`, and may name those before it.

//= i8
using i8 = signed char;

//= u8
using u8 = unsigned char;

//= i16
using i16 = short;

//= i64
using i64 = long long;

//= u64
using u64 = unsigned long long;

//= infinity
__device__ __forceinline__ float infinity() { return __int_as_float(0x7f800000); }

//= not_a_number
__device__ __forceinline__ float not_a_number() { return __int_as_float(0x7fffffff); }

//= floor_div
template <class A, class B>
__host__ __device__ __forceinline__ auto floor_div(A a, B b) {
  return b <= 0 ? 0 : a / b - (a % b < 0);
}

//= floor_mod
template <class A, class B>
__host__ __device__ __forceinline__ auto floor_mod(A a, B b) {
  return b <= 0 ? 0 : a % b + (a % b < 0 ? b : 0);
}

//= ceil_div
template <class A, class B>
__host__ __device__ __forceinline__ auto ceil_div(A a, B b) {
  return b <= 0 ? 0 : a / b + (a % b > 0);
}

//= short_to_f32
// The GPU's own conversion takes as long as eight additions.
__device__ __forceinline__ float short_to_f32(int x) { return __int_as_float(0x4b400000 + x) - 12582912.0f; }

//= f16
struct f16 {
  unsigned short bits;
  f16() = default;
  __device__ __forceinline__ explicit f16(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  __device__ __forceinline__ explicit operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};

//= bf16
struct bf16 {
  unsigned short bits;
  bf16() = default;
  __device__ __forceinline__ explicit bf16(float x) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
    const unsigned word = __float_as_uint(x);
    bits = x != x ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
#endif
  }
  __device__ __forceinline__ explicit operator float() const {
    float x;  // Unlike a shift, this is one instruction for either half of a register.
    asm("mov.b32 %0, {0, %1};" : "=f"(x) : "h"(bits));
    return x;
  }
};

//= round_to_fp8
// To nearest even, saturating at the code `Largest`.
template <int Mantissa, int Bias, unsigned Largest>
__device__ __forceinline__ u8 round_to_fp8(float x) {
  if (x != x) return 0x7f;
  constexpr int dropped = 23 - Mantissa;
  const unsigned word = __float_as_uint(fabsf(x));
  const unsigned rounded = (word + (1 << (dropped - 1)) - 1 + (word >> dropped & 1)) >> dropped;
  const unsigned code = word >> 23 > 127 - Bias ? rounded - ((127 - Bias) << Mantissa)
                                                : unsigned(rintf(fabsf(x) * (1 << (Bias - 1 + Mantissa))));
  return (__float_as_uint(x) >> 24 & 0x80) | min(code, Largest);
}

//= f8e4m3
struct f8e4m3 {
  u8 bits;
  f8e4m3() = default;
  __device__ __forceinline__ explicit f8e4m3(float x) {
#if __CUDA_ARCH__ >= 890
    unsigned short pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
    bits = u8(pair);
#else
    bits = round_to_fp8<3, 7, 0x7e>(x);
#endif
  }
  __device__ __forceinline__ explicit operator float() const {
    f16 scaled;
    scaled.bits = (bits & 0x7f) == 0x7f ? 0x7fff : (bits & 0x80) << 8 | (bits & 0x7f) << 7;
    return float(scaled) * 256.0f;
  }
};

//= f8e5m2
struct f8e5m2 {
  u8 bits;
  f8e5m2() = default;
  __device__ __forceinline__ explicit f8e5m2(float x) {
#if __CUDA_ARCH__ >= 890
    unsigned short pair;
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
    bits = u8(pair);
#else
    bits = round_to_fp8<2, 15, 0x7b>(x);
#endif
  }
  __device__ __forceinline__ explicit operator float() const {
    f16 wider;
    wider.bits = bits << 8;
    return float(wider);
  }
};

//= bit_cast
template <class To, class From>
__device__ __forceinline__ To bit_cast(From x) {
  union {
    From from;
    To to;
  } both = {x};
  return both.to;
}

//= float_to_int
// Truncates and saturates; NaN gives 0.
__device__ __forceinline__ int float_to_int(float x) {
  int whole;
  asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(whole) : "f"(x));
  return whole;
}

//= double_to_int
// Truncates and saturates; NaN gives 0.
__device__ __forceinline__ int double_to_int(double x) {
  int whole;
  asm("cvt.rzi.s32.f64 %0, %1;" : "=r"(whole) : "d"(x));
  return x != x ? 0 : whole;
}

//= float_to_i64
// Truncates and saturates; NaN gives 0.
__device__ __forceinline__ i64 float_to_i64(float x) {
  i64 whole;
  asm("cvt.rzi.s64.f32 %0, %1;" : "=l"(whole) : "f"(x));
  return x != x ? 0 : whole;
}

//= double_to_i64
// Truncates and saturates; NaN gives 0.
__device__ __forceinline__ i64 double_to_i64(double x) {
  i64 whole;
  asm("cvt.rzi.s64.f64 %0, %1;" : "=l"(whole) : "d"(x));
  return x != x ? 0 : whole;
}

//= as_unsigned
// Unsigned arithmetic wraps, where signed overflow would be undefined.
__device__ __forceinline__ unsigned as_unsigned(int x) { return x; }
__device__ __forceinline__ u64 as_unsigned(i64 x) { return x; }

//= wrap_add
template <class T>
__device__ __forceinline__ T wrap_add(T a, T b) { return T(as_unsigned(a) + as_unsigned(b)); }

//= wrap_sub
template <class T>
__device__ __forceinline__ T wrap_sub(T a, T b) { return T(as_unsigned(a) - as_unsigned(b)); }

//= wrap_mul
template <class T>
__device__ __forceinline__ T wrap_mul(T a, T b) { return T(as_unsigned(a) * as_unsigned(b)); }

//= wrap_neg
template <class T>
__device__ __forceinline__ T wrap_neg(T a) { return T(0 - as_unsigned(a)); }

//= wrap_abs
template <class T>
__device__ __forceinline__ T wrap_abs(T a) { return a < 0 ? wrap_neg(a) : a; }

//= int_div
template <class T>
__device__ __forceinline__ T int_div(T a, T b) { return b == 0 ? 0 : b == -1 ? wrap_neg(a) : a / b; }

//= int_fmod
template <class T>
__device__ __forceinline__ T int_fmod(T a, T b) { return b == 0 || b == -1 ? 0 : a % b; }

//= int_remainder
template <class T>
__device__ __forceinline__ T int_remainder(T a, T b) {
  const T rest = int_fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

//= int_pow
template <class T>
__device__ __forceinline__ T int_pow(T base, T exponent) {
  if (exponent < 0) return base != 1 && base != -1 ? 0 : exponent % 2 != 0 ? base : 1;
  T power = 1;
  for (; exponent != 0; exponent /= 2, base = wrap_mul(base, base)) {
    if (exponent % 2 != 0) power = wrap_mul(power, base);
  }
  return power;
}

//= shift_left
template <class T>
__device__ __forceinline__ T shift_left(T a, T count) {
  return as_unsigned(count) < 8 * sizeof(T) ? T(as_unsigned(a) << count) : 0;
}

//= shift_right
template <class T>
__device__ __forceinline__ T shift_right(T a, T count) {
  return a >> (as_unsigned(count) < 8 * sizeof(T) ? count : 8 * sizeof(T) - 1);
}

//= random_bits
// 53 bits of SplitMix64's stream for this seed, at this position.
__device__ __forceinline__ i64 random_bits(i64 seed, i64 counter) {
  const auto mix = [](u64 z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
    return z ^ z >> 31;
  };
  return mix(mix(seed) + (u64(counter) + 1) * 0x9e3779b97f4a7c15ULL) >> 11;
}

//= philox
// One word of Philox4x32-10. Once inlined, the calls for one block share their rounds.
__device__ __forceinline__ i64 philox(i64 key, i64 stream, i64 block, i64 word) {
  unsigned a = unsigned(block), b = unsigned(block >> 32), c = unsigned(stream), d = unsigned(stream >> 32);
  #pragma unroll
  for (unsigned pass = 0; pass < 10; ++pass) {
    const u64 first = u64(a) * 0xd2511f53u, second = u64(c) * 0xcd9e8d57u;
    a = unsigned(second >> 32) ^ b ^ (unsigned(key) + pass * 0x9e3779b9u);
    c = unsigned(first >> 32) ^ d ^ (unsigned(key >> 32) + pass * 0xbb67ae85u);
    b = unsigned(second);
    d = unsigned(first);
  }
  return word & 2 ? (word & 1 ? d : c) : (word & 1 ? b : a);
}

//= float_remainder
// With the divisor's sign.
template <class T>
__device__ __forceinline__ T float_remainder(T a, T b) {
  const T rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

//= maxf_nan
// NaN if either is.
__device__ __forceinline__ float maxf_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a != a || b != b ? a + b : fmaxf(a, b);
#endif
}

//= minf_nan
// NaN if either is.
__device__ __forceinline__ float minf_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a != a || b != b ? a + b : fminf(a, b);
#endif
}

//= max_f16
__device__ __forceinline__ f16 max_f16(f16 a, f16 b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
  return a;
#else
  return f16(maxf_nan(float(a), float(b)));
#endif
}

//= min_f16
__device__ __forceinline__ f16 min_f16(f16 a, f16 b) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
  return a;
#else
  return f16(minf_nan(float(a), float(b)));
#endif
}

//= max_bf16
__device__ __forceinline__ bf16 max_bf16(bf16 a, bf16 b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.bf16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
  return a;
#else
  return bf16(maxf_nan(float(a), float(b)));
#endif
}

//= min_bf16
__device__ __forceinline__ bf16 min_bf16(bf16 a, bf16 b) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.bf16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
  return a;
#else
  return bf16(minf_nan(float(a), float(b)));
#endif
}

//= max_nan
__device__ __forceinline__ double max_nan(double a, double b) { return a != a || b != b ? a + b : fmax(a, b); }

//= min_nan
__device__ __forceinline__ double min_nan(double a, double b) { return a != a || b != b ? a + b : fmin(a, b); }

//= fast_exp
__device__ __forceinline__ float fast_exp(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
}

//= fast_exp2
__device__ __forceinline__ float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
}

//= fast_erf
// 1 - 2^(t p(t)) for t = |x|. The polynomial is a minimax fit up to 4, and goes on falling beyond.
__device__ __forceinline__ float fast_erf(float x) {
  const float t = fabsf(x);
  float p = fmaf(-4.53587782e-5f, t, 4.45506506e-4f);
  p = fmaf(p, t, -1.48943067e-3f);
  p = fmaf(p, t, -7.74657645e-4f);
  p = fmaf(p, t, 2.82537136e-2f);
  p = fmaf(p, t, -0.148481637f);
  p = fmaf(p, t, -0.918416381f);
  p = fmaf(p, t, -1.62790859f);
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(p) : "f"(p * t));
  return copysignf(1.0f - p, x);
}

//= fast_log
__device__ __forceinline__ float fast_log(float x) { return __logf(x); }

//= fast_sqrt
__device__ __forceinline__ float fast_sqrt(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

//= tanh_by_exp
__device__ __forceinline__ float tanh_by_exp(float x) {
  float share;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(share) : "f"(x * -2.88539008f));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(share) : "f"(share + 1.0f));
  return fmaf(share, 2.0f, -1.0f);
}

//= fast_tanh
__device__ __forceinline__ float fast_tanh(float x) {
#if __CUDA_ARCH__ >= 750
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return tanhf(x);
#endif
}

//= fast_div
// The scale keeps the reciprocal a normal number. Quotients with one divisor share both.
__device__ __forceinline__ float fast_div(float a, float b) {
  const float scale = fabsf(b) > 0x1p126f ? 0.25f : fabsf(b) < 0x1p-126f ? 0x1p24f : 1.0f;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(b) : "f"(b * scale));
  return a * b * scale;
}

//= ratio
// Of whole numbers. A division would branch for tiny ones, and loads do not move past a branch.
__device__ __forceinline__ float ratio(float a, float b) {
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b));
  inverse = fmaf(inverse, fmaf(-b, inverse, 1.0f), inverse);
  const float rough = a * inverse;
  return fmaf(fmaf(-b, rough, a), inverse, rough);
}

//= Complex
template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T re, im;
  Complex() = default;
  __device__ __forceinline__ explicit Complex(T re, T im = 0) : re(re), im(im) {}
  template <class U>
  __device__ __forceinline__ explicit Complex(Complex<U> z) : re(T(z.re)), im(T(z.im)) {}

  __device__ __forceinline__ Complex operator-() const { return Complex(-re, -im); }
  __device__ __forceinline__ Complex operator+(Complex z) const { return Complex(re + z.re, im + z.im); }
  __device__ __forceinline__ Complex operator-(Complex z) const { return Complex(re - z.re, im - z.im); }
  __device__ __forceinline__ Complex operator*(Complex z) const {
    return Complex(re * z.re - im * z.im, re * z.im + im * z.re);
  }
  __device__ __forceinline__ bool operator==(Complex z) const { return re == z.re && im == z.im; }
  __device__ __forceinline__ bool operator!=(Complex z) const { return re != z.re || im != z.im; }
};

//= c64
using c64 = Complex<float>;

//= c128
using c128 = Complex<double>;

//= complex_div
// Scales by the divisor's larger part, so that its square cannot overflow.
template <class T>
__device__ __forceinline__ Complex<T> complex_div(Complex<T> a, Complex<T> b) {
  if (b.re == 0 && b.im == 0) return Complex<T>(a.re / b.re, a.im / b.re);
  if (fabs(b.re) < fabs(b.im)) {
    a = Complex<T>(a.im, -a.re);
    b = Complex<T>(b.im, -b.re);
  }
  const T ratio = b.im / b.re;
  const T scale = b.re + b.im * ratio;
  return Complex<T>((a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale);
}

//= complex_abs
template <class T>
__device__ __forceinline__ T complex_abs(Complex<T> z) { return hypot(z.re, z.im); }

//= complex_exp
template <class T>
__device__ __forceinline__ Complex<T> complex_exp(Complex<T> z) {
  if (z.im == 0) return Complex<T>(exp(z.re), z.im);
  const T root = exp(z.re / 2);  // The product may be finite where exp(z.re) is not.
  return Complex<T>(root * cos(z.im) * root, root * sin(z.im) * root);
}

//= complex_log
template <class T>
__device__ __forceinline__ Complex<T> complex_log(Complex<T> z) {
  return Complex<T>(log(complex_abs(z)), atan2(z.im, z.re));
}

//= complex_sqrt
template <class T>
__device__ __forceinline__ Complex<T> complex_sqrt(Complex<T> z) {
  if (isinf(z.im) || (z.re == 0 && z.im == 0)) return Complex<T>(fabs(z.im), z.im);
  const T larger = sqrt(fabs(z.re) / 2 + complex_abs(z) / 2);
  const T smaller = fabs(z.im) / (2 * larger);
  return z.re >= 0 ? Complex<T>(larger, copysign(smaller, z.im)) : Complex<T>(smaller, copysign(larger, z.im));
}

//= complex_pow
template <class T>
__device__ __forceinline__ Complex<T> complex_pow(Complex<T> base, Complex<T> exponent) {
  if (exponent == Complex<T>(0)) return Complex<T>(1);
  if (base == Complex<T>(0) && exponent.re > 0) return Complex<T>(0);
  return complex_exp(exponent * complex_log(base));
}

//= complex_sinh
template <class T>
__device__ __forceinline__ Complex<T> complex_sinh(Complex<T> z) {
  return Complex<T>(z.re == 0 ? z.re : sinh(z.re) * cos(z.im), z.im == 0 ? z.im : cosh(z.re) * sin(z.im));
}

//= complex_cosh
template <class T>
__device__ __forceinline__ Complex<T> complex_cosh(Complex<T> z) {
  return Complex<T>(cosh(z.re) * cos(z.im), z.re == 0 || z.im == 0 ? 0 : sinh(z.re) * sin(z.im));
}

//= complex_tanh
template <class T>
__device__ __forceinline__ Complex<T> complex_tanh(Complex<T> z) {
  if (fabs(z.re) > 22) return Complex<T>(copysign(T(1), z.re), 2 * sin(2 * z.im) * exp(-2 * fabs(z.re)));
  const T s = sinh(z.re);
  const T c = cos(z.im);
  return Complex<T>(s * cosh(z.re) / (s * s + c * c), sin(z.im) * c / (s * s + c * c));
}

//= complex_sin
template <class T>
__device__ __forceinline__ Complex<T> complex_sin(Complex<T> z) {
  const Complex<T> turned = complex_sinh(Complex<T>(-z.im, z.re));
  return Complex<T>(turned.im, -turned.re);
}

//= complex_cos
template <class T>
__device__ __forceinline__ Complex<T> complex_cos(Complex<T> z) { return complex_cosh(Complex<T>(-z.im, z.re)); }

//= complex_tan
template <class T>
__device__ __forceinline__ Complex<T> complex_tan(Complex<T> z) {
  const Complex<T> turned = complex_tanh(Complex<T>(-z.im, z.re));
  return Complex<T>(turned.im, -turned.re);
}

//= complex_shuffle_xor
template <class T>
__device__ __forceinline__ Complex<T> complex_shuffle_xor(Complex<T> z, int mask) {
  const T re = __shfl_xor_sync(0xffffffff, z.re, mask);
  return Complex<T>(re, __shfl_xor_sync(0xffffffff, z.im, mask));
}

//= copy_2_bytes
__device__ __forceinline__ void copy_2_bytes(void* to, const void* from) {
  *static_cast<unsigned short*>(to) = *static_cast<const unsigned short*>(from);
}

//= copy_4_bytes
__device__ __forceinline__ void copy_4_bytes(void* to, const void* from) {
  *static_cast<unsigned*>(to) = *static_cast<const unsigned*>(from);
}

//= copy_8_bytes
__device__ __forceinline__ void copy_8_bytes(void* to, const void* from) {
  *static_cast<uint2*>(to) = *static_cast<const uint2*>(from);
}

//= copy_16_bytes
__device__ __forceinline__ void copy_16_bytes(void* to, const void* from) {
  *static_cast<uint4*>(to) = *static_cast<const uint4*>(from);
}

//= load_evict_first
template <class Word>
__device__ __forceinline__ void load_evict_first(void* to, const void* from) {
  *static_cast<Word*>(to) = __ldcs(static_cast<const Word*>(from));
}

//= load_l2_only
template <class Word>
__device__ __forceinline__ void load_l2_only(void* to, const void* from) {
  *static_cast<Word*>(to) = __ldcg(static_cast<const Word*>(from));
}

//= store_evict_first
template <class Word>
__device__ __forceinline__ void store_evict_first(void* to, const void* from) {
  __stcs(static_cast<Word*>(to), *static_cast<const Word*>(from));
}

//= store_l2_only
template <class Word>
__device__ __forceinline__ void store_l2_only(void* to, const void* from) {
  __stcg(static_cast<Word*>(to), *static_cast<const Word*>(from));
}

//= copy_async
// From global to shared memory. It has landed after the async_wait that covers it.
template <int Bytes>
__device__ __forceinline__ void copy_async(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
  const unsigned address = __cvta_generic_to_shared(to);
  if (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from), "n"(Bytes) : "memory");
  }
#else
  struct alignas(Bytes) Words {
    unsigned words[Bytes / 4];
  };
  *static_cast<Words*>(to) = *static_cast<const Words*>(from);
#endif
}

//= async_commit
__device__ __forceinline__ void async_commit() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#else
  // Copies are synchronous before sm_80.
#endif
}

//= async_wait
template <int Pending>
__device__ __forceinline__ void async_wait() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#else
  // Copies are synchronous before sm_80.
#endif
}

//= atomic_store
// Of other types, all the threads that store at one place store the same.
template <class T, class Value>
__device__ __forceinline__ void atomic_store(T* to, Value value) {
  *to = value;
}
__device__ __forceinline__ void atomic_store(int* to, int value) { *static_cast<volatile int*>(to) = value; }
__device__ __forceinline__ void atomic_store(i64* to, i64 value) { *static_cast<volatile i64*>(to) = value; }

//= atomic_add
__device__ __forceinline__ void atomic_add(int* to, int x) { atomicAdd(to, x); }
__device__ __forceinline__ void atomic_add(i64* to, i64 x) { atomicAdd(reinterpret_cast<u64*>(to), u64(x)); }
__device__ __forceinline__ void atomic_add(float* to, float x) { atomicAdd(to, x); }
__device__ __forceinline__ void atomic_add(double* to, double x) { atomicAdd(to, x); }
template <template <class> class Pair, class T>
__device__ __forceinline__ void atomic_add(Pair<T>* to, Pair<T> x) {
  atomicAdd(&to->re, x.re);
  atomicAdd(&to->im, x.im);
}

//= atomic_add_2
__device__ __forceinline__ void atomic_add_2(float* to, const float* x) {
#if __CUDA_ARCH__ >= 900
  asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(to)), "f"(x[0]), "f"(x[1]));
#else
  for (int k = 0; k < 2; ++k) atomicAdd(to + k, x[k]);
#endif
}

//= atomic_add_4
__device__ __forceinline__ void atomic_add_4(float* to, const float* x) {
#if __CUDA_ARCH__ >= 900
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(to)), "f"(x[0]),
               "f"(x[1]), "f"(x[2]), "f"(x[3]));
#else
  for (int k = 0; k < 4; ++k) atomicAdd(to + k, x[k]);
#endif
}

//= atomic_extreme
// Floats without a sign are ordered as signed integers, and those with one against unsigned ones. A NaN gets the
// bits that beat all others. One that was there from the start may have any, so it is left alone.
template <bool largest, class Signed, class Unsigned, class T>
__device__ __forceinline__ void atomic_extreme(T* to, T x) {
  const T seen = *static_cast<volatile T*>(to);
  if (seen != seen || (largest ? seen > x : seen < x)) return;
  Signed bits;
  memcpy(&bits, &x, sizeof(T));
  if (x != x) bits = Signed(~Unsigned(0) >> largest);
  if (bits >= 0) {
    largest ? atomicMax(reinterpret_cast<Signed*>(to), bits) : atomicMin(reinterpret_cast<Signed*>(to), bits);
  } else {
    largest ? atomicMin(reinterpret_cast<Unsigned*>(to), Unsigned(bits))
            : atomicMax(reinterpret_cast<Unsigned*>(to), Unsigned(bits));
  }
}

//= atomic_max
__device__ __forceinline__ void atomic_max(int* to, int x) { atomicMax(to, x); }
__device__ __forceinline__ void atomic_max(i64* to, i64 x) { atomicMax(to, x); }
__device__ __forceinline__ void atomic_max(float* to, float x) { atomic_extreme<true, int, unsigned>(to, x); }
__device__ __forceinline__ void atomic_max(double* to, double x) { atomic_extreme<true, i64, u64>(to, x); }

//= atomic_min
__device__ __forceinline__ void atomic_min(int* to, int x) { atomicMin(to, x); }
__device__ __forceinline__ void atomic_min(i64* to, i64 x) { atomicMin(to, x); }
__device__ __forceinline__ void atomic_min(float* to, float x) { atomic_extreme<false, int, unsigned>(to, x); }
__device__ __forceinline__ void atomic_min(double* to, double x) { atomic_extreme<false, i64, u64>(to, x); }

//= arrive
// Counts this block in. True in the last of `blocks` to arrive, which then sees what the others wrote.
// The counter wraps to 0, ready for the next launch.
__device__ __forceinline__ bool arrive(int* counter, unsigned blocks) {
  __syncthreads();
  bool last = false;
  if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {
    __threadfence();
    last = atomicInc(reinterpret_cast<unsigned*>(counter), blocks - 1) == blocks - 1;
    __threadfence();
  }
  return __syncthreads_or(last);
}

//= grid_barrier
// Waits for every block. Together they add 2^31, so the last to arrive flips the counter's top bit.
__device__ __forceinline__ void grid_barrier(int* counter) {
  __syncthreads();
  if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {
    const unsigned others = gridDim.x * gridDim.y * gridDim.z - 1;
    const unsigned share = blockIdx.x + blockIdx.y + blockIdx.z == 0 ? 0x80000000 - others : 1;
    __threadfence();
    const unsigned before = atomicAdd(reinterpret_cast<unsigned*>(counter), share);
    while ((before ^ *reinterpret_cast<volatile unsigned*>(counter)) >> 31 == 0) {
    }
    __threadfence();
  }
  __syncthreads();
}

//= cluster_barrier
__device__ __forceinline__ void cluster_barrier() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

//= copy_from_block
// From the same place in the shared memory of another block of the cluster.
template <class T>
__device__ __forceinline__ void copy_from_block(T* to, const T* from, unsigned rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(from) : "r"(rank));
  *to = *from;
}

//= report_bad_index
// A CUDA graph cannot wait to read a status, and passes none. NDEBUG must not remove the assertion.
extern "C" __device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);
__device__ __forceinline__ void report_bad_index(int* status, int report) {
  if (status == nullptr) __assertfail("an index is out of range, or a check has failed", "fusescope", 0, "", 1);
  *status = report;
}

//= magic_zero
// A 0 that neither compiler stage can prove, so that addresses are recomputed and not kept in registers.
__device__ __forceinline__ int magic_zero() {
  int zero;
  asm volatile("{ .reg .u32 bytes; mov.u32 bytes, %%dynamic_smem_size; shr.u32 %0, bytes, 30; }" : "=r"(zero));
  return zero;
}
