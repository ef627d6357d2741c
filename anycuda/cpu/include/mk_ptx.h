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
MK_CALLED void* __ptx_shared_pointer(u64 address) {
  return __cvta_shared_to_generic(address);
}
MK_CALLED u64 __ptx_shared_address(u64 pointer) {
  return __cvta_generic_to_shared((void*)pointer);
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

#define MK_PTX_UNARY(NAME, ...)           \
  MK_CALLED float __ptx_##NAME(float x) { \
    return __VA_ARGS__;                   \
  }
MK_PTX_UNARY(ex2, exp2f(x))
MK_PTX_UNARY(flushed, fabsf(x) < 0x1p-126f ? copysignf(0, x) : x)
}  // namespace mk

#ifndef MK_COMMON_FORMS_ONLY
#include "mk_ptx_forms.h"
#endif
