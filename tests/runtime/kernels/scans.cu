// Single-pass scans. Each block sums its part of x, learns the sum of all earlier
// parts in one of the ways below, and writes the running sums to y. A way is called by
// the block's first warp, and lane 0's answer counts. `words` starts as zeros.
using Word = unsigned long long;
constexpr unsigned kPartial = 1;
constexpr unsigned kComplete = 2;

template <class Way>
__global__ void scan(const unsigned* x, unsigned* y, Word* words, unsigned* tickets) {
  __shared__ unsigned part[256];
  __shared__ unsigned block;
  __shared__ unsigned before;
  if (threadIdx.x == 0) block = tickets ? atomicAdd(tickets, 1) : blockIdx.x;
  __syncthreads();
  int i = block * blockDim.x + threadIdx.x;
  part[threadIdx.x] = x[i];
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int j = 1; j < blockDim.x; j++) {
      part[j] += part[j - 1];
    }
  }
  __syncthreads();
  if (threadIdx.x < Way::kLanes) {
    unsigned sum = Way::sum_before(block, part[blockDim.x - 1], words);
    if (threadIdx.x == 0) before = sum;
  }
  __syncthreads();
  y[i] = before + part[threadIdx.x];
}

struct OneLane {
  static constexpr int kLanes = 1;
};

// Decoupled look-back, with the status in the low two bits of the value's word.
template <class T, bool kAtomicLoads, bool kAtomicStores>
struct Packed : OneLane {
  static __device__ void load(T* word, T& value) {
    value = kAtomicLoads ? atomicOr(word, 0) : *(volatile T*)word;
  }
  static __device__ void store(T* word, T value) {
    if (kAtomicStores) {
      atomicExch(word, value);
    } else {
      *(volatile T*)word = value;
    }
  }
  static __device__ unsigned sum_before(int block, T total, Word* words) {
    T* states = (T*)words;
    store(&states[block], total << 2 | kPartial);
    T sum = 0;
    for (int other = block - 1; other >= 0; other--) {
      T state;
      load(&states[other], state);
      while (state % 4 == 0) {
        load(&states[other], state);
      }
      sum += state >> 2;
      if (state % 4 == kComplete) break;
    }
    store(&states[block], (sum + total) << 2 | kComplete);
    return sum;
  }
};
using Packed32 = Packed<unsigned, false, false>;
using Packed64 = Packed<Word, false, false>;
using PackedAtomics = Packed<Word, true, true>;
using PackedAtomicLoads = Packed<unsigned, true, false>;
using PackedAtomicStores = Packed<unsigned, false, true>;

// The same, with a warp that looks at 32 blocks at once.
struct PackedByWarp {
  static constexpr int kLanes = 32;
  static __device__ unsigned sum_before(int block, Word total, volatile Word* states) {
    int lane = threadIdx.x;
    if (lane == 0) states[block] = total << 2 | kPartial;
    unsigned sum = 0;
    for (int other = block - 1 - lane;; other -= 32) {
      Word state;
      do {
        state = other >= 0 ? states[other] : kComplete;
      } while (__any_sync(~0u, state % 4 == 0));
      unsigned complete = __ballot_sync(~0u, state % 4 == kComplete);
      unsigned value = !complete || lane < __ffs(complete) ? state >> 2 : 0;
      for (int distance = 16; distance; distance /= 2) {
        value += __shfl_xor_sync(~0u, value, distance);
      }
      sum += value;
      if (complete) break;
    }
    if (lane == 0) states[block] = (sum + total) << 2 | kComplete;
    return sum;
  }
};

// Each block waits for its neighbour's running sum, and then reads that word again.
struct PackedChain : OneLane {
  static __device__ unsigned sum_before(int block, Word total, volatile Word* states) {
    Word sum = 0;
    if (block > 0) {
      while (states[block - 1] == 0) {
      }
      sum = states[block - 1] >> 2;
    }
    states[block] = (sum + total) << 2 | kComplete;
    return sum;
  }
};

enum Mistake {
  kNone,
  kNoWait,
  kOwnFlag,
  kIfForWhile,
  kFlagFirst,
  kNeighbourOnly,
  kNoFences,
  kFenceLast,
  kPlainFlag,
};

// Each block publishes its total and then a flag, and adds up all earlier totals.
template <class Total, Mistake kMistake = kNone>
struct TwoWords : OneLane {
  static __device__ void fence() {
    if (kMistake != kNoFences) __threadfence();
  }
  static __device__ unsigned sum_before(int block, unsigned total, Word* words) {
    volatile unsigned* flags = (unsigned*)words;
    Total* totals = (unsigned*)words + gridDim.x;
    if (kMistake == kFlagFirst) flags[block] = 1;
    if (kMistake == kFlagFirst) fence();
    totals[block] = total;
    if (kMistake != kFlagFirst && kMistake != kFenceLast) fence();
    if (kMistake != kFlagFirst) flags[block] = 1;

    unsigned sum = 0;
    for (int other = 0; other < block; other++) {
      int awaited = other;
      if (kMistake == kOwnFlag) awaited = block;
      if (kMistake == kNeighbourOnly) awaited = block - 1;
      if (kMistake == kIfForWhile) {
        if (!flags[awaited]) __nanosleep(100);
      } else if (kMistake == kPlainFlag) {
        while (!((unsigned*)words)[awaited]) {
        }
      } else if (kMistake != kNoWait) {
        while (!flags[awaited]) {
        }
      }
      fence();
      sum += totals[other];
    }
    return sum;
  }
};
