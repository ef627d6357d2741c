// Everyday code that CUDA's own overloads do not cover, such as max(x, 0) on a float.
// Both back ends get it from here, so it means the same on both. Each template takes
// only the types that CUDA's own functions leave out.
#pragma once

namespace mk {
// CUDA's overloads of min and max mix types only within one of these families.
enum Family { kNoNumber, kInt, kLong, kLongLong, kReal, kNarrowReal };
template <class T>
struct FamilyOf
    : std::integral_constant<Family, __is_enum(T) ? (sizeof(T) > 4 ? kLongLong : kInt)
                                                  : kNoNumber> {};
template <class T>
constexpr Family family = FamilyOf<T>::value;
#define MK_FAMILY(T, FAMILY) \
  template <>                \
  struct FamilyOf<T> : std::integral_constant<Family, FAMILY> {};
#define MK_INTEGERS(T, FAMILY) \
  MK_FAMILY(signed T, FAMILY)  \
  MK_FAMILY(unsigned T, FAMILY)
MK_FAMILY(bool, kInt)
MK_FAMILY(char, kInt)
MK_INTEGERS(char, kInt)
MK_INTEGERS(short, kInt)
MK_INTEGERS(int, kInt)
MK_INTEGERS(long, kLong)
MK_INTEGERS(long long, kLongLong)
MK_FAMILY(float, kReal)
MK_FAMILY(double, kReal)
MK_FAMILY(__half, kNarrowReal)
MK_FAMILY(__nv_bfloat16, kNarrowReal)
#undef MK_INTEGERS
#undef MK_FAMILY

template <class T>
constexpr bool is_integer = family<T> >= kInt && family<T> <= kLongLong;
template <class T>
constexpr bool is_real = family<T> == kReal;
template <class T>
constexpr bool is_narrow = family<T> == kNarrowReal;
template <class T>
constexpr bool is_plain = is_integer<T> || is_real<T>;
template <class T>
constexpr bool is_narrow_pair =
    std::is_same_v<T, __half2> || std::is_same_v<T, __nv_bfloat162>;
template <class... T>
constexpr bool are_numbers = ((family<T> != kNoNumber) && ...);
template <bool Condition>
using When = std::enable_if_t<Condition, int>;

// The type that mixed arguments of a math function are converted to: float, unless one
// is a double or all are integers.
template <class... T>
using Real =
    std::conditional_t<(std::is_same_v<T, double> || ...) || (is_integer<T> && ...),
                       double, float>;

// As fminf and fmaxf: a NaN loses, and -0 is less than +0.
template <class T>
constexpr T lesser(T a, T b) {
  return a == b && a == 0 ? -(-a - b) : a < b || b != b ? a : b;
}
template <class T>
constexpr T greater(T a, T b) {
  return a == b && a == 0 ? a + b : a > b || b != b ? a : b;
}
template <class A, class B>
using Common = decltype(A() + B());

// int64_t is a long to nvcc on Linux and a long long here, so a mix of those two gets
// no warning.
template <class A, class B>
constexpr bool are_long = (family<A> == kLong && family<B> == kLongLong) ||
                          (family<A> == kLongLong && family<B> == kLong);
template <class A, class B>
constexpr bool are_mixed = is_plain<A> && is_plain<B> && family<A> != family<B>;

// nvcc takes two of one real type, or a float16 beside a real.
template <class A, class B>
constexpr bool is_real_pair = (is_real<A> && (std::is_same_v<A, B> || is_narrow<B>)) ||
                              (is_narrow<A> && is_real<B>);

// What __ldg and its relatives take: numbers but for bool, and vectors of two or four.
template <class T>
constexpr bool takes_cache_hints =
    (Scalars<T>::kind != 'V' && Scalars<T>::kind != 'b' && !__is_enum(T) &&
     sizeof(T) % 3 != 0) ||
    std::is_same_v<T, longlong2> || std::is_same_v<T, ulonglong2>;
template <class T>
constexpr bool is_compound =
    family<T> == kNoNumber && !is_narrow_pair<T> && sizeof(T) <= 8;

template <class T>
unsigned long long bits_of(T value) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}
template <class T>
T with_bits(T value, unsigned long long bits) {
  memcpy(&value, &bits, sizeof value);
  return value;
}
}  // namespace mk

