"""Arguments, refusals and failures."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minikernels as mk

SCALE = mk.Kernel(
    """__global__ void __launch_bounds__(512) scale(float* x, int n, float by) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= by;
}""",
    "scale",
)


def still_works():
    x = np.ones(3, np.float32)
    SCALE(1, 32, (x, 3, 2))
    return x.tolist() == [2, 2, 2]


def test_numbers_take_the_declared_types():
    source = """
    struct Pair {
      int a;
      float b;
    };
    __global__ void k(double* out, char c, unsigned long long u, float f, bool b,
                      half h, int2 v, Pair p, int* none) {
      double all[] = {double(c), double(u), f, double(b),
                      float(h), double(v.y), p.b, double(!none)};
      for (int i = 0; i < 8; i++) out[i] = all[i];
    }"""
    out = np.zeros(8)
    pair = np.array((1, 2.5), [("a", "i4"), ("b", "f4")])
    mk.Kernel(source, "k")(
        1, 1, (out, -3, 2**63, np.float64(0.1), True, 1.5, (4, 5), pair, None)
    )
    assert out.tolist() == [-3, 2**63, float(np.float32(0.1)), 1, 1.5, 5, 2.5, 1]


X = np.ones(8, np.float32)


@pytest.mark.parametrize(
    ("grid", "block", "args", "shared_mem", "kind", "words"),
    [
        (1, 8, (X, 8), 0, TypeError, "takes 3 arguments, and was given 2"),
        (1, 8, X, 0, TypeError, "args must be a tuple"),
        (
            1,
            8,
            (X.astype(np.float64), 8, 2),
            0,
            TypeError,
            r"argument 1 \(x\) points to float32.*float64",
        ),
        (1, 8, (X.astype(np.int32), 8, 2), 0, TypeError, "holds int32"),
        (1, 8, (X.astype(">f4"), 8, 2), 0, TypeError, "holds >f4"),
        (1, 8, (X[::2], 4, 2), 0, TypeError, "not contiguous"),
        (1, 8, ([1.0], 1, 2), 0, TypeError, "pass an array, not a list"),
        (1, 8, (7, 1, 2), 0, TypeError, "is a pointer"),
        (1, 8, (X, 8.0, 2), 0, TypeError, r"argument 2 \(n\) takes one int32"),
        (1, 8, (X, 8, X[:1]), 0, TypeError, "not an array"),
        (1, 8, (X, 8, "2"), 0, TypeError, "not a str"),
        (1, 8, (X, 2**31, 2), 0, ValueError, "cannot hold 2147483648"),
        (0, 8, (X, 8, 2), 0, ValueError, "grid of 0"),
        ((1, 65536), 8, (X, 8, 2), 0, ValueError, "grid"),
        (1.5, 8, (X, 8, 2), 0, TypeError, "grid must be a whole number"),
        (1, 1025, (X, 8, 2), 0, ValueError, "block of 1025"),
        (1, (33, 32), (X, 8, 2), 0, ValueError, "1056 threads"),
        (1, (1, 1, 65), (X, 8, 2), 0, ValueError, "block"),
        (1, 1024, (X, 8, 2), 0, ValueError, "__launch_bounds__"),
        (1, 8, (X, 8, 2), 300_000, ValueError, "300,000 bytes of shared memory"),
        (1, 8, (X, 8, 2), -1, ValueError, "shared_mem"),
    ],
)
def test_refusals(grid, block, args, shared_mem, kind, words):
    with pytest.raises(mk.KernelError, match=words) as raised:
        SCALE(grid, block, args, shared_mem)
    assert isinstance(raised.value, kind)
    assert (X == 1).all() and still_works()


def test_too_much_static_shared_memory_is_refused():
    source = (
        "__global__ void k(float* x) { __shared__ float s[13000]; s[(int)*x] = x[1]; *x"
        " = s[(int)x[2]]; }"
    )
    with pytest.raises(mk.KernelError, match="shared"):
        mk.Kernel(source, "k")(1, 1, (X.copy(),))


def test_a_misaligned_device_array_is_refused():
    with pytest.raises(mk.KernelError, match="multiple of 16"):
        mk.Kernel("__global__ void k(float4* x) { *x = {}; }", "k")(
            1, 1, (mk.asarray(X)[1:],)
        )


def test_a_kernel_for_a_newer_gpu_says_so():
    with pytest.raises(mk.KernelError, match="needs an sm_999"):
        mk.Kernel("__global__ void k() {}", "k", arch=999)(1, 1, ())


def test_overlapping_host_arrays_overlap_on_the_device():
    x = np.zeros(4, np.int32)
    mk.Kernel("__global__ void k(int* a, int* b) { a[1] = 5; b[1] = b[0] + 1; }", "k")(
        1, 1, (x, x[1:])
    )
    assert x.tolist() == [0, 5, 6, 0]


def test_a_read_only_array_can_be_read_and_not_written():
    frozen = np.frombuffer(X.tobytes(), np.float32)
    SCALE(1, 8, (frozen, 8, 1))
    with pytest.raises(mk.KernelError, match="read-only"):
        SCALE(1, 8, (frozen, 8, 2))


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "mistake",
    ["x[0] = undeclared;", "x[0] = 1 +;", "atomicAdd(x);", "#include <no_such.h>"],
)
def test_a_compile_error_points_at_the_line(mistake, ending):
    source = ending.join(
        ["\ufeff#include <stdio.h>", "__global__ void k(float* x) {", mistake, "}"]
    )
    with pytest.raises(mk.KernelError, match="line 3") as raised:
        mk.Kernel(source, "k", {"UNUSED": 1}).compile()
    assert raised.value.line == 3 and mistake in str(raised.value)
    assert "host code" not in str(raised.value)


@pytest.mark.parametrize("name", ["missing", "second", "helper"])
def test_a_name_that_is_no_kernel(name):
    source = (
        "__device__ void helper() {} __global__ void first() {} template <int N>"
        " __global__ void second() {}"
    )
    with pytest.raises(mk.KernelError, match="__global__"):
        mk.Kernel(source, name).compile()


def test_defines():
    out = np.zeros(1, np.int32)
    for value in (3, 4):
        mk.Kernel(
            "__global__ void k(T* out) { *out = N + ON; }",
            "k",
            {"N": value, "T": "int", "ON": True},
        )(1, 1, (out,))
        assert out[0] == value + 1


def test_a_file_as_windows_saves_it_with_a_header_beside_it(tmp_path):
    (tmp_path / "answer.cuh").write_bytes(
        b"\xef\xbb\xbf#include <cstdio>\r\n#define ANSWER \\\r\n 42\r\n"
    )
    (tmp_path / "k.cu").write_bytes(
        b'\xef\xbb\xbf#include "answer.cuh"\r\n__global__ void k(int* x) { *x ='
        b" ANSWER; }"
    )
    out = np.zeros(1, np.int32)
    mk.Kernel.from_file(tmp_path / "k.cu", "k")(1, 1, (out,))
    assert out[0] == 42
    (tmp_path / "k.cu").write_text("// é", encoding="utf-16")
    with pytest.raises(ValueError, match="not UTF-8"):
        mk.Kernel.from_file(tmp_path / "k.cu", "k")


def test_launches_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: still_works(), range(40)))


@pytest.mark.usefixtures("on_cpu")
class TestFailuresOnTheCpu:
    @pytest.mark.parametrize(
        ("body", "words"),
        [
            ("x[-(1ll << 43)] = 1;", "crashed"),
            ("*(int*)nullptr = 1;", "crashed"),
            ("x[0] = deeper(x);", "crashed"),
            (
                "assert(threadIdx.x != 37);",
                r"line 3: assert\(threadIdx.x != 37\) failed in thread 37 of block",
            ),
            ("if (threadIdx.x % 2) __syncwarp(); else __syncthreads();", "stuck"),
            ('asm volatile("trap;");', "line 3: __trap"),
            ('asm volatile("brkpt;");', "line 3: inline PTX"),
            ("never_defined();", "line 3: .*never_defined.* never defined"),
        ],
    )
    def test_the_process_lives_on_with_its_arrays(self, body, words):
        if "line 3: " in words and "assert" not in words:
            pytest.importorskip("ziglang")  # What does not compile is in no cache.
        helpers = (
            "void never_defined(); int deeper(volatile int* x) { int next = *x + 1;"
            " return deeper(&next) / *x; }"
        )
        source = f"{helpers}\n__global__ void k(int* x) {{\n{body}\n}}"
        kept = mk.asarray(np.arange(5, dtype=np.float32))
        with pytest.raises(mk.KernelError, match=words):
            mk.Kernel(source, "k")(2, 64, (np.zeros(4, np.int32),))
        SCALE(1, 8, (kept, 5, 2))
        assert kept.tolist() == [0, 2, 4, 6, 8]

    @pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
    def test_an_endless_loop_yields_to_an_interrupt(self):
        kernel = mk.Kernel("__global__ void k() { while (true) {} }", "k")
        kernel.compile()
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            kernel(4, 32, ())
        signal.signal(signal.SIGINT, previous)
        assert still_works()
