// Online softmax for a warp's WM queries, on the tensor cores, BN keys at a time.
//
// Every array here is made of mma results, each 16 queries by 8 columns. Of the four
// floats that a lane has in one, 0 and 1 belong to query lane / 4, and 2 and 3 to the
// query 8 below. So a query's row is shared by four neighbouring lanes.
#pragma once
#include "common.cuh"
#include "mma.cuh"
#include "reduce.cuh"

constexpr int STRIPS = WM / 16;
// An mma takes 16 dimensions at a time, so the last 8 may be a tile's zeros.
constexpr int MMA_DIMS = (HEAD_DIM + 15) / 16 * 16;
constexpr float LOG2_E = 1.44269504f;

// A GPU has an instruction for 2^x, and none for e^x.
__device__ inline float two_to_the(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// With `= {}`, the compiler would clear so large an array in memory, and keep it there.
template <int COUNT>
__device__ inline void clear(float (&results)[STRIPS][COUNT][4]) {
#pragma unroll
  for (int i = 0; i < STRIPS * COUNT * 4; i++) {
    results[i / 4 / COUNT][i / 4 % COUNT][i % 4] = 0;
  }
}

struct WarpQueries {
  int lane = threadIdx.x % 32;
  int first_row = threadIdx.x / 32 * WM;  // In the block's tile of queries.
  float scores[STRIPS][BN / 8][4];
  float largest[STRIPS][2];
  float correction[STRIPS][2];  // What the newest keys do to `total` and `sum`.
  float total[STRIPS][2];       // This lane's part of it.
  float sum[STRIPS][MMA_DIMS / 8][4];

  __device__ WarpQueries() {
    clear(sum);
#pragma unroll
    for (int row = 0; row < 2 * STRIPS; row++) {
      largest[row / 2][row % 2] = LOWEST;
      total[row / 2][row % 2] = 0;
    }
  }

  // This lane's upper (0) or lower (1) row of a strip, in the block's tile of queries.
  __device__ int row_of(int strip, int lower) const {
    return first_row + 16 * strip + 8 * lower + lane / 4;
  }

  // scores = Q K^T. An mma wants B transposed, which is how the keys lie already.
  template <class QTile, class KTile>
  __device__ void multiply_keys(QTile& q_tile, KTile& k_tile) {
    clear(scores);
#pragma unroll
    for (int dim = 0; dim < HEAD_DIM; dim += 16) {
      uint4 a[STRIPS];
#pragma unroll
      for (int strip = 0; strip < STRIPS; strip++) {
        int row = first_row + 16 * strip + lane % 16;
        a[strip] = ldmatrix(q_tile.at(row, dim + lane / 16 * 8));
      }
#pragma unroll
      for (int key = 0; key < BN; key += 16) {
        int row = key + lane / 16 * 8 + lane % 8;
        uint4 b = ldmatrix(k_tile.at(row, dim + lane / 8 % 2 * 8));
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) {
          mma<T>(scores[strip][key / 8], a[strip], b.x, b.y);
          mma<T>(scores[strip][key / 8 + 1], a[strip], b.z, b.w);
        }
      }
    }
  }

  // Hides from each query the keys that it must not see. The tile begins at `start`.
  __device__ void mask(const Head& head, int first_query, int start) {
#pragma unroll
    for (int row = 0; row < 2 * STRIPS; row++) {
      int strip = row / 2;
      int lower = row % 2;
      int visible = head.visible(first_query + row_of(strip, lower));
      int room = visible - start - lane % 4 * 2;  // Counted from this lane's first key.
#pragma unroll
      for (int key = 0; key < BN; key += 8) {
        float* two = &scores[strip][key / 8][2 * lower];
        two[0] = key < room ? two[0] : -INFINITY;
        two[1] = key + 1 < room ? two[1] : -INFINITY;
      }
    }
  }

  // Turns one row's scores into weights. exp(scale * x) is two_to_the(factor * x).
  __device__ void softmax_of_row(int strip, int lower, float factor) {
    float new_largest = largest[strip][lower];
#pragma unroll
    for (int key = 0; key < BN; key += 8) {
      float* two = &scores[strip][key / 8][2 * lower];
      new_largest = fmaxf(new_largest, fmaxf(two[0], two[1]));
    }
    new_largest = warp_max(new_largest, 4);
    correction[strip][lower] =
        two_to_the(factor * (largest[strip][lower] - new_largest));
    largest[strip][lower] = new_largest;

    total[strip][lower] *= correction[strip][lower];
#pragma unroll
    for (int key = 0; key < BN; key += 8) {
      float* two = &scores[strip][key / 8][2 * lower];
      two[0] = two_to_the(factor * (two[0] - new_largest));
      two[1] = two_to_the(factor * (two[1] - new_largest));
      total[strip][lower] += two[0] + two[1];
    }
  }

  __device__ void softmax(float scale) {
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
      softmax_of_row(strip, 0, scale * LOG2_E);
      softmax_of_row(strip, 1, scale * LOG2_E);
    }
  }

  // Multiplies each row of `sum` by its correction.
  __device__ void correct_sums() {
#pragma unroll
    for (int row = 0; row < 2 * STRIPS; row++) {
      int strip = row / 2;
      int lower = row % 2;
#pragma unroll
      for (int dim = 0; dim < HEAD_DIM; dim += 8) {
        float* two = &sum[strip][dim / 8][2 * lower];
        two[0] *= correction[strip][lower];
        two[1] *= correction[strip][lower];
      }
    }
  }

  __device__ uint4 weights_as_a(int strip, int key) const {
    return as_a<T>(scores[strip][key / 8], scores[strip][key / 8 + 1]);
  }

  // sum += weights V. This time B has to be transposed as it is loaded.
  template <class VTile>
  __device__ void multiply_values(VTile& v_tile) {
#pragma unroll
    for (int key = 0; key < BN; key += 16) {
      uint4 a[STRIPS];
#pragma unroll
      for (int strip = 0; strip < STRIPS; strip++) {
        a[strip] = weights_as_a(strip, key);
      }
#pragma unroll
      for (int dim = 0; dim < HEAD_DIM; dim += 16) {
        uint4 b = ldmatrix_trans(v_tile.at(key + lane % 16, dim + lane / 16 * 8));
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) {
          mma<T>(sum[strip][dim / 8], a[strip], b.x, b.y);
          mma<T>(sum[strip][dim / 8 + 1], a[strip], b.z, b.w);
        }
      }
    }
  }

  // The last correction divides by the total. A query that has seen no key gets zeros.
  __device__ void finish() {
#pragma unroll
    for (int row = 0; row < 2 * STRIPS; row++) {
      float row_total = warp_sum(total[row / 2][row % 2], 4);
      correction[row / 2][row % 2] = row_total == 0 ? 0 : __fdividef(1, row_total);
    }
    correct_sums();
  }

  __device__ void store(T* out, const Head& head, int first_query) {
    finish();
#pragma unroll
    for (int row = 0; row < 2 * STRIPS; row++) {
      int strip = row / 2;
      int lower = row % 2;
      int query = first_query + row_of(strip, lower);
      if (query >= head.p.q_len) continue;
#pragma unroll
      for (int dim = 0; dim < HEAD_DIM; dim += 8) {
        const float* two = &sum[strip][dim / 8][2 * lower];
        T* to = out + head.query_at(query) + dim + lane % 4 * 2;
        *(unsigned*)to = pair_of<T>(two[0], two[1]);
      }
    }
  }
};