#define MK_ONE_TYPE \
  MK_LENIENT(       \
      "Give the arguments one type: for a float, write 0.0f and not 0, or cast one")
#define MK_TO_FLOAT MK_LENIENT("Convert the argument with float(x) first")

#ifdef MK_CONSTANT_MIN_MAX
#define MK_EXTREME(NAME, PICK)                                                  \
  template <class A, class B, mk::When<mk::is_plain<A> && mk::is_plain<B>> = 0> \
  constexpr mk::Common<A, B> NAME(A a, B b) {                                   \
    return mk::PICK<mk::Common<A, B>>(a, b);                                    \
  }
template <class T>
constexpr auto abs(T x) {
  return x < T(0) ? -x : +x;
}
#elif defined(MK_STRICT)
#define MK_EXTREME(NAME, PICK)
#else
#define MK_EXTREME(NAME, PICK)                                        \
  template <class A, class B, mk::When<mk::are_long<A, B>> = 0>       \
  mk::Common<A, B> NAME(A a, B b) {                                   \
    return mk::PICK<mk::Common<A, B>>(a, b);                          \
  }                                                                   \
  template <class A, class B,                                         \
            mk::When<mk::are_mixed<A, B> && !mk::are_long<A, B>> = 0> \
  MK_ONE_TYPE mk::Common<A, B> NAME(A a, B b) {                       \
    return mk::PICK<mk::Common<A, B>>(a, b);                          \
  }
#endif
MK_EXTREME(min, lesser)
MK_EXTREME(max, greater)

// The empty pack makes these lose to CUDA's own after `using namespace std`. The first
// is for std::max<float>(x, 0).
#define MK_STD_EXTREME(NAME, PICK)                                           \
  template <class T, class... None, mk::When<mk::is_plain<T>> = 0>           \
  MK_HOST_ONLY("leave out the std::")                                        \
  constexpr T NAME(std::enable_if_t<true, T> a, std::enable_if_t<true, T> b, \
                   None...) {                                                \
    return mk::PICK(a, b);                                                   \
  }                                                                          \
  template <int = 0, class A, class B, class... None,                        \
            mk::When<mk::is_plain<A> && mk::is_plain<B>> = 0>                \
  MK_HOST_ONLY("leave out the std::")                                        \
  constexpr mk::Common<A, B> NAME(A a, B b, None...) {                       \
    return mk::PICK<mk::Common<A, B>>(a, b);                                 \
  }
namespace std {
MK_STD_EXTREME(min, lesser)
MK_STD_EXTREME(max, greater)
}  // namespace std

// With MK_STRICT the rest is left out, for a source whose own templates would clash
// with it.
#ifndef MK_STRICT
#define MK_OF_INTEGER(NAME)                           \
  template <class T, mk::When<mk::is_integer<T>> = 0> \
  MK_TO_FLOAT auto NAME(T x) {                        \
    return NAME(double(x));                           \
  }
#define MK_OF_ANY(NAME)                              \
  MK_OF_INTEGER(NAME)                                \
  template <class T, mk::When<mk::is_narrow<T>> = 0> \
  MK_TO_FLOAT auto NAME(T x) {                       \
    return NAME(float(x));                           \
  }
MK_OF_ANY(exp)
MK_OF_ANY(exp2)
MK_OF_ANY(expm1)
MK_OF_ANY(log)
MK_OF_ANY(log2)
MK_OF_ANY(log10)
MK_OF_ANY(log1p)
MK_OF_ANY(sin)
MK_OF_ANY(cos)
MK_OF_ANY(tan)
MK_OF_ANY(asin)
MK_OF_ANY(acos)
MK_OF_ANY(atan)
MK_OF_ANY(sinh)
MK_OF_ANY(cosh)
MK_OF_ANY(tanh)
MK_OF_ANY(asinh)
MK_OF_ANY(acosh)
MK_OF_ANY(atanh)
MK_OF_ANY(erf)
MK_OF_ANY(erfc)
MK_OF_ANY(lgamma)
MK_OF_ANY(tgamma)
MK_OF_ANY(sqrt)
MK_OF_ANY(cbrt)
MK_OF_ANY(fabs)
MK_OF_ANY(floor)
MK_OF_ANY(ceil)
MK_OF_ANY(trunc)
MK_OF_ANY(round)
MK_OF_ANY(rint)
MK_OF_ANY(nearbyint)
MK_OF_ANY(lrint)
MK_OF_ANY(lround)
MK_OF_ANY(isnan)
MK_OF_ANY(isinf)
MK_OF_ANY(isfinite)
MK_OF_ANY(signbit)
MK_OF_INTEGER(rsqrt)
MK_OF_INTEGER(exp10)
MK_OF_INTEGER(normcdf)
MK_OF_INTEGER(sinpi)
MK_OF_INTEGER(cospi)

