// The PTX instructions that the CPU device has. The folder ptx writes the simple ones
// in IR, and turns the others into calls of the functions here.
#pragma once
#include "cuda_pipeline.h"
#include "mk_convert.h"
#include "mk_multiply.h"

#define MK_CALLED extern "C" __device__ __attribute__((used))
// Such a function takes the bits of the inputs, and returns those of the outputs.
#define MK_PTX MK_CALLED uint4

namespace mk {
// In the order of FORMATS in floats.py.
enum NumberType { kF16, kBf16, kTf32, kF32, kE4m3, kE5m2, kS8, kU8 };

// The number in the low bits of a register.
MK_CALLED float mk_bits_to_float(unsigned bits, NumberType format) {
  if (format == kF16) return mk_half_to_float(bits);
  if (format == kBf16) return mk_bfloat16_to_float(bits);
  if (format == kS8) return (signed char)bits;
  if (format == kU8) return (unsigned char)bits;
  if (format == kTf32) return __uint_as_float(bits & 0xffffe000);
  return mk_fp8_to_float(bits, format == kE5m2);
}
MK_CALLED unsigned mk_float_to_bits(float x, NumberType format) {
  if (format == kF16) return mk_float_to_half(x);
  if (format == kBf16) return mk_float_to_bfloat16(x);
  if (format == kTf32) return __float_as_uint(x);
  return mk_double_to_fp8(x, format == kE5m2, true);
}
MK_CALLED float mk_ptx_rounded(double x, NumberType format, Rounding way,
                               int stays_finite) {
  constexpr int kExponentBits[] = {5, 8, 8, 8, 4, 5};
  constexpr int kMantissaBits[] = {10, 7, 10, 23, 3, 2};
  if (format == kE4m3 || format == kE5m2)
    return mk_fp8_to_float(mk_double_to_fp8(x, format == kE5m2, true), format == kE5m2);
  return mk_rounded(x, kExponentBits[format], kMantissaBits[format], way, stays_finite);
}

// Which lane holds which element of an mma. Each register of A and B is 8 lines of 16
// bytes, and each pair of sums an 8 x 8 square: a lane has neighbours in line lane / 4.
extern "C" inline void mk_share_out(Shares& shares, const unsigned* a,
                                    const unsigned* b, const unsigned* c, int m, int k,
                                    NumberType a_format, NumberType b_format,
                                    bool sums_are_half) {
  int line = lane() / 4;
  int bits = a_format == kTf32 ? 32 : a_format == kF16 || a_format == kBf16 ? 16 : 8;
  int in_a_register = 32 / bits;
  for (int i = 0; i < m * k / 32; i++) {
    int word = i / in_a_register;
    int shift = i % in_a_register * bits;
    int along = lane() % 4 * in_a_register + i % in_a_register;
    shares.a.value[i] = mk_bits_to_float(a[word] >> shift, a_format);
    shares.a.index[i] =
        (line + word % 2 * 8) * k + along + word / 2 * 4 * in_a_register;
    if (i >= k / 4) continue;
    shares.b.value[i] = mk_bits_to_float(b[word] >> shift, b_format);
    shares.b.index[i] = (along + word * 4 * in_a_register) * 8 + line;
  }
  for (int i = 0; i < m / 4; i++) {
    shares.c.value[i] = sums_are_half ? mk_half_to_float(c[i / 2] >> i % 2 * 16)
                                      : __uint_as_float(c[i]);
    shares.c.index[i] = (line + i / 2 * 8) * 8 + lane() % 4 * 2 + i % 2;
  }
}

MK_PTX __ptx_mma(u64 a0, u64 a1, u64 a2, u64 a3, u64 b0, u64 b1, u64 c0, u64 c1, u64 c2,
                 u64 c3, u64 m, u64 k, u64 a_format, u64 b_format, u64 sums_are_half,
                 u64 line) {
  unsigned a[] = {unsigned(a0), unsigned(a1), unsigned(a2), unsigned(a3)};
  unsigned b[] = {unsigned(b0), unsigned(b1)};
  unsigned c[] = {unsigned(c0), unsigned(c1), unsigned(c2), unsigned(c3)};
  Shares shares;
  mk_share_out(shares, a, b, c, m, k, NumberType(a_format), NumberType(b_format),
               sums_are_half);
  multiply(shares, m, 8, k, line);
  const float* d = shares.c.value;
  if (sums_are_half) {
    return {mk_float_to_half(d[0]) | unsigned(mk_float_to_half(d[1])) << 16,
            mk_float_to_half(d[2]) | unsigned(mk_float_to_half(d[3])) << 16};
  }
  return {__float_as_uint(d[0]), __float_as_uint(d[1]), __float_as_uint(d[2]),
          __float_as_uint(d[3])};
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

// Lanes 8 * i to 8 * i + 7 hold the rows of square i, each as 16 bytes. Every lane has
// two elements of each square in a register.
struct MatrixRow {
  uint4 row;
  unsigned registers[4];
};
extern "C" inline void mk_deal_rows(Meeting meeting, int squares, bool transposed,
                                    bool to_registers) {
  for (int square = 0; square < squares; square++) {
    for (int at = 0; at < 64; at++) {
      int row = transposed ? at % 8 : at / 8;
      int col = transposed ? at / 8 : at % 8;
      auto* holder = (MatrixRow*)meeting.values[8 * square + row];
      auto* user = (MatrixRow*)meeting.values[at / 2];
      auto* in_row = (unsigned short*)&holder->row + col;
      auto* in_register = (unsigned short*)&user->registers[square] + at % 2;
      if (to_registers)
        *in_register = *in_row;
      else
        *in_row = *in_register;
    }
  }
}
MK_PTX __ptx_ldmatrix(u64 address, u64 squares, u64 transposed, u64 line) {
  __syncwarp();
  MatrixRow own = {};
  if (lane() < 8 * squares) own.row = *(const uint4*)address;
  Meeting meeting = meet(~0u, &own);
  if (meeting.present != ~0u)
    mk_import_mk_fail("ldmatrix, which needs all 32 lanes of a warp, failed", line);
  if (lane() == mk_context.first_lane) mk_deal_rows(meeting, squares, transposed, true);
  return {own.registers[0], own.registers[1], own.registers[2], own.registers[3]};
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

MK_CALLED void* __ptx_shared_pointer(u64 address) {
  return __cvta_shared_to_generic(address);
}
MK_CALLED u64 __ptx_shared_address(u64 pointer) {
  return __cvta_generic_to_shared((void*)pointer);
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

// The bytes past `given` become zeros.
MK_PTX __ptx_cp_async(u64 to, u64 from, u64 bytes, u64 given, u64 line) {
  if (given > bytes)
    mk_import_mk_fail("cp.async, with more bytes to read than to write, failed", line);
  __pipeline_memcpy_async(__cvta_shared_to_generic(to), (void*)from, bytes,
                          bytes - given, line);
  return {};
}
MK_PTX __ptx_commit_group() {
  __pipeline_commit();
  return {};
}
MK_PTX __ptx_wait_group(u64 groups_left) {
  __pipeline_wait_prior(groups_left);
  return {};
}

// Bit 4 * a + 2 * b + c of the table is the result for those three bits.
MK_PTX __ptx_lop3(u64 a, u64 b, u64 c, u64 table) {
  unsigned result = 0;
  for (int row = 0; row < 8; row++)
    if (table >> row & 1)
      result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return {result};
}

// As __byte_perm, but the top bit of a selector asks for the byte's sign, spread out.
MK_PTX __ptx_prmt(u64 a, u64 b, u64 selectors) {
  unsigned result = __byte_perm(a, b, selectors);
  for (int place = 0; place < 4; place++) {
    unsigned byte = 0xffu << 8 * place;
    bool is_negative = result >> (8 * place + 7) & 1;
    if (selectors >> 4 * place & 8)
      result = is_negative ? result | byte : result & ~byte;
  }
  return {result};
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

#define MK_PTX_UNARY(NAME, ...)           \
  MK_CALLED float __ptx_##NAME(float x) { \
    return __VA_ARGS__;                   \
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
MK_PTX_UNARY(ex2, exp2f(x))
MK_PTX_UNARY(lg2, log2f(x))
MK_PTX_UNARY(sin, __sinf(x))
MK_PTX_UNARY(cos, __cosf(x))
MK_PTX_UNARY(tanh, tanhf(x))
MK_PTX_UNARY(sat, __saturatef(x))
MK_PTX_UNARY(relu, x <= 0 ? 0 : x)
MK_PTX_UNARY(flushed, fabsf(x) < 0x1p-126f ? copysignf(0, x) : x)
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
