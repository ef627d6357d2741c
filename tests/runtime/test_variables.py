"""`__device__` and `__constant__` variables: who shares them, and who fills them."""

from contextlib import nullcontext

import numpy as np
import pytest

import minikernels as mk
from minikernels.runtime import Graph

BOX = """
__device__ int box = 1;
__global__ void put(int value) { box = value; }
__global__ void add(int value) { box += value; }
__global__ void get(int* out) { *out = box; }
template <int kFactor> __global__ void times() { box *= kFactor; }
"""
COPY = "__global__ void copy(float* out) { out[threadIdx.x] = table[threadIdx.x]; }"
FILL = "int main() { CHECK(cudaMemcpyToSymbol(table, host, 12)); }"
TABLE = np.float32([3, 4, 5])


@pytest.fixture(params=[nullcontext, mk.xray], ids=["plain", "xray"])
def either(request):
    """Runs a test on the device, and again under the X-ray."""
    with request.param():
        yield


def kernels(source, *names):
    return [mk.Kernel(source, name) for name in names]


def result_of(kernel, dtype=np.int32, threads=1):
    out = np.zeros(threads, dtype)
    kernel(1, threads, (out,))
    return out.tolist()


@pytest.fixture
def box(request):
    """The source, in a text that no other test has."""
    return f"{BOX}// {request.node.name}"


@pytest.mark.usefixtures("either")
def test_the_kernels_of_a_source_share_a_variable(box):
    put, get, double, triple = kernels(box, "put", "get", "times<2>", "times<3>")
    assert result_of(get) == [1]
    put(1, 1, [7])
    assert result_of(get) == [7]
    for kernel in (double, triple, double):
        kernel(1, 1, [])
    assert result_of(get) == [84]
    put(1, 1, [1])
    assert result_of(get) == [1]


def test_kernels_that_are_made_again_start_afresh_and_leave_the_old_ones(box):
    old_put, old_get = kernels(box, "put", "get")
    old_put(1, 1, [7])
    put, get = kernels(box, "put", "get")
    assert result_of(get) == [1]
    put(1, 1, [9])
    assert result_of(old_get) + result_of(get) == [7, 9]


def test_the_kernels_of_a_file_share(tmp_path):
    (tmp_path / "box.cuh").write_text(BOX)
    for number, text in enumerate(['#include "box.cuh"', BOX]):
        file = tmp_path / f"{number}.cu"
        file.write_text(f"{text}\n// {tmp_path.name}")
        put, get = (mk.Kernel.from_file(file, name) for name in ("put", "get"))
        put(1, 1, [7])
        assert result_of(get) == [7]


def test_values_follow_a_kernel_from_one_device_to_another(box):
    add, get = kernels(box, "add", "get")
    for place in (nullcontext(), mk.xray(), nullcontext(), mk.use("cpu")):
        with place:
            add(1, 1, [10])
    add.xray(1, 1, [1000])  # It works on copies.
    assert result_of(get) == [41]


def test_the_xray_sees_what_a_launch_left():
    source = """__device__ int at;
    __global__ void move(int to) { at = to; }
    __global__ void mark(int* x) { x[at] = 1; }"""
    move, mark = kernels(source, "move", "mark")
    x = np.zeros(4, np.int32)
    assert not mark.xray(1, 1, [x]).findings
    move(1, 1, [4])
    assert "x[4]" in mark.xray(1, 1, [x]).findings[0].message


def test_the_launches_of_a_graph_share(box):
    put, add, get = kernels(box, "put", "add", "get")
    out = mk.asarray(np.zeros(1, np.int32))

    def work():
        add(1, 1, [2])
        add(1, 1, [3])
        get(1, 1, [out])

    work()
    graph = Graph(work, only_launches=True)
    put(1, 1, [100])
    graph()
    graph()
    assert mk.asnumpy(out).tolist() == result_of(get) == [110]


def test_an_initial_address_is_right_everywhere():
    source = """__device__ int twice(int x) { return 2 * x; }
    __device__ int (*operation)(int) = twice;
    __device__ int next() { static int calls; return ++calls; }
    __global__ void first(int* out) { *out = operation(next()); }
    __global__ void second(int* out) { *out = -operation(next()); }"""
    first, second = kernels(source, "first", "second")
    assert result_of(first) + result_of(second) == [2, -4]
    with mk.xray():
        assert result_of(first) == [6]
    assert result_of(second) == [-8]


