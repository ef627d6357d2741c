// Cooperative groups: the block, tiles of up to a warp, and a grid that can be counted
// but not synchronised.
#pragma once

namespace cooperative_groups {
// A block, or the consecutive lanes of one tile.
class thread_group {
 public:
  explicit thread_group(unsigned tile_size) : tile_size(tile_size) {}
  unsigned size() const {
    return tile_size ? tile_size : blockDim.x * blockDim.y * blockDim.z;
  }
  unsigned num_threads() const { return size(); }
  unsigned thread_rank() const { return mk_context.thread % size(); }
  void sync() const { tile_size ? __syncwarp(mask()) : __syncthreads(); }

 protected:
  unsigned first_lane() const { return mk::lane() & -tile_size; }
  unsigned mask() const { return ~0u >> (32 - tile_size) << first_lane(); }
  unsigned tile_size;
};

struct thread_block : thread_group {
  thread_block() : thread_group(0) {}
  static void sync() { __syncthreads(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_dim() { return blockDim; }
  static dim3 dim_threads() { return blockDim; }
};

template <unsigned Size, class Parent = void>
struct thread_block_tile : thread_group {
  static_assert(Size <= 32 && (Size & (Size - 1)) == 0,
                "the CPU back end has tiles of 1, 2, 4, 8, 16 or 32 threads");
  explicit thread_block_tile(unsigned parent_size)
      : thread_group(Size), parent_size(parent_size) {}
  static constexpr unsigned size() { return Size; }
  static constexpr unsigned num_threads() { return Size; }
  void sync() const { __syncwarp(mask()); }
  unsigned meta_group_rank() const { return mk_context.thread % parent_size / Size; }
  unsigned meta_group_size() const { return (parent_size + Size - 1) / Size; }
  template <class T>
  T shfl(T value, int rank) const {
    return mk::shuffle(mask(), value, rank, Size);
  }
  template <class T>
  T shfl_up(T value, unsigned delta) const {
    return mk::shuffle_up(mask(), value, delta, Size);
  }
  template <class T>
  T shfl_down(T value, unsigned delta) const {
    return mk::shuffle_down(mask(), value, delta, Size);
  }
  template <class T>
  T shfl_xor(T value, unsigned flip) const {
    return mk::shuffle_xor(mask(), value, flip, Size);
  }
  unsigned ballot(int predicate) const {
    return __ballot_sync(mask(), predicate) >> first_lane();
  }
  int any(int predicate) const { return __any_sync(mask(), predicate); }
  int all(int predicate) const { return __all_sync(mask(), predicate); }

 private:
  unsigned parent_size;
};

struct grid_group {
  static mk::u64 num_blocks() { return (mk::u64)gridDim.x * gridDim.y * gridDim.z; }
  static mk::u64 block_rank() {
    return blockIdx.x + gridDim.x * (blockIdx.y + (mk::u64)gridDim.y * blockIdx.z);
  }
  static mk::u64 size() { return num_blocks() * thread_block().size(); }
  static mk::u64 num_threads() { return size(); }
  static mk::u64 thread_rank() {
    return block_rank() * thread_block().size() + mk_context.thread;
  }
  static void sync() __attribute__((
      unavailable("blocks take turns on the CPU, so they cannot wait for each other")));
};

inline thread_block this_thread_block() {
  return {};
}
inline grid_group this_grid() {
  return {};
}
inline thread_group tiled_partition(const thread_group&, unsigned size) {
  return thread_group(size);
}
template <unsigned Size>
thread_block_tile<Size> tiled_partition(const thread_group& parent) {
  return thread_block_tile<Size>(parent.size());
}
template <class Group>
void sync(const Group& group) {
  group.sync();
}

template <class T>
struct plus {
  T operator()(T a, T b) const { return a + b; }
};
template <class T>
struct less {
  T operator()(T a, T b) const { return b < a ? b : a; }
};
template <class T>
struct greater {
  T operator()(T a, T b) const { return a < b ? b : a; }
};
template <class T>
struct bit_and {
  T operator()(T a, T b) const { return a & b; }
};
template <class T>
struct bit_or {
  T operator()(T a, T b) const { return a | b; }
};
template <class T>
struct bit_xor {
  T operator()(T a, T b) const { return a ^ b; }
};

template <class Tile, class T, class Combine>
T reduce(const Tile& tile, T value, Combine combine) {
  for (unsigned flip = Tile::size() / 2; flip; flip /= 2)
    value = combine(value, tile.shfl_xor(value, flip));
  return value;
}
template <class Tile, class T, class Combine = plus<T>>
T inclusive_scan(const Tile& tile, T value, Combine combine = {}) {
  for (unsigned delta = 1; delta < Tile::size(); delta *= 2) {
    T before = tile.shfl_up(value, delta);
    if (tile.thread_rank() >= delta) value = combine(before, value);
  }
  return value;
}
template <class Tile, class T, class Combine = plus<T>>
T exclusive_scan(const Tile& tile, T value, Combine combine = {}) {
  T before = tile.shfl_up(inclusive_scan(tile, value, combine), 1);
  return tile.thread_rank() ? before : T{};
}
}  // namespace cooperative_groups
