// Complex numbers, as a float2 or a double2.
#pragma once

// F ends the names of the functions: f for floats, and nothing for doubles.
#define MK_COMPLEX(C, T, F)                                                \
  typedef T##2 C;                                                          \
  inline C make_##C(T real, T imaginary) {                                 \
    return {real, imaginary};                                              \
  }                                                                        \
  inline T cuCreal##F(C a) {                                               \
    return a.x;                                                            \
  }                                                                        \
  inline T cuCimag##F(C a) {                                               \
    return a.y;                                                            \
  }                                                                        \
  inline T cuCabs##F(C a) {                                                \
    return hypot##F(a.x, a.y);                                             \
  }                                                                        \
  inline C cuConj##F(C a) {                                                \
    return {a.x, -a.y};                                                    \
  }                                                                        \
  inline C cuCadd##F(C a, C b) {                                           \
    return {a.x + b.x, a.y + b.y};                                         \
  }                                                                        \
  inline C cuCsub##F(C a, C b) {                                           \
    return {a.x - b.x, a.y - b.y};                                         \
  }                                                                        \
  inline C cuCmul##F(C a, C b) {                                           \
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};                 \
  }                                                                        \
  inline C cuCfma##F(C a, C b, C c) {                                      \
    return cuCadd##F(cuCmul##F(a, b), c);                                  \
  }                                                                        \
  inline C cuCdiv##F(C a, C b) {                                           \
    T size = cuCabs##F(b); /* Dividing twice keeps its square in range. */ \
    C product = cuCmul##F(a, {b.x / size, -b.y / size});                   \
    return {product.x / size, product.y / size};                           \
  }

MK_DEVICE_CODE_BEGINS
MK_COMPLEX(cuFloatComplex, float, f)
MK_COMPLEX(cuDoubleComplex, double, )
typedef cuFloatComplex cuComplex;

inline cuComplex make_cuComplex(float real, float imaginary) {
  return {real, imaginary};
}
inline cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex a) {
  return {a.x, a.y};
}
inline cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex a) {
  return {float(a.x), float(a.y)};
}
MK_DEVICE_CODE_ENDS