@pytest.mark.usefixtures("either")
@pytest.mark.parametrize(
    ("declaration", "host", "name"),
    [
        ("__constant__ float table[3];", FILL, "table"),
        ("__constant__ float table[3];", "", "table"),
        ("static __constant__ float other[2] = {1, 2};\n"
         "static __constant__ float more, table[3];", "", "table"),
        ("__constant__ float table[3] = {1, 1, 1};", FILL, "table"),
        ("__device__ float table[3];", FILL, "table"),
        ("__managed__ float table[3];", "int main() { table[1] = 4; }", "table"),
        ("namespace a { __constant__ float table[3]; } using a::table;", "",
         "a::table"),
    ],
)  # fmt: skip
def test_a_variable_that_host_code_fills_must_be_filled(declaration, host, name):
    idle = "__global__ void idle(int* table) { *table = 2; }"
    copy, idle = kernels(f"{declaration}\n{COPY}\n{idle}\n{host}", "copy", "idle")
    with pytest.raises(mk.KernelError, match=rf'\.set_variable\("{name}", values\)'):
        result_of(copy, np.float32, 3)
    assert result_of(idle) == [2]
    copy.set_variable(name, TABLE)
    assert result_of(copy, np.float32, 3) == [3, 4, 5]
    copy.set_variable(name, np.float32(9))
    assert result_of(copy, np.float32, 3) == [9, 4, 5]


@pytest.mark.parametrize(
    "source",
    [
        "__constant__ float table[3] = {};",
        "__device__ float table[3];",
        "__device__ float table[3]; int main() { cudaMemcpyFromSymbol(x, table, 4); }",
    ],
)
def test_zeros_that_the_program_means_are_read(source):
    assert result_of(mk.Kernel(f"{source}\n{COPY}", "copy"), np.float32) == [0]


def test_a_variable_is_filled_through_any_kernel_and_only_with_its_type():
    source = f"static __constant__ float table[3];\n{COPY}\n__global__ void idle() {{}}"
    idle, copy = kernels(source, "idle", "copy")
    with pytest.raises(TypeError, match="holds float32, but values holds float64"):
        idle.set_variable("table", np.ones(1))
    idle.set_variable("table", TABLE)
    assert result_of(copy, np.float32, 3) == [3, 4, 5]
    idle.set_variable("table", mk.asarray(-TABLE))
    assert result_of(copy, np.float32, 3) == [-3, -4, -5]


def test_both_compilers_find_the_variables_that_each_kernel_uses():
    nvrtc = pytest.importorskip("anycuda.gpu.nvrtc")
    source = """__constant__ int first[2], second[2];
    namespace far { static __device__ int third; }
    __device__ int* pointer = &far::third;
    __device__ __noinline__ int helper(int i) { return second[i]; }
    __global__ void none(int* first) { printf("second %f", sinf(*first)); }
    __global__ void direct(int* x) { *x = first[*x]; }
    __global__ void calls(int* x) { *x = helper(*x); }
    __global__ void points(int* x) { *x = ++*pointer; }"""
    used = {
        "none": set(),
        "direct": {"first"},
        "calls": {"second"},
        "points": {"pointer", "far::third"},
    }
    for name, variables in used.items():
        kernel = mk.Kernel(source, name)
        assert set(kernel.compile().used_variables) == variables
        assert set(nvrtc.compile_for(kernel.unit, 75).used_variables) == variables


def test_large_shared_memory_outlasts_a_new_instance_of_a_template():
    source = """__device__ int total;
    template <int kStep> __global__ void step(int* out) {
      extern __shared__ int room[];
      room[15000] = total += kStep;
      *out = room[15000];
    }"""
    out = mk.asarray(np.zeros(1, np.int32))
    one, ten = kernels(source, "step<1>", "step<10>")
    for kernel in (one, one, ten, one, ten, one):
        kernel(1, 1, [out], 61_000)
    assert mk.asnumpy(out).tolist() == [24]
