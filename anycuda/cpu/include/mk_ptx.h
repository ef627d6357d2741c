// The PTX instructions that the CPU device has. ptx.py turns each one into a call of a
// function here, which takes the bits of the inputs and returns those of the outputs.
#pragma once
#include "cuda_pipeline.h"
#include "mk_convert.h"
#include "mk_multiply.h"

#define MK_PTX extern "C" __device__ __attribute__((used)) uint4

namespace mk {
// A register holds two 16-bit floats, and the low half is the first.
inline float half_of(unsigned pair, int which, bool is_bfloat16 = false) {
  unsigned short bits = pair >> 16 * which;
  return is_bfloat16 ? mk_bfloat16_to_float(bits) : mk_half_to_float(bits);
}
inline unsigned pair_of(float low, float high) {
  return mk_float_to_half(low) | unsigned(mk_float_to_half(high)) << 16;
}
inline void* pointer_at(u64 address, bool is_shared) {
  return is_shared ? __cvta_shared_to_generic(address) : (void*)address;
}

// Which lane holds which element of an mma. Each register of A and B, and each pair of
// sums, is one 8 x 8 square: a lane has two neighbours in line lane / 4 of it.
extern "C" inline void mk_share_out(Shares& shares, const unsigned* a,
                                    const unsigned* b, const unsigned* c, int k,
                                    bool is_bfloat16, bool sums_are_half) {
  int line = lane() / 4;
  for (int i = 0; i < k / 2; i++) {
    int along = lane() % 4 * 2 + i % 2;
    shares.a.value[i] = half_of(a[i / 2], i % 2, is_bfloat16);
    shares.a.index[i] = (line + i / 2 % 2 * 8) * k + along + i / 4 * 8;
    if (i >= 4) continue;
    shares.b.value[i] = half_of(b[i / 2], i % 2, is_bfloat16);
    shares.b.index[i] = (along + i / 2 * 8) * 8 + line;
    shares.c.value[i] =
        sums_are_half ? half_of(c[i / 2], i % 2) : __uint_as_float(c[i]);
    shares.c.index[i] = (line + i / 2 * 8) * 8 + along;
  }
}

// Lanes 8 * i to 8 * i + 7 hold the rows of square i, each as 16 bytes.
struct MatrixRow {
  uint4 loaded;
  unsigned got[4];
};
extern "C" inline void mk_deal_rows(Meeting meeting, int squares, bool transposed) {
  auto element = [&](int square, int row, int col) -> unsigned {
    auto* holder = (MatrixRow*)meeting.values[8 * square + (transposed ? col : row)];
    return ((unsigned short*)&holder->loaded)[transposed ? row : col];
  };
  for (int lane = 0; lane < 32; lane++) {
    int row = lane / 4;
    int col = lane % 4 * 2;
    for (int square = 0; square < squares; square++)
      ((MatrixRow*)meeting.values[lane])->got[square] =
          element(square, row, col) | element(square, row, col + 1) << 16;
  }
}

MK_PTX __ptx_mma(u64 a0, u64 a1, u64 a2, u64 a3, u64 b0, u64 b1, u64 c0, u64 c1, u64 c2,
                 u64 c3, u64 k, u64 is_bfloat16, u64 sums_are_half, u64 line) {
  unsigned a[] = {unsigned(a0), unsigned(a1), unsigned(a2), unsigned(a3)};
  unsigned b[] = {unsigned(b0), unsigned(b1)};
  unsigned c[] = {unsigned(c0), unsigned(c1), unsigned(c2), unsigned(c3)};
  Shares shares;
  mk_share_out(shares, a, b, c, k, is_bfloat16, sums_are_half);
  multiply(shares, 16, 8, k, line);
  const float* d = shares.c.value;
  if (sums_are_half) return {pair_of(d[0], d[1]), pair_of(d[2], d[3])};
  return {__float_as_uint(d[0]), __float_as_uint(d[1]), __float_as_uint(d[2]),
          __float_as_uint(d[3])};
}

MK_PTX __ptx_ldmatrix(u64 address, u64 is_shared, u64 squares, u64 transposed,
                      u64 line) {
  __syncwarp();
  MatrixRow own = {};
  if (lane() < 8 * squares) own.loaded = *(const uint4*)pointer_at(address, is_shared);
  Meeting meeting = meet(~0u, &own);
  if (meeting.present != ~0u)
    mk_import_mk_fail("ldmatrix, which needs all 32 lanes of a warp, failed", line);
  if (lane() == mk_context.first_lane) mk_deal_rows(meeting, squares, transposed);
  return {own.got[0], own.got[1], own.got[2], own.got[3]};
}

// The bytes past `given` become zeros.
MK_PTX __ptx_cp_async(u64 to, u64 from, u64 bytes, u64 given, u64 is_on, u64 line) {
  if (!is_on) return {};
  if (given > bytes)
    mk_import_mk_fail("cp.async, with more bytes to read than to write, failed", line);
  __pipeline_memcpy_async(pointer_at(to, true), (void*)from, bytes, bytes - given,
                          line);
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

MK_PTX __ptx_ex2(u64 x, u64 flushes_to_zero) {
  float y = exp2f(__uint_as_float(x));
  return {flushes_to_zero && y < 0x1p-126f ? 0 : __float_as_uint(y)};
}
MK_PTX __ptx_ex2_half(u64 x) {
  return {mk_float_to_half(exp2f(half_of(x, 0)))};
}
MK_PTX __ptx_ex2_halves(u64 x) {
  return {pair_of(exp2f(half_of(x, 0)), exp2f(half_of(x, 1)))};
}
}  // namespace mk
