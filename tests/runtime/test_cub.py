"""CUB's reductions and scans: ours on the CPU device, and NVIDIA's on a GPU."""

import numpy as np
import pytest

import minikernels as mk

# Joining x -> a * x + b with another such map depends on their order. It has 12 bytes.
MAPS = """#include <cub/cub.cuh>
struct Map { unsigned a, b, count; };
struct Then {
  __device__ Map operator()(const Map& f, const Map& g) const {
    return {g.a * f.a, g.a * f.b + g.b, f.count + g.count};
  }
};
"""


def random_maps(rng, count):
    maps = rng.integers(2**32, size=(count, 3), dtype=np.uint32) | 1
    maps[:, 2] = 1
    return maps


def joined(maps):
    """Each map joined with all before it."""
    a, b, count = 1, 0, 0
    rows = []
    for next_a, next_b, more in maps.tolist():
        a, b, count = next_a * a % 2**32, (next_a * b + next_b) % 2**32, count + more
        rows.append([a, b, count])
    return np.array(rows, np.uint32)


def shapes(*blocks):
    quick, *others = blocks
    return [quick, *(pytest.param(each, marks=pytest.mark.slow) for each in others)]


@pytest.mark.parametrize("block", shapes((25, 2, 2), (7, 1, 1), (1024, 1, 1)), ids=str)
def test_block_reduce(run, rng, block):
    x_size, y_size, z_size = block
    threads = x_size * y_size * z_size
    source = f"""{MAPS}
    template <class T> using Reduce = cub::BlockReduce<
        T, {x_size}, cub::BLOCK_REDUCE_WARP_REDUCTIONS, {y_size}, {z_size}>;
    using Pair = cub::KeyValuePair<int, float>;
    __global__ void k(const int* x, const Map* maps, int valid, int* y, Map* all) {{
      __shared__ union {{
        Reduce<int>::TempStorage ints;
        Reduce<Pair>::TempStorage pairs;
      }} storage;
      int t = threadIdx.x + {x_size} * (threadIdx.y + {y_size} * threadIdx.z);
      int items[] = {{x[t], 2 * x[t], 1}}, got[6];
      got[0] = Reduce<int>(storage.ints).Sum(x[t]);
      __syncthreads();
      got[1] = Reduce<int>(storage.ints).Sum(items);
      __syncthreads();
      got[2] = Reduce<int>(storage.ints).Reduce(x[t], cub::Max(), valid);
      __syncthreads();
      got[3] = Reduce<int>(storage.ints).Reduce(x[t], cuda::std::plus<>{{}}, valid);
      __syncthreads();
      got[4] = Reduce<Pair>(storage.pairs).Reduce(Pair(t, x[t]), cub::ArgMax()).key;
      got[5] = Reduce<int>().Reduce(x[t], [](int a, int b) {{ return min(a, b); }});
      Map map = Reduce<Map>().Reduce(maps[t], Then());
      if (t == 0) {{
        for (int i = 0; i < 6; i++) y[i] = got[i];
        *all = map;
      }}
    }}"""
    x = rng.integers(-20, 20, threads, dtype=np.int32)
    maps = random_maps(rng, threads)
    valid = threads * 2 // 3
    y, all_ = np.zeros(6, np.int32), np.zeros(3, np.uint32)
    run(source, block, x, maps, valid, y, all_, arch=70)
    first = x[:valid]
    sums = [x.sum(), 3 * x.sum() + threads]
    assert list(y) == [*sums, first.max(), first.sum(), x.argmax(), x.min()]
    np.testing.assert_array_equal(all_, joined(maps)[-1])


