// The 8-bit floats E4M3 and E5M2, alone and packed in twos and fours. They are only
// stored and converted. A constructor stops at the largest finite number.
#pragma once
#include "cuda_bf16.h"
#include "cuda_fp16.h"

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

#define MK_TO_FP8(NAME, T, PAIR_NAME, Pair, Number)                                \
  inline __nv_fp8_storage_t __nv_cvt_##NAME##_to_fp8(                              \
      T x, __nv_saturation_t saturation, __nv_fp8_interpretation_t format) {       \
    return mk_double_to_fp8(double(Number(x)), format == __NV_E5M2,                \
                            saturation == __NV_SATFINITE);                         \
  }                                                                                \
  inline __nv_fp8x2_storage_t __nv_cvt_##PAIR_NAME##_to_fp8x2(                     \
      Pair pair, __nv_saturation_t saturation, __nv_fp8_interpretation_t format) { \
    return __nv_cvt_##NAME##_to_fp8(T{pair.x}, saturation, format) |               \
           __nv_cvt_##NAME##_to_fp8(T{pair.y}, saturation, format) << 8;           \
  }
MK_TO_FP8(double, double, double2, double2, double)
MK_TO_FP8(float, float, float2, float2, float)
MK_TO_FP8(halfraw, __half_raw, halfraw2, __half2_raw, __half)
MK_TO_FP8(bfloat16raw, __nv_bfloat16_raw, bfloat16raw2, __nv_bfloat162_raw,
          __nv_bfloat16)

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t x,
                                          __nv_fp8_interpretation_t format) {
  return {mk_float_to_half(mk_fp8_to_float(x, format == __NV_E5M2))};
}
inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t x,
                                              __nv_fp8_interpretation_t format) {
  return {__nv_cvt_fp8_to_halfraw(x, format).x,
          __nv_cvt_fp8_to_halfraw(x >> 8, format).x};
}

namespace mk {
template <__nv_fp8_interpretation_t kFormat>
struct Fp8 {
  __nv_fp8_storage_t __x;
  Fp8() = default;
  explicit Fp8(double x) : __x(__nv_cvt_double_to_fp8(x, __NV_SATFINITE, kFormat)) {}
  explicit Fp8(float x) : Fp8(double(x)) {}
  explicit Fp8(__half x) : Fp8(float(x)) {}
  explicit Fp8(__nv_bfloat16 x) : Fp8(float(x)) {}
  template <class T, class = IfInteger<T, T>>
  explicit Fp8(T x) : Fp8(double(x)) {}
  explicit operator float() const { return mk_fp8_to_float(__x, kFormat == __NV_E5M2); }
  explicit operator double() const { return float(*this); }
  explicit operator __half() const { return float(*this); }
  explicit operator __nv_bfloat16() const { return float(*this); }
  template <class T, class = IfInteger<T, T>>
  explicit operator T() const {
    return T(__half(float(*this)));
  }
};

template <__nv_fp8_interpretation_t kFormat>
struct Fp8x2 {
  __nv_fp8x2_storage_t __x;
  Fp8x2() = default;
  explicit Fp8x2(double2 v)
      : __x(__nv_cvt_double2_to_fp8x2(v, __NV_SATFINITE, kFormat)) {}
  explicit Fp8x2(float2 v) : Fp8x2(double2{v.x, v.y}) {}
  explicit Fp8x2(__half2 v) : Fp8x2(__half22float2(v)) {}
  explicit Fp8x2(__nv_bfloat162 v) : Fp8x2(__bfloat1622float2(v)) {}
  explicit operator __half2() const { return __nv_cvt_fp8x2_to_halfraw2(__x, kFormat); }
  explicit operator float2() const { return __half22float2(__half2(*this)); }
};

template <__nv_fp8_interpretation_t kFormat>
struct Fp8x4 {
  __nv_fp8x4_storage_t __x;
  Fp8x4() = default;
  explicit Fp8x4(double4 v) { join(double2{v.x, v.y}, double2{v.z, v.w}); }
  explicit Fp8x4(float4 v) { join(float2{v.x, v.y}, float2{v.z, v.w}); }
  explicit Fp8x4(__half2 low, __half2 high) { join(low, high); }
  explicit Fp8x4(__nv_bfloat162 low, __nv_bfloat162 high) { join(low, high); }
  explicit operator float4() const {
    __nv_fp8x4_storage_t bytes = __x;
    auto at = [=](int i) {
      return mk_fp8_to_float(bytes >> 8 * i, kFormat == __NV_E5M2);
    };
    return {at(0), at(1), at(2), at(3)};
  }

 private:
  template <class Pair>
  void join(Pair low, Pair high) {
    __x = Fp8x2<kFormat>(low).__x | unsigned(Fp8x2<kFormat>(high).__x) << 16;
  }
};
}  // namespace mk

#define MK_FP8(NAME, BASE, FORMAT) \
  struct NAME : mk::BASE<FORMAT> { \
    using BASE::BASE;              \
  };
MK_FP8(__nv_fp8_e4m3, Fp8, __NV_E4M3)
MK_FP8(__nv_fp8_e5m2, Fp8, __NV_E5M2)
MK_FP8(__nv_fp8x2_e4m3, Fp8x2, __NV_E4M3)
MK_FP8(__nv_fp8x2_e5m2, Fp8x2, __NV_E5M2)
MK_FP8(__nv_fp8x4_e4m3, Fp8x4, __NV_E4M3)
MK_FP8(__nv_fp8x4_e5m2, Fp8x4, __NV_E5M2)
