"""Every public object gives a thread or a forked child the results it gives alone."""

import gc
import multiprocessing
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

import minikernels as mk
from anycuda.cpu import memory
from minikernels import engine, gemm, ops, sampling
from minikernels.lm import LanguageModel
from minikernels.npu import aclnn, programs
from minikernels.runtime import Graph, Timer
from minikernels.sampling import Sampler, SamplingParams
from minikernels.workbook import exercises, widgets

can_fork = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
CALLS = 16
ADD = mk.Kernel(
    "__global__ void add(int* x, int at, int more) { x[at] += more; }", "add"
)


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def an_engine(_):
    network = engine.InferenceEngine()
    network.add_layer(noise(0, 50, 70), noise(1, 70))
    network.add_layer(noise(2, 70, 9))
    return lambda seed: network.forward(noise(seed, 1 + seed % 3, 50))


def a_sampler(_):
    sampler = Sampler(
        [
            SamplingParams(top_k=5, seed=1),
            SamplingParams(top_p=0.9, frequency_penalty=1, seed=2),
        ],
        2,
    )
    return lambda seed: sampler(noise(seed, 2, 1000), np.full((2, 3), seed), seed)


def a_model(request):
    model = LanguageModel.load(
        request.getfixturevalue("make_folder")(n_embd=48, n_layer=1)
    )
    return lambda seed: model.generate(
        f"Text {seed}", SamplingParams(top_k=9, seed=seed), 3
    )


def tensors(_):
    weights = engine.Tensor.from_host(noise(0, 20, 30))
    return lambda seed: engine.softmax(
        engine.matmul(engine.Tensor.from_host(noise(seed, 3, 20)), weights)
    ).to_host()


def functions(_):
    def call(seed):
        x = gemm.matmul(noise(seed, 5, 33), noise(0, 33, 70))
        return [
            ops.argmax(ops.logaddexp2(x, 1.0), 1),
            sampling.sample(x, SamplingParams(seed=seed)),
        ]

    return call


def a_tile_program(_):
    def call(seed):
        programs.logaddexp2(
            noise(seed, 2, 8), noise(0, 2, 8), out := np.zeros((2, 8), np.float32)
        )
        return out

    return call


def the_xray(_):
    kernel = mk.Kernel(
        "__global__ void k(float* x, int stride) { x[threadIdx.x * stride] = 1; }", "k"
    )
    return lambda seed: str(kernel.xray(1, 32, (noise(0, 300), seed)))


def verdicts(_):
    relu = exercises.ALL["relu"]
    answers = [
        relu.starter.replace(
            "    if", f'    if (i == 0) printf("I am {who}\\n");\n    if'
        )
        for who in "AB"
    ]
    return lambda seed: relu.check(answers[seed % 2]).message


def a_widget(_):
    return lambda seed: widgets.temperature.draw(temperature=0.5 + seed % 4 / 2).summary


OBJECTS = [
    an_engine,
    a_sampler,
    a_model,
    tensors,
    functions,
    a_tile_program,
    the_xray,
    verdicts,
    a_widget,
]
every_object = pytest.mark.parametrize("make", OBJECTS)


