"""What builds, what is refused, and `%%cuda --run`."""

import _thread
import threading
import time

import pytest

from anycuda import KernelError, program
from anycuda.program import cell, toolchain
from minikernels import cli
from minikernels.workbook.cells import magics


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    folder = tmp_path / "my cours é"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


def write(name, text, encoding="utf-8"):
    with open(name, "w", encoding=encoding, newline="\r\n") as file:
        file.write(text)


@pytest.mark.slow
def test_several_files_with_headers_and_macros_as_editors_save_them(in_a_folder, capfd):
    (in_a_folder / "my headers").mkdir()
    write(
        "my headers/kernel.cu.h",
        """// Größe
static __device__ int own = OWN;
static __global__ void add(int* x) {
  x[threadIdx.x] += own * SCALE;
}""",
        "cp1252",
    )
    write(
        "Main.CU",
        """#define OWN 1
#include <kernel.cu.h>
void other(int* x);
int main() {
  int* x;
  cudaMallocManaged(&x, sizeof(int));
  add << <1, 1 >> > (x);
  other(x);
  cudaDeviceSynchronize();
  printf("%d %s", *x, __FILE__);
  cudaFree(x);
}""",
        "utf-8-sig",
    )
    other = """#define OWN 10
#include "my headers/kernel.cu.h"
void other(int* x) { add<<<1, THREADS>>>(x); }"""
    write("other.cpp", "#define THREADS 1\n" + other, "utf-16")
    words = ["run", "Main.CU", "-I", "my headers", "other.cpp", "-DSCALE=3"]
    assert cli.main(words) == 0
    assert capfd.readouterr().out == "33 Main.CU"

    write("other.cpp", "#define THREADS 2\n" + other)
    assert cli.main(words) == 1
    err = capfd.readouterr().err
    assert "kernel.cu.h, line 4, out-of-bounds: In add" in err
    assert "cudaMallocManaged on Main.CU, line 6" in err

    write("my headers/kernel.cu.h", "\n\nint broken = ;")
    assert cli.main(words) == 1
    assert "kernel.cu.h, line 3: expected expression" in capfd.readouterr().err


@pytest.mark.slow
def test_habits_that_nvcc_takes_and_clang_does_not(capfd):
    source = """#include <cuda.h>
__global__ void count(int* total) {
#pragma unroll
  int one = cosh(0) + hypot(0, 0.f);
  atomicAdd(total, one);
}

main() {
  int* total;
  cudaMallocManaged(&total, sizeof(int));
  *total = 0;
  for (int n = 3; n < 5; n++) {
    int row[n] = {0}, table[n][n] = {{0}};
    *total += row[2]++ + table[0][2]++;
  }
  count<<<{2, 3}, dim3{4, 5}>>>(total);
  assert(cudaDeviceSynchronize() == CUDA_SUCCESS);
  printf("%d %g %g", *total, rsqrtf(*total - 116), rsqrt(*total - 104.0));
  cudaFree(total);
}"""
    write("p.cu", source)
    assert program.run("p.cu") == 0
    assert capfd.readouterr().out == "120 0.5 0.25"


@pytest.mark.slow
def test_what_programs_assume_of_the_library_of_gcc_compiles():
    source = """#include <chrono>
#include <iomanip>
using namespace std::chrono;
std::stringstream text;
system_clock::time_point start = high_resolution_clock::now();"""
    write("p.cu", source)
    # With no main, nothing is linked, and so the C++ library is not built.
    with pytest.raises(KernelError, match="has no main"):
        program.run("p.cu")


@pytest.mark.parametrize(
    ("start", "statement", "words"),
    [
        ("#include <cublas_v2.h>", "cublasHandle_t handle;", "line 4: it uses cuBLAS"),
        ("#include <thrust/sort.h>", "", "line 1: it uses Thrust"),
        ("", "cudaGraphLaunch(0, 0);", "line 4: it uses cudaGraphLaunch"),
        ("__global__ void k() { k<<<1, 1>>>(); }", "", "launch from inside a kernel"),
        *[
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("#include <cudnn.h>", "cudnnCreate(0);", "line 4: it uses cuDNN"),
                ('#include "cuda_utils.h"', "", "name its folder with -I"),
                ("void absent(int);", "absent(1);", r"uses _*\w*absent.*, which none"),
                ("#define main other", "", "has no main"),
                ('__global__ void k() { asm("pmevent 1;"); }', "", "lacks pmevent"),
                ("__global__ void k() { free(malloc(4)); }", "", "only a GPU can"),
                (
                    "__global__ void k() { __shared__ int x[20000]; x[0] = 1; }",
                    "",
                    "80,000 bytes",
                ),
            ]
        ],
    ],
)
def test_what_cannot_run_is_refused_before_anything_does(
    capfd, start, statement, words
):
    write("p.cu", f'{start}\nint main() {{\n  puts("ran");\n  {statement}\n}}')
    with pytest.raises(KernelError, match=words):
        program.run(["p.cu"])
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.cu"], "there is no file absent.cu"),
        (["p.cu", "data.txt"], "own arguments after --"),
        (["p.cu", "-I", "absent"], "there is no such folder"),
        (["p.cu", "-D", "1=2"], "write NAME or NAME=VALUE"),
    ],
)
def test_a_bad_command_line(capsys, words, message):
    write("p.cu", "")
    write("data.txt", "")
    assert cli.main(["run", *words]) == 1
    assert message in capsys.readouterr().err


def test_building_a_library_shows_progress(in_a_folder, monkeypatch, capsys):
    monkeypatch.setenv("MINIKERNELS_CACHE", str(in_a_folder))
    monkeypatch.setitem(toolchain._SECONDS_BETWEEN_REPORTS, "C++", 0.01)
    (in_a_folder / "zig/o/a").mkdir(parents=True)
    err = ""
    with toolchain._progress("C++"):
        for name, words in [("string.o", "  1 file, "), ("vector.o", "  2 files, ")]:
            (in_a_folder / "zig/o/a" / name).touch()
            while words not in err:
                err += capsys.readouterr().err
                time.sleep(0.01)
    assert err.count("Building the C++ library") == 1


CELL = """#include "size.h"
__global__ void clear(int* x) { x[threadIdx.x] = 0; }
int main(int argc, char** argv) {
  int* x;
  cudaMalloc(&x, SIZE * sizeof(int));
  clear<<<1, atoi(argv[1])>>>(x);
  cudaFree(x);
  printf("%s é\\n", argv[2]);
  while (argc > 3) puts("again");
}"""


@pytest.mark.slow
def test_a_cell_shows_its_output_and_its_findings(capsys):
    write("size.h", "#define SIZE (2 * HALF)")
    write("numpy.py", "raise SystemExit('a file of the reader was imported')")
    magics.cuda("--run -D HALF=2 -- 4 'two words'", CELL)
    assert capsys.readouterr().out == "two words é\n"

    with pytest.raises(KernelError, match="status 1"):
        magics.cuda("-D HALF=2 --run -- 5 more", CELL)
    assert "cell.cu, line 3, out-of-bounds" in capsys.readouterr().err


@pytest.mark.slow
def test_a_cell_that_prints_for_ever_is_cut_short_and_can_be_stopped(capsys):
    write("size.h", "#define SIZE 4")
    shown = []

    def stop_when_cut():
        while "the rest is not shown" not in "".join(shown):
            shown.append(capsys.readouterr().out)
            time.sleep(0.05)
        _thread.interrupt_main()

    threading.Thread(target=stop_when_cut, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        magics.cuda("--run -- 4 for ever", CELL)
    assert len("".join(shown)) < cell.MOST_SHOWN + 100
