// The parts of C++'s standard library that device code uses. prelude.h includes it.
#pragma once

namespace mk {
template <class T>
struct Unqualified {
  using without_const = T;
  using type = T;
};
template <class T>
struct Unqualified<const T> : Unqualified<T> {};
template <class T>
struct Unqualified<volatile T> : Unqualified<T> {
  using without_const = volatile T;
};
template <class T>
struct Unqualified<const volatile T> : Unqualified<volatile T> {};
template <class T>
struct Referred {
  using type = T;
};
template <class T>
struct Referred<T&> : Referred<T> {};
template <class T>
struct Referred<T&&> : Referred<T> {};
template <class T>
T decayed(T value);
}  // namespace mk

namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t,
    ::uint64_t;
using ::size_t, ::ptrdiff_t, ::uintptr_t;

template <class T, T V>
struct integral_constant {
  static constexpr T value = V;
  constexpr operator T() const { return V; }
};
using true_type = integral_constant<bool, true>;
using false_type = integral_constant<bool, false>;
template <class A, class B>
struct is_same : false_type {};
template <class A>
struct is_same<A, A> : true_type {};
template <class A, class B>
constexpr bool is_same_v = is_same<A, B>::value;
template <bool C, class A, class B>
struct conditional {
  using type = A;
};
template <class A, class B>
struct conditional<false, A, B> {
  using type = B;
};
template <bool C, class A, class B>
using conditional_t = typename conditional<C, A, B>::type;
template <bool C, class T = void>
struct enable_if {};
template <class T>
struct enable_if<true, T> {
  using type = T;
};
template <bool C, class T = void>
using enable_if_t = typename enable_if<C, T>::type;

template <class T>
using remove_const_t = typename mk::Unqualified<T>::without_const;
template <class T>
using remove_cv_t = typename mk::Unqualified<T>::type;
template <class T>
using remove_reference_t = typename mk::Referred<T>::type;
template <class T>
using decay_t = decltype(mk::decayed(*(remove_reference_t<T>*)nullptr));

template <class T, class... Types>
constexpr bool _is_one_of = (is_same_v<remove_cv_t<T>, Types> || ...);
template <class T>
constexpr bool is_floating_point_v = _is_one_of<T, float, double>;
template <class T>
constexpr bool is_signed_v =
    _is_one_of<T, char, signed char, short, int, long, long long, float, double>;
template <class T>
constexpr bool is_integral_v =
    _is_one_of<T, bool, unsigned char, unsigned short, unsigned, unsigned long,
               unsigned long long> ||
    (is_signed_v<T> && !is_floating_point_v<T>);
template <class T>
constexpr bool is_arithmetic_v = is_integral_v<T> || is_floating_point_v<T>;
template <class T>
using is_floating_point = integral_constant<bool, is_floating_point_v<T>>;
template <class T>
using is_signed = integral_constant<bool, is_signed_v<T>>;
template <class T>
using is_integral = integral_constant<bool, is_integral_v<T>>;

// The empty pack makes it lose to a source's own after `using namespace std`.
template <class T, class... None>
MK_HOST_ONLY("write min(max(x, low), high)")
constexpr T clamp(T x, T low, T high, None...) {
  return x < low ? low : high < x ? high : x;
}
template <class T>
MK_HOST_ONLY("swap through a third variable")
void swap(T& a, T& b) {
  T kept = a;
  a = b;
  b = kept;
}

template <class T>
struct numeric_limits;
#define MK_LIMIT(T, NAME, VALUE)                                     \
  MK_HOST_ONLY("write a macro such as FLT_MAX, INT_MAX or INFINITY") \
  static constexpr T NAME() {                                        \
    return VALUE;                                                    \
  }
#define MK_LIMITS(T, LOWEST, MIN, MAX, EPSILON, INF) \
  template <>                                        \
  struct numeric_limits<T> {                         \
    MK_LIMIT(T, lowest, LOWEST)                      \
    MK_LIMIT(T, min, MIN)                            \
    MK_LIMIT(T, max, MAX)                            \
    MK_LIMIT(T, epsilon, EPSILON)                    \
    MK_LIMIT(T, infinity, INF)                       \
    MK_LIMIT(T, quiet_NaN, INF ? NAN : 0)            \
  };
MK_LIMITS(float, -FLT_MAX, FLT_MIN, FLT_MAX, FLT_EPSILON, INFINITY)
MK_LIMITS(double, -DBL_MAX, DBL_MIN, DBL_MAX, DBL_EPSILON, INFINITY)
MK_LIMITS(int8_t, INT8_MIN, INT8_MIN, INT8_MAX, 0, 0)
MK_LIMITS(uint8_t, 0, 0, UINT8_MAX, 0, 0)
MK_LIMITS(int16_t, INT16_MIN, INT16_MIN, INT16_MAX, 0, 0)
MK_LIMITS(uint16_t, 0, 0, UINT16_MAX, 0, 0)
MK_LIMITS(int, INT_MIN, INT_MIN, INT_MAX, 0, 0)
MK_LIMITS(unsigned, 0, 0, UINT_MAX, 0, 0)
MK_LIMITS(long long, LLONG_MIN, LLONG_MIN, LLONG_MAX, 0, 0)
#undef MK_LIMITS
#undef MK_LIMIT
}  // namespace std
