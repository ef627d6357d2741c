// wmma for half, bfloat16 and bytes, in the shapes 16 x 16 x 16, 32 x 8 x 16 and
// 8 x 32 x 16, and for TF32 in the shape 16 x 16 x 8.
//
// A fragment is spread over the warp's lanes, and moves to and from memory in the same
// pieces as on a GPU, so that the X-ray counts the same bank conflicts. `ldm` is the
// leading dimension, as in NVIDIA's manual.
#pragma once
#include "cuda_fp16.h"
#include "mk_multiply.h"

namespace mk {
// A lane holds neighbours in one line of an operand: a row, or a column if it is stored
// by columns.
template <int kRows, int kCols, class T, bool kByRows>
struct Operand {
  static constexpr int kShare = kRows * kCols / 32;
  // A fragment of half has 16 elements in every shape. Those past its share are copies.
  static constexpr int num_elements = std::is_same_v<T, half> ? 16 : kShare;
  static constexpr int num_storage_elements = num_elements;
  static constexpr int kLines = kByRows ? kRows : kCols;
  using element_type = T;
  T x[num_elements];

  static int index(int i) {
    int line = lane() % kLines;
    int along = lane() / kLines * kShare + i;
    return kByRows ? line * kCols + along : along * kCols + line;
  }
  void load(const T* first, unsigned ldm) {
    struct alignas(kShare * sizeof(T) < 16 ? kShare * sizeof(T) : 16) Piece {
      T x[kShare];
    };
    Piece piece = *(const Piece*)(first + size_t(lane() % kLines) * ldm +
                                  lane() / kLines * kShare);
    for (int i = 0; i < num_elements; i++)
      x[i] = piece.x[i % kShare];
  }
};

// A lane holds two neighbours in each 8 x 8 square of the sums.
template <int kRows, int kCols, class T>
struct Sums {
  static constexpr int kShare = 8;
  static constexpr int num_elements = kShare;
  static constexpr int num_storage_elements = num_elements;
  using element_type = T;
  struct alignas(2 * sizeof(T)) Pair {
    T first, second;
  };
  T x[num_elements];

  static int row(int i) { return i / 2 % (kRows / 8) * 8 + lane() / 4; }
  static int col(int i) { return i / 2 / (kRows / 8) * 8 + lane() % 4 * 2 + i % 2; }
  static int index(int i) { return row(i) * kCols + col(i); }
};

template <class Fragment>
void fill_share(Share& share, const Fragment& fragment) {
  for (int i = 0; i < Fragment::kShare; i++) {
    share.value[i] = fragment.x[i];
    share.index[i] = Fragment::index(i);
  }
}
}  // namespace mk

namespace nvcuda::wmma {
struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
namespace precision {
struct tf32;
}
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int kM, int kN, int kK, class T, class Layout = void>
struct fragment;
template <int kM, int kN, class T, class Layout>
struct fragment<matrix_a, kM, kN, 16, T, Layout>
    : mk::Operand<kM, 16, T, std::is_same_v<Layout, row_major>> {
  static_assert(
      sizeof(T) <= 2,
      "the CPU device lacks fragments of this type: it has half, nv_bfloat16, "
      "bytes and TF32");
};
template <int kM, int kN, class T, class Layout>
struct fragment<matrix_b, kM, kN, 16, T, Layout>
    : mk::Operand<16, kN, T, std::is_same_v<Layout, row_major>> {};
template <int kM, int kN, class T>
struct fragment<accumulator, kM, kN, 16, T> : mk::Sums<kM, kN, T> {
  static_assert(kM * kN == 256 && kM >= 8 && kN >= 8,
                "a fragment's shape is 16, 16, 16 or 32, 8, 16 or 8, 32, 16");
};
template <class Layout>
struct fragment<matrix_a, 16, 16, 8, precision::tf32, Layout>
    : mk::Operand<16, 8, float, std::is_same_v<Layout, row_major>> {};
template <class Layout>
struct fragment<matrix_b, 16, 16, 8, precision::tf32, Layout>
    : mk::Operand<8, 16, float, std::is_same_v<Layout, row_major>> {};
template <>
struct fragment<accumulator, 16, 16, 8, float> : mk::Sums<16, 16, float> {};

inline float __float_to_tf32(float x) {
  return mk_rounded(x, 8, 10, mk::kTiesAway, false);
}

template <class Fragment>
void fill_fragment(Fragment& fragment, typename Fragment::element_type value) {
  for (int i = 0; i < Fragment::num_elements; i++)
    fragment.x[i] = value;
}

template <int kRows, int kCols, class T, bool kByRows>
void load_matrix_sync(mk::Operand<kRows, kCols, T, kByRows>& operand, const T* first,
                      unsigned ldm) {
  __syncwarp();
  operand.load(first, ldm);
}

template <int kM, int kN, class T>
void load_matrix_sync(mk::Sums<kM, kN, T>& sums, const T* first, unsigned ldm,
                      layout_t layout) {
  __syncwarp();
  size_t down = layout == mem_row_major ? ldm : 1;
  size_t across = layout == mem_row_major ? 1 : ldm;
  for (int i = 0; i < 8; i++)
    sums.x[i] = first[sums.row(i) * down + sums.col(i) * across];
}

template <int kM, int kN, class T>
void store_matrix_sync(T* first, const mk::Sums<kM, kN, T>& sums, unsigned ldm,
                       layout_t layout) {
  using Pair = typename mk::Sums<kM, kN, T>::Pair;
  __syncwarp();
  for (int i = 0; i < 8; i++) {
    if (layout == mem_col_major) {
      first[size_t(sums.col(i)) * ldm + sums.row(i)] = sums.x[i];
    } else if (i % 2 == 0) {
      Pair pair = {sums.x[i], sums.x[i + 1]};
      *(Pair*)(first + size_t(sums.row(i)) * ldm + sums.col(i)) = pair;
    }
  }
}

template <int kM, int kN, int kK, class T, class Sum, class Start, class ALayout,
          class BLayout>
void mma_sync(fragment<accumulator, kM, kN, kK, Sum>& d,
              const fragment<matrix_a, kM, kN, kK, T, ALayout>& a,
              const fragment<matrix_b, kM, kN, kK, T, BLayout>& b,
              const fragment<accumulator, kM, kN, kK, Start>& c, bool saturates = false,
              int line = __builtin_LINE()) {
  constexpr bool kAreIntegers = std::is_same_v<Sum, int>;
  mk::Shares shares;
  mk::fill_share(shares.a, a);
  mk::fill_share(shares.b, b);
  mk::fill_share(shares.c, c);
  if constexpr (kAreIntegers)
    __builtin_memset(shares.c.value, 0, sizeof shares.c.value);
  if constexpr (std::is_same_v<T, precision::tf32>) {
    // A tensor core ignores the bits that TF32 lacks.
    for (int i = 0; i < a.kShare; i++) {
      shares.a.value[i] = MK_FLOAT(MK_BITS(shares.a.value[i]) & 0xffffe000);
      shares.b.value[i] = MK_FLOAT(MK_BITS(shares.b.value[i]) & 0xffffe000);
    }
  }
  mk::multiply(shares, kM, kN, kK, line);
  for (int i = 0; i < 8; i++) {
    if constexpr (kAreIntegers)
      d.x[i] = mk::mk_integer_sum(c.x[i], shares.c.value[i], saturates);
    else
      d.x[i] = shares.c.value[i];
  }
}
}  // namespace nvcuda::wmma
