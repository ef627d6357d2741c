// The rest of mk_ptx.h: the instructions that a tensor-core kernel seldom has.
// Compiling them takes time, so compiler.py leaves them out of a source that has none.
#pragma once

namespace mk {
MK_CALLED float mk_ptx_rounded(double x, NumberType format, Rounding way,
                               int stays_finite) {
  constexpr int kExponentBits[] = {5, 8, 8, 8, 4, 5};
  constexpr int kMantissaBits[] = {10, 7, 10, 23, 3, 2};
  if (format == kE4m3 || format == kE5m2)
    return mk_fp8_to_float(mk_double_to_fp8(x, format == kE5m2, true), format == kE5m2);
  return mk_rounded(x, kExponentBits[format], kMantissaBits[format], way, stays_finite);
}

MK_PTX __ptx_mma_of_integers(u64 a0, u64 a1, u64 a2, u64 a3, u64 b0, u64 b1, u64 c0,
                             u64 c1, u64 c2, u64 c3, u64 m, u64 k, u64 a_format,
                             u64 b_format, u64 saturates, u64 line) {
  uint4 products =
      __ptx_mma(a0, a1, a2, a3, b0, b1, 0, 0, 0, 0, m, k, a_format, b_format, 0, line);
  return {mk_integer_sum(c0, __uint_as_float(products.x), saturates),
          mk_integer_sum(c1, __uint_as_float(products.y), saturates),
          mk_integer_sum(c2, __uint_as_float(products.z), saturates),
          mk_integer_sum(c3, __uint_as_float(products.w), saturates)};
}

MK_PTX __ptx_stmatrix(u64 r0, u64 r1, u64 r2, u64 r3, u64 address, u64 squares,
                      u64 transposed, u64 line) {
  MatrixRow own = {{}, {unsigned(r0), unsigned(r1), unsigned(r2), unsigned(r3)}};
  Meeting meeting = meet(~0u, &own);
  if (meeting.present != ~0u)
    mk_import_mk_fail("stmatrix, which needs all 32 lanes of a warp, failed", line);
  if (lane() == mk_context.first_lane)
    mk_deal_rows(meeting, squares, transposed, false);
  if (lane() < 8 * squares) *(uint4*)address = own.row;
  return {};
}
MK_PTX __ptx_movmatrix(u64 pair) {
  Meeting meeting = meet(~0u, unsigned(pair));
  int row = lane() / 4;
  int first = lane() % 4 * 8 + row / 2;
  unsigned low = meeting.from<unsigned>(first) >> row % 2 * 16;
  unsigned high = meeting.from<unsigned>(first + 4) >> row % 2 * 16;
  return {(low & 0xffff) | high << 16};
}

// `bounds` has the last lane to read, and from bit 8 on, the bits of a lane's number
// that stay the same. The second result says whether there was a lane to read.
MK_PTX __ptx_shfl(u64 value, u64 operand, u64 bounds, u64 mask, u64 way) {
  enum { kFromBelow, kFromAbove, kButterfly };
  int own = lane();
  int step = operand % 32;
  int fixed = bounds >> 8 & 31;
  int last = (own & fixed) | (bounds & 31 & ~fixed);
  int source = (own & fixed) | (step & ~fixed);
  if (way == kFromBelow) source = own - step;
  if (way == kFromAbove) source = own + step;
  if (way == kButterfly) source = own ^ step;
  bool has_source = way == kFromBelow ? source >= last : source <= last;
  Meeting meeting = meet(mask, unsigned(value));
  return {meeting.from<unsigned>(has_source ? source : own), has_source};
}
MK_PTX __ptx_syncthreads() {
  __syncthreads();
  return {};
}
MK_PTX __ptx_syncwarp(u64 mask) {
  __syncwarp(mask);
  return {};
}
MK_PTX __ptx_fence(u64 for_all_blocks) {
  mk_import_mk_fence(for_all_blocks);
  return {};
}
MK_PTX __ptx_pause() {
  __nanosleep(0);
  return {};
}
MK_PTX __ptx_trap(u64 line) {
  __trap(line);
  return {};
}
MK_PTX __ptx_special_register(u64 which) {
  unsigned own = 1u << lane();
  unsigned values[] = {threadIdx.x,
                       threadIdx.y,
                       threadIdx.z,
                       blockDim.x,
                       blockDim.y,
                       blockDim.z,
                       blockIdx.x,
                       blockIdx.y,
                       blockIdx.z,
                       gridDim.x,
                       gridDim.y,
                       gridDim.z,
                       mk_context.thread % 32,
                       mk_context.thread / 32,
                       own,
                       own - 1,
                       2 * own - 1,
                       ~(2 * own - 1),
                       ~(own - 1)};
  return {values[which]};
}

// Adds one 16-bit float, or two.
MK_PTX __ptx_atomic_add_16(u64 address, u64 values, u64 is_bfloat16, u64 count) {
  NumberType format = is_bfloat16 ? kBf16 : kF16;
  unsigned olds = 0;
  for (int i = 0; i < count; i++) {
    float value = mk_bits_to_float(values >> 16 * i, format);
    auto add = [=](unsigned short old) {
      return mk_float_to_bits(mk_bits_to_float(old, format) + value, format);
    };
    olds |= unsigned(atomic_update((unsigned short*)address + i, add)) << 16 * i;
  }
  return {olds};
}

// A field of bits, cut off at the word's top. Its sign is its own highest bit.
MK_PTX __ptx_bfe(u64 word, u64 start, u64 length, u64 is_signed) {
  long long extended = is_signed ? (long long)int(word) : word;
  int width = umin(length % 256, 32);
  if (!width) return {};
  u64 at_the_top = u64(extended >> umin(start % 256, 32)) << (64 - width);
  if (is_signed) return {unsigned((long long)at_the_top >> (64 - width))};
  return {unsigned(at_the_top >> (64 - width))};
}
MK_PTX __ptx_bfi(u64 field, u64 word, u64 start, u64 length) {
  int shift = umin(start % 256, 32);
  u64 mask = ((1ull << umin(length % 256, 32)) - 1) << shift;
  return {unsigned((word & ~mask) | (field << shift & mask))};
}
MK_PTX __ptx_shf(u64 low, u64 high, u64 distance, u64 goes_left, u64 clamps) {
  unsigned by = clamps ? distance : distance % 32;
  return {goes_left ? __funnelshift_lc(low, high, by)
                    : __funnelshift_rc(low, high, by)};
}
MK_PTX __ptx_dp4a(u64 a, u64 b, u64 sum, u64 a_is_signed, u64 b_is_signed) {
  for (int at = 0; at < 32; at += 8) {
    int x = a_is_signed ? (signed char)(a >> at) : (unsigned char)(a >> at);
    int y = b_is_signed ? (signed char)(b >> at) : (unsigned char)(b >> at);
    sum += x * y;
  }
  return {unsigned(sum)};
}
MK_PTX __ptx_popc(u64 word) {
  return {unsigned(__popc(word))};
}
MK_PTX __ptx_clz(u64 word) {
  return {unsigned(__clz(word))};
}
MK_PTX __ptx_brev(u64 word) {
  return {__brev(word)};
}

#define MK_PTX_BINARY(NAME, ...)                   \
  MK_CALLED float __ptx_##NAME(float x, float y) { \
    return __VA_ARGS__;                            \
  }
