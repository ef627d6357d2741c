import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minikernels as mk
from anycuda.cpu.memory import Pool
from minikernels import gemm, ops
from minikernels.runtime import Call, Graph, Timer, measure

DOUBLE = {
    np.dtype(dtype): mk.Kernel(
        "template <class T> __global__ void twice(T* x) { x[blockIdx.x] = 2 *"
        " float(x[blockIdx.x]); }",
        f"twice<{kind}>",
    )
    for dtype, kind in ((np.float32, "float"), (ml_dtypes.bfloat16, "__nv_bfloat16"))
}


def doubled(x):
    with Call(x=x) as call:
        y = call.copy(x)
        DOUBLE[y.dtype](y.size, 1, (y,))
        return call.result(y)


@pytest.mark.parametrize(
    "dtype",
    [np.float32, np.float16, ml_dtypes.bfloat16, np.int64, np.uint8, bool, ">f4"],
)
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7)])
def test_there_and_back(dtype, shape, rng):
    x = np.asarray(rng.integers(0, 9, shape)).astype(dtype).T
    on_device = mk.asarray(x)
    assert on_device.flags.c_contiguous and mk.asarray(on_device) is on_device
    back = mk.asnumpy(on_device)
    assert back is not on_device and back.shape == x.shape and (back == x).all()


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.uint8, bool])
@pytest.mark.parametrize("shape", [(), 3, (0, 3), (5, 7)])
def test_zeros_are_on_the_device(dtype, shape):
    mk.asarray(np.ones(shape, dtype))  # Its memory is the next to be handed out.
    x = mk.zeros(shape, dtype)
    assert mk.asarray(x) is x and x.dtype == dtype
    assert np.array_equal(mk.asnumpy(x), np.zeros(shape, dtype))


def test_a_kernel_may_add_to_zeros_but_not_to_an_empty_array():
    count = mk.Kernel("__global__ void count(float* x) { atomicAdd(x, 1); }", "count")
    total = mk.zeros(1)
    assert not count.xray(2, 32, (total,)).findings
    count(2, 32, (total,))
    assert mk.asnumpy(total).tolist() == [64]
    with mk.use("cpu"):
        [finding] = count.xray(2, 32, (mk.empty(1),)).findings
    assert finding.kind == "uninitialized"


def test_zeros_refuses_what_empty_does():
    with pytest.raises(ValueError, match="shape"):
        mk.zeros((2, -1))
    with pytest.raises(TypeError, match="one tuple"):
        mk.zeros(2, 3)


def test_what_is_not_numbers_is_refused():
    with pytest.raises(TypeError, match="numbers"):
        mk.asarray(["a"])
    with pytest.raises(ValueError, match="shape"):
        mk.empty((2, -1))
    with pytest.raises(MemoryError):
        mk.empty(2**46)


@pytest.mark.parametrize("dtype", DOUBLE)
def test_a_result_has_its_input_s_type(dtype):
    x = np.arange(6).astype(dtype).reshape(2, 3)
    for given_ in (x.T, mk.asarray(x).T):
        result = doubled(given_)
        assert type(result) is type(given_)
        assert (mk.asnumpy(result) == 2 * x.T).all() and (
            mk.asnumpy(given_) == x.T
        ).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_torch_tensors(dtype, place):
    torch = pytest.importorskip("torch")
    x = (
        torch.arange(12, dtype=getattr(torch, dtype), device=place)
        .reshape(3, 4)
        .requires_grad_()[:, 1:]
        .T
    )
    result = doubled(x)
    assert result.device == x.device and torch.equal(result, 2 * x)
    DOUBLE[mk.asnumpy(x).dtype](9, 1, (result,))
    assert torch.equal(result, 4 * x)


@pytest.mark.gpu
def test_work_goes_on_torch_s_stream_and_into_its_graphs():
    torch = pytest.importorskip("torch")
    x = torch.ones(4, device="cuda")
    doubled(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = doubled(x + 1)
    x.fill_(5)
    graph.replay()
    assert y.tolist() == [12] * 4


@pytest.mark.gpu
def test_both_devices_in_one_process():
    on_device = mk.asarray(np.ones(2, np.float32))
    with mk.use("cpu"):
        assert isinstance(mk.asarray(on_device), np.ndarray)
        assert (
            doubled(np.ones(2, np.float32)).tolist()
            == doubled(on_device).tolist()
            == [2, 2]
        )
    with pytest.raises(TypeError, match=r"a is on GPU 0, b is on the host"):
        Call(a=on_device, b=np.ones(2))


@given(st.lists(st.tuples(st.integers(0, 3000), st.booleans()), max_size=40))
def test_the_pool_never_hands_out_live_memory(requests):
    pool = Pool()
    live = {}
    for mark, (size, drop_one) in enumerate(requests):
        live[mark] = pool.empty((size + 1,), np.dtype(np.int32))[1:]
        live[mark][:] = mark
        if drop_one:
            del live[sorted(live)[size % len(live)]]
    assert all((array == mark).all() for mark, array in live.items())
    live.clear()
    # The gaps have merged again.
    assert pool.address(pool.empty((60 << 20,), np.dtype(np.uint8))) == 1 << 40


def test_an_array_larger_than_a_segment():
    x = mk.empty(20 << 20)
    x[-1] = 4
    DOUBLE[x.dtype](1, 1, (x[-1:],))
    assert x[-1] == 8


def test_timing_runs_the_work():
    x = mk.asarray(np.ones(1, np.float32))

    def work():
        DOUBLE[x.dtype](1, 1, (x,))

    work()
    graph = Graph(work)
    with Timer() as timer:
        graph()
        graph()
    assert x[0] == 8 and isinstance(timer.ms, float)
    measure(work, warmup=1, iterations=2, calls=3)
    assert x[0] == 8 * 2 ** (3 + 12 * (mk.device().kind == "gpu"))


@pytest.mark.parametrize(
    "call",
    [
        mk.asarray,
        lambda x: gemm.matmul(x, x),
        lambda x: ops.argmax(x, 0),
        lambda x: ops.logaddexp2(1.0, x),
    ],
)
def test_a_mask_is_never_dropped_in_silence(call):
    with pytest.raises(TypeError, match="masked array"):
        call(np.ma.masked_equal(np.eye(2, dtype=np.float32), 1))