#ifndef MK_CONSTANT_MIN_MAX
template <class T, mk::When<mk::is_narrow<T>> = 0>
MK_TO_FLOAT float abs(T x) {
  return fabsf(float(x));
}
template <class T, mk::When<mk::is_integer<T> && mk::Scalars<T>::kind == 'u' &&
                            sizeof(T) >= 4> = 0>
MK_LENIENT(
    "This number is unsigned, so it is never negative: cast to int before you subtract")
T abs(T x) {
  return x;
}
#endif
template <class T, mk::When<mk::is_integer<T> || mk::is_narrow<T>> = 0>
MK_TO_FLOAT mk::Real<T> ldexp(T x, int exponent) {
  return ldexp(mk::Real<T>(x), exponent);
}

#define MK_OF_TWO(MARK, NAME, ...)                                                  \
  template <class A, class B, mk::When<mk::are_numbers<A, B> && (__VA_ARGS__)> = 0> \
  MARK mk::Real<A, B> NAME(A a, B b) {                                              \
    return NAME(mk::Real<A, B>(a), mk::Real<A, B>(b));                              \
  }
#define MK_OF_MIXED(NAME) MK_OF_TWO(MK_ONE_TYPE, NAME, !mk::is_real_pair<A, B>)
MK_OF_MIXED(fmax)
MK_OF_MIXED(fmin)
MK_OF_MIXED(fmod)
MK_OF_MIXED(atan2)
MK_OF_MIXED(hypot)
MK_OF_MIXED(fdim)
MK_OF_MIXED(remainder)
MK_OF_TWO(MK_TO_FLOAT, min,
          (mk::is_narrow<A> || mk::is_narrow<B>) && !mk::is_real<A> && !mk::is_real<B>)
MK_OF_TWO(MK_TO_FLOAT, max,
          (mk::is_narrow<A> || mk::is_narrow<B>) && !mk::is_real<A> && !mk::is_real<B>)
MK_OF_TWO(MK_ONE_TYPE, copysign,
          !mk::is_real_pair<A, B> && !(mk::is_real<A> && mk::is_real<B>))
// nvcc takes any two plain numbers for pow, and NVRTC does not.
MK_OF_TWO(, pow,
          mk::is_real<A> || mk::is_real<B> || (mk::is_integer<A> && mk::is_integer<B>))
MK_OF_TWO(MK_TO_FLOAT, pow,
          !mk::is_real<A> && !mk::is_real<B> && (mk::is_narrow<A> || mk::is_narrow<B>))
template <class A, class B, class C, class R = mk::Real<A, B, C>,
          mk::When<mk::are_numbers<A, B, C> &&
                   (mk::is_integer<A> || mk::is_integer<B> || mk::is_integer<C> ||
                    (mk::is_narrow<A> && mk::is_narrow<B> && mk::is_narrow<C>))> = 0>
MK_ONE_TYPE R fma(A a, B b, C c) {
  return fma(R(a), R(b), R(c));
}

#define MK_ACCUMULATE(OPERATOR)                                                  \
  template <class T, class H, mk::When<mk::is_plain<T> && mk::is_narrow<H>> = 0> \
  MK_LENIENT("Convert the 16-bit number with float(x) first")                    \
  T& operator OPERATOR(T& sum, const H& x) {                                     \
    return sum OPERATOR float(x);                                                \
  }
MK_ACCUMULATE(+=)
MK_ACCUMULATE(-=)
MK_ACCUMULATE(*=)
MK_ACCUMULATE(/=)
template <class A, class B, class H = std::conditional_t<mk::is_narrow<A>, A, B>,
          mk::When<(mk::is_narrow<A> && mk::is_plain<B>) ||
                   (mk::is_plain<A> && mk::is_narrow<B>)> = 0>