@pytest.mark.slow
def test_a_smaller_block_may_reduce_some_of_its_threads(run, rng):
    source = """__global__ void k(const float* x, float* y) {
      using Reduce = cub::BlockReduce<float, 1024>;
      __shared__ typename Reduce::TempStorage storage;
      float value;
      if (threadIdx.x < 70) value = x[threadIdx.x];
      float sum = Reduce(storage).Reduce(value, cub::Sum{}, 70);
      if (threadIdx.x == 0) *y = sum;
    }"""
    x, y = rng.integers(99, size=70).astype(np.float32), np.zeros(1, np.float32)
    run(source, 80, x, y, arch=70)
    assert y[0] == x.sum()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("threads", "algorithm"),
    [(96, "WARP_SCANS"), (75, "RAKING"), (16, "RAKING_MEMOIZE")],
)
def test_block_scan_with_loads_and_stores(run, rng, threads, algorithm):
    source = f"""{MAPS}
    template <class T> using Scan =
        cub::BlockScan<T, {threads}, cub::BLOCK_SCAN_{algorithm}>;
    struct Running {{
      int sum;
      __device__ int operator()(int total) {{ sum += total; return sum - total; }}
    }};
    __global__ void k(const int* x, int n, const Map* maps, int (*y)[{threads}],
                      int* sums, Map* through) {{
      using Load = cub::BlockLoad<int, {threads}, 3, cub::BLOCK_LOAD_TRANSPOSE>;
      using Store = cub::BlockStore<int, {threads}, 3, cub::BLOCK_STORE_VECTORIZE>;
      __shared__ Scan<int>::TempStorage storage;
      __shared__ Load::TempStorage loading;
      __shared__ Store::TempStorage storing;
      int t = threadIdx.x, value = x[t];
      Scan<int>(storage).InclusiveSum(value, y[0][t]);
      __syncthreads();
      Scan<int>(storage).ExclusiveScan(value, y[1][t], 5, cub::Max(), y[2][t]);
      __syncthreads();
      Scan<int>(storage).ExclusiveSum(value, value, y[4][t]);
      y[3][t] = value;
      Scan<Map>().InclusiveScan(maps[t], through[t], Then());
      Running running{{100}};
      for (int start = 0; start < n; start += 3 * {threads}) {{
        int items[3];
        __syncthreads();
        Load(loading).Load(x + start, items, n - start, 0);
        Scan<int>(storage).ExclusiveSum(items, items, running);
        Store(storing).Store(sums + start, items, n - start);
      }}
    }}"""
    x = rng.integers(-20, 20, 7 * threads + 1, dtype=np.int32)
    maps = random_maps(rng, threads)
    y, sums, through = np.zeros((5, threads), np.int32), 0 * x, 0 * maps
    run(source, threads, x, x.size, maps, y, sums, through, arch=70)
    own = x[:threads]
    largest_before = np.maximum.accumulate(np.append(5, own))[:-1]
    expected = [own.cumsum(), largest_before, own.max(), own.cumsum() - own, own.sum()]
    np.testing.assert_array_equal(y, np.broadcast_arrays(*expected))
    np.testing.assert_array_equal(sums, 100 + x.cumsum() - x)
    np.testing.assert_array_equal(through, joined(maps))


@pytest.mark.slow
@pytest.mark.parametrize(("size", "threads"), [(32, 64), (8, 64), (7, 7)])
def test_warp_reduce_and_scan(run, rng, size, threads):
    source = f"""#include <cub/warp/warp_reduce.cuh>
    #include <cub/warp/warp_scan.cuh>
    __global__ void k(const int* x, const int* is_first, int (*y)[{threads}]) {{
      using Reduce = cub::WarpReduce<int, {size}>;
      using Scan = cub::WarpScan<int, {size}>;
      __shared__ Reduce::TempStorage reducing[3][8];
      __shared__ Scan::TempStorage scanning[4][8];
      int t = threadIdx.x, warp = t / {size};
      y[0][t] = Reduce(reducing[0][warp]).Sum(x[t]);
      y[1][t] = Reduce(reducing[1][warp]).Reduce(x[t], cub::Min(), 5);
      y[2][t] = Reduce(reducing[2][warp]).HeadSegmentedSum(x[t], is_first[t]);
      Scan(scanning[0][warp]).InclusiveSum(x[t], y[3][t]);
      Scan(scanning[1][warp]).ExclusiveSum(x[t], y[4][t], y[5][t]);
      Scan(scanning[2][warp]).ExclusiveScan(x[t], y[6][t], -3, cub::Max());
      y[7][t] = Scan(scanning[3][warp]).Broadcast(x[t], 2);
    }}"""
    x = rng.integers(-20, 20, (threads // size, size), dtype=np.int32)
    is_first = (rng.random(x.shape) < 0.3).astype(np.int32)
    is_first[:, 0] = 1
    y = np.zeros((8, *x.shape), np.int32)
    run(source, threads, x, is_first, y, arch=70)
    np.testing.assert_array_equal(y[:2, :, 0], [x.sum(1), x[:, :5].min(1)])
    starts = np.flatnonzero(is_first)
    segments = np.add.reduceat(x.ravel(), starts)
    np.testing.assert_array_equal(y[2].ravel()[starts], segments)
    largest_before = np.maximum.accumulate(np.insert(x, 0, -3, axis=1), 1)[:, :-1]
    total = x.sum(1, keepdims=True)
    expected = [x.cumsum(1), x.cumsum(1) - x, total, largest_before, x[:, 2:3]]
    np.testing.assert_array_equal(y[3:], np.broadcast_arrays(*expected))


@pytest.mark.slow
def test_the_xray_finds_storage_that_is_used_again_with_no_barrier():
    source = """#include <cub/block/block_reduce.cuh>
    __global__ void k(const float* x, float* y) {
      using Reduce = cub::BlockReduce<float, 64>;
      __shared__ Reduce::TempStorage storage;
      float sum = Reduce(storage).Sum(x[threadIdx.x]);
      float squares = Reduce(storage).Sum(x[threadIdx.x] * x[threadIdx.x]);
      if (threadIdx.x == 0) *y = squares / sum;
    }"""
    arrays = np.arange(64, dtype=np.float32), np.zeros(1, np.float32)
    (finding,) = mk.Kernel(source, "k").xray(1, 64, arrays).findings
    assert finding.kind == "race"
    assert "storage" in finding.message
    assert "line 5" in str(finding) and "line 6" in str(finding)