MK_PTX_UNARY(neg, -x)
MK_PTX_UNARY(abs, fabsf(x))
MK_PTX_UNARY(rcp, 1 / x)
MK_PTX_UNARY(sqrt, sqrtf(x))
MK_PTX_UNARY(rsqrt, rsqrtf(x))
MK_PTX_UNARY(lg2, log2f(x))
MK_PTX_UNARY(sin, __sinf(x))
MK_PTX_UNARY(cos, __cosf(x))
MK_PTX_UNARY(tanh, tanhf(x))
MK_PTX_UNARY(sat, __saturatef(x))
MK_PTX_UNARY(relu, x <= 0 ? 0 : x)
MK_PTX_UNARY(flushed_half, fabsf(x) < 0x1p-14f ? copysignf(0, x) : x)
MK_PTX_BINARY(min, fminf(x, y))
MK_PTX_BINARY(max, fmaxf(x, y))
MK_PTX_BINARY(min_or_nan, x != x || y != y ? x + y : fminf(x, y))
MK_PTX_BINARY(max_or_nan, x != x || y != y ? x + y : fmaxf(x, y))
MK_PTX_BINARY(copysign, copysignf(y, x))
MK_CALLED float __ptx_fma(float a, float b, float c) {
  return fmaf(a, b, c);
}
MK_CALLED float __ptx_fma_of_half(float a, float b, float c) {
  return round_to_odd(double(a) * b + c);
}
}  // namespace mk