@pytest.fixture
def restless():
    """Python changes threads far more often than it would."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def in_threads(call, count=CALLS):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(call, range(count)))


def forked(call):
    """Starts a child now.

    The function that this returns lets it make its call, and gives the result.
    """
    ours, theirs = multiprocessing.Pipe()

    def child():
        theirs.recv()
        try:
            theirs.send(call())
        except Exception as error:
            theirs.send(error)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()

    def result():
        ours.send(None)
        assert ours.poll(120), "the child is stuck"
        return ours.recv()

    return result


@every_object
def test_threads(make, request, restless):
    call = make(request)
    stdout = sys.stdout
    # First, so that they also race to compile and to allocate.
    together = in_threads(call)
    np.testing.assert_equal(together, [call(seed) for seed in range(CALLS)])
    assert sys.stdout is stdout


@can_fork
@every_object
def test_forked_children(make, request, on_cpu):
    call = make(request)
    expected = [call(seed) for seed in range(CALLS)]
    children = [forked(lambda: [call(seed) for seed in range(CALLS)]) for _ in range(2)]
    np.testing.assert_equal(
        in_threads(lambda which: children[which](), 2), [expected, expected]
    )
    np.testing.assert_equal(call(0), expected[0])


@pytest.mark.parametrize("watching", [nullcontext, mk.xray])
def test_threads_that_launch_on_one_host_array_lose_no_write(watching, restless):
    x = np.zeros(64, np.int32)

    def call(at):
        with watching():
            ADD(1, 1, (x, at, at + 1))

    in_threads(call, 64)
    assert x.tolist() == list(range(1, 65))


def test_threads_share_a_kernel_s_variable(restless):
    kernel = mk.Kernel(
        "__device__ int next; __global__ void k(int* out) { *out = atomicAdd(&next,"
        " 1); }",
        "k",
    )

    def ticket(_):
        kernel(1, 1, (out := np.zeros(1, np.int32),))
        return out[0]

    assert sorted(in_threads(ticket, 64)) == list(range(64))


def test_threads_that_wait_for_one_stream_see_all_of_its_work_in_order(restless):
    x = np.ones(4, np.float32)
    stream = aclnn.Stream()
    for _ in range(8):
        aclnn.masked_scale(
            None,
            *aclnn.masked_scale_get_workspace_size(x, np.ones(4, np.uint8), 2.0, x),
            stream,
        )
    assert (
        in_threads(lambda _: stream.synchronize() or x.tolist(), 8) == [[256] * 4] * 8
    )


def test_a_sampler_can_be_sent_to_another_process(on_cpu):
    sampler = Sampler(SamplingParams(top_k=5, seed=1), 2)
    assert (
        pickle.loads(pickle.dumps(sampler))(noise(0, 2, 99)) == sampler(noise(0, 2, 99))
    ).all()


@can_fork
@pytest.mark.usefixtures("on_cpu")
class TestDeviceMemoryAfterAFork:
    def test_each_side_keeps_its_writes_to_itself(self):
        x = mk.asarray(np.zeros(3, np.int32))

        def child():
            x[0] = 1
            ADD(1, 1, (x, 1, 2))
            return x.tolist(), forked_again(x)

        def forked_again(array):
            if (pid := os.fork()) == 0:
                array[:] = 9
                os._exit(0)
            os.waitpid(pid, 0)
            return array.tolist()

        result = forked(child)
        ADD(1, 1, (x, 2, 5))
        assert result() == ([1, 2, 0], [1, 2, 0])
        assert x.tolist() == [0, 0, 5]

    def test_the_parent_may_free_and_reuse_what_the_child_holds(self):
        arrays = [mk.asarray(np.arange(5000))]
        result = forked(lambda: int(arrays[0].sum()))
        arrays.clear()
        gc.collect()
        arrays += [mk.asarray(np.ones(5000, np.int64)) for _ in range(20)]
        assert result() == 5000 * 4999 // 2

    def test_a_fork_while_another_thread_is_busy(self, request):
        call = an_engine(request)
        done = threading.Event()
        expected = call(1)

        def busy():
            with mk.use("cpu"):
                while not done.is_set():
                    call(2)

        (thread := threading.Thread(target=busy)).start()
        children = [forked(lambda: call(1)) for _ in range(5)]
        done.set()
        thread.join()
        np.testing.assert_equal([child() for child in children], [expected] * 5)

    @pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
    def test_a_child_whose_copy_failed_says_so(self, monkeypatch):
        x = mk.asarray(np.zeros(1, np.int32))
        monkeypatch.setattr(memory.Segment, "copy", lambda _: np.empty(2**60, np.uint8))
        error = forked(lambda: ADD(1, 1, (x, 0, 1)))()
        assert isinstance(error, MemoryError) and "spawn" in str(error) and x[0] == 0


@pytest.mark.gpu
@can_fork
def test_on_a_gpu_a_forked_child_is_told_to_spawn(request):
    x = mk.asarray(np.zeros(1, np.int32))
    ADD(1, 1, (x, 0, 1))
    graph = Graph(lambda: ADD(1, 1, (x, 0, 1)))
    calls = [
        lambda: ADD(1, 1, (x, 0, 1)),
        lambda: mk.asnumpy(x),
        graph,
        Timer().__enter__,
        engine.memory_usage,
    ]
    calls += [
        partial(make(request), 0)
        for make in (an_engine, a_sampler, a_model, tensors, functions)
    ]
    for call in calls:
        assert "spawn" in str(forked(call)())
    assert mk.asnumpy(x)[0] == 1


@pytest.mark.gpu
def test_threads_with_streams_of_their_own():
    import cupy

    sampler = Sampler(SamplingParams(top_p=0.9, seed=1), 64)
    network = engine.InferenceEngine()
    for seed in range(3):
        network.add_layer(noise(seed, 2048, 2048) / 45)
    inputs = [
        (mk.asarray(noise(seed, 64, 100_000)), mk.asarray(noise(seed, 4096, 2048)))
        for seed in range(4)
    ]

    def call(index):
        logits, x = inputs[index % 4]
        with cupy.cuda.Stream(non_blocking=True):
            scores = network.forward(x)
            return mk.asnumpy(sampler(logits)), mk.asnumpy(scores[::97])

    mk.runtime.synchronize()
    np.testing.assert_equal(
        in_threads(call, 64), [call(index) for index in range(4)] * 16
    )


@pytest.mark.gpu
@pytest.mark.parametrize("shared", ["sampler", "engine"])
def test_a_call_on_another_stream_waits_for_the_one_before(shared):
    import cupy

    network = engine.InferenceEngine()
    network.add_layer(noise(0, 64, 64))
    call = (
        Sampler(SamplingParams(top_k=5), 2) if shared == "sampler" else network.forward
    )
    x = mk.asarray(noise(0, 2, 64))
    dawdle = mk.Kernel(
        "__global__ void k() { for (auto end = clock64() + (1ll << 30); clock64() <"
        " end;) {} }",
        "k",
    )
    dawdle.compile()
    first = cupy.cuda.Stream(non_blocking=True)
    second = cupy.cuda.Stream(non_blocking=True)
    # Compiling and allocating could wait for the whole device.
    for stream in (first, second) * 3:
        with stream:
            mk.asnumpy(call(x))
    with first:
        dawdle(1, 1, ())
        dawdled = first.record()
        call(x)
    with second:
        call(x)
    second.synchronize()
    assert dawdled.done