MK_LENIENT("Give both arguments the 16-bit type")
H __hadd(A a, B b) {
  return H(a) + H(b);
}
template <class T, mk::When<mk::is_narrow_pair<T>> = 0>
MK_LENIENT("CUDA's name for it is __h2div")
T __hdiv2(T a, T b) {
  return a / b;
}

#define MK_BY_FIELD                                                                   \
  MK_LENIENT(                                                                         \
      "A warp exchanges only numbers: pass one field at a time, such as .x and then " \
      ".y")
#define MK_SHUFFLE_COMPOUND(NAME)                                             \
  template <class T, mk::When<mk::is_compound<T>> = 0>                        \
  MK_BY_FIELD T NAME(unsigned mask, T value, int lane, int width = 32) {      \
    return mk::with_bits(value, NAME(mask, mk::bits_of(value), lane, width)); \
  }                                                                           \
  template <class T, mk::When<__is_enum(T) && sizeof(T) <= 4> = 0>            \
  T NAME(unsigned mask, T value, int lane, int width = 32) {                  \
    return T(NAME(mask, int(value), lane, width));                            \
  }
MK_SHUFFLE_COMPOUND(__shfl_sync)
MK_SHUFFLE_COMPOUND(__shfl_xor_sync)
MK_SHUFFLE_COMPOUND(__shfl_up_sync)
MK_SHUFFLE_COMPOUND(__shfl_down_sync)
#if __CUDA_ARCH__ >= 700
template <class T, mk::When<!mk::is_plain<T> && sizeof(T) <= 8> = 0>
MK_BY_FIELD unsigned __match_any_sync(unsigned mask, T value) {
  return __match_any_sync(mask, mk::bits_of(value));
}
template <class T, mk::When<!mk::is_plain<T> && sizeof(T) <= 8> = 0>
MK_BY_FIELD unsigned __match_all_sync(unsigned mask, T value, int* all_same) {
  return __match_all_sync(mask, mk::bits_of(value), all_same);
}
#endif

#define MK_NO_HINT \
  MK_LENIENT("A cache hint cannot be used with this type: use a plain access")
#define MK_PLAIN_LOAD(NAME)                                   \
  template <class T, mk::When<!mk::takes_cache_hints<T>> = 0> \
  MK_NO_HINT auto NAME(const T* address) {                    \
    return *address;                                          \
  }
#define MK_PLAIN_STORE(NAME)                                          \
  template <class T, mk::When<!mk::takes_cache_hints<T>> = 0>         \
  MK_NO_HINT void NAME(T* address, std::enable_if_t<true, T> value) { \
    *address = value;                                                 \
  }
MK_PLAIN_LOAD(__ldg)
MK_PLAIN_LOAD(__ldca)
MK_PLAIN_LOAD(__ldcg)
MK_PLAIN_LOAD(__ldcs)
MK_PLAIN_LOAD(__ldlu)
MK_PLAIN_LOAD(__ldcv)
MK_PLAIN_STORE(__stwb)
MK_PLAIN_STORE(__stcg)
MK_PLAIN_STORE(__stcs)
MK_PLAIN_STORE(__stwt)
#endif

// The ones that CUDA has. They stand here because they need the same test of a type.
#ifdef MK_CPU
#define MK_LOAD(NAME)                                        \
  template <class T, mk::When<mk::takes_cache_hints<T>> = 0> \
  T NAME(const T* address) {                                 \
    return *address;                                         \
  }
#define MK_STORE(NAME)                                       \
  template <class T, mk::When<mk::takes_cache_hints<T>> = 0> \
  void NAME(T* address, mk::Same<T> value) {                 \
    *address = value;                                        \
  }
MK_LOAD(__ldg)
MK_LOAD(__ldca)
MK_LOAD(__ldcg)
MK_LOAD(__ldcs)
MK_LOAD(__ldlu)
MK_LOAD(__ldcv)
MK_STORE(__stwb)
MK_STORE(__stcg)
MK_STORE(__stcs)
MK_STORE(__stwt)
#endif
