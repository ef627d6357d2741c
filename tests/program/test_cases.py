"""What a program gets from the runtime, and what is said of its mistakes.

The error codes are those that the same calls got on an H200, with CUDA 13.0.
"""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from anycuda import devices, program

CASES = Path(__file__).with_name("cases.cu")
COMMAND = [sys.executable, "-m", "minikernels", "run", str(CASES)]
LINES = {
    name: number
    for number, line in enumerate(CASES.read_text().split("\n"), 1)
    for name in re.findall(r"// @(\w+)$", line)
}
either_way = pytest.mark.parametrize("xray", [True, False])


class Run(NamedTuple):
    status: int
    out: str
    err: str

    def said(self, line, kind):
        """The one message of this kind at this line."""
        pattern = rf"cases.cu, line {LINES[line]}, {kind}: (.*)\n +{LINES[line]} \| "
        (message,) = re.findall(pattern, self.err)
        return message


@pytest.fixture
def run(capfd):
    def run(*arguments, xray=True):
        status = program.run([CASES], arguments, xray=xray)
        out, err = (text.replace("\r\n", "\n") for text in capfd.readouterr())
        # On a cold cache and a busy machine, the build shows its progress.
        err = re.sub(r"^(Building the C library|  \d+ file).*\n", "", err, flags=re.M)
        return Run(status, out.strip(), err)

    return run


@pytest.mark.parametrize(
    "sizes", ["1 2048 0", "0 32 0", "1 0 0", f"1 32 {49 * 1024}"], ids=str
)
def test_a_bad_launch_does_nothing_and_gives_its_error_once(run, sizes):
    done = run("bad_launch", *sizes.split())
    assert (done.status, done.out) == (0, "1 1 0 0 0")
    assert "nothing is launched" in done.said("launch", "note")


def test_a_good_launch_says_nothing(run):
    assert run("bad_launch", "1", "1024", str(48 * 1024)) == (0, "0 0 0 0 1", "")


def test_attributes_and_occupancy(run):
    assert run("more_shared") == (0, f"0 0 {2048 // 96} 3 {4 * 2048}", "")


def test_the_properties_are_the_cpu_devices(run):
    cpu = devices.cpu()
    assert run("properties").out == (
        f"{cpu.arch} {cpu.multiprocessors} {cpu.shared_memory}"
    )


@pytest.mark.parametrize(
    ("case", "xray", "code", "line", "kind"),
    [
        ("assert", True, 710, "assert", "failure"),
        ("assert", False, 710, "assert", "failure"),
        ("null", True, 700, "fill", "out-of-bounds"),
        ("null", False, 700, "fill", "out-of-bounds"),
        ("misaligned", True, 716, "misaligned", "misaligned"),
    ],
)
def test_a_kernels_error_comes_at_the_next_wait_and_stays(
    run, case, xray, code, line, kind
):
    done = run(case, xray=xray)
    assert (done.status, done.out) == (1, f"0 {code} {code} 0 {code} 0 0 46")
    assert done.said(line, kind).startswith("In ")


@either_way
@pytest.mark.parametrize(
    ("case", "line", "cause"),
    [
        ("kernel_reads_host", "fill", "x points to the host's memory"),
        ("kernel_reads_host_through_a_table", "rows", "a pointer to no array"),
        ("kernel_reads_freed", "fill", f"x was freed on line {LINES['freed']}"),
    ],
)
def test_a_kernel_cannot_use_other_memory(run, xray, case, line, cause):
    done = run(case, xray=xray)
    assert (done.status, done.out) == (1, "700")
    assert cause in done.said(line, "out-of-bounds")
    assert "cudaMemcpy" in done.said(line, "out-of-bounds")


@pytest.mark.parametrize(
    ("case", "line", "out"),
    [("host_reads_device", "read", "before"), ("host_copies_device", "memcpy", "")],
)
def test_host_code_cannot_use_device_memory(run, case, line, out):
    done = run(case, xray=False)
    assert (done.status, done.out) == (139, out)
    message = done.said(line, "device-pointer")
    assert f"reads the 256 bytes from cudaMalloc on line {LINES['device']}" in message
    assert "cudaMemcpy" in message


@pytest.mark.parametrize(
    ("case", "out", "line", "kind", "words"),
    [
        ("wrong_direction", "1", "direction", "copy", "its source is device memory"),
        ("harmless_direction", f"0 {0x01010101}", "harmless", "copy", "HostToHost"),
        ("past_the_end", "1", "past", "out-of-bounds", "ends 4 bytes past the 256"),
        ("second_free", "0 1", "second_free", "free", f"line {LINES['first_free']}"),
        ("race", "", "race", "race", "__syncthreads"),
        ("uninitialized", "10", "add", "uninitialized", "x[0]"),
        ("early_copy", "0 0", "early_copy", "too-early", f"line {LINES['async']}"),
        ("early_write", "0", "early_write", "too-early", "may still be reading"),
    ],
)
def test_a_mistake_does_what_it_does_on_a_gpu_and_is_found(
    run, case, out, line, kind, words
):
    done = run(case)
    assert (done.status, done.out) == (1, out)
    assert words in done.said(line, kind)
    assert done.err.endswith("cases: 1 finding\n")


@pytest.mark.parametrize("n", [1000, 200_000])
def test_a_missing_sizeof_names_the_access_and_the_allocation(run, n):
    done = run("no_sizeof", str(n))
    assert (done.status, done.out) == (1, "0")
    message = done.said("fill", "out-of-bounds")
    assert f"writes x[{n // 4}], but x has {n // 4} elements" in message
    assert f"{n:,} bytes from cudaMalloc on line {LINES['no_sizeof']}" in message


@either_way
def test_reading_managed_memory_without_waiting(run, xray):
    done = run("early_managed", xray=xray)
    assert done.status == 1
    message = done.said("early_managed", "too-early")
    assert f"the launch of fill on line {LINES['unawaited']}" in message


@either_way
def test_every_way_of_waiting_counts(run, xray):
    assert run("waits", xray=xray) == (0, "1 1 2 3", "")


def test_memory_that_is_never_freed_is_one_note_and_no_failure(run):
    done = run("leak")
    assert done.status == 0
    assert "never freed" in done.said("leak", "note")


@either_way
def test_pointers_in_structs_and_tables_a_template_and_a_macro(run, xray):
    assert run("pointers", xray=xray) == (0, "0 11 22", "")


@either_way
def test_variables_have_their_first_values_and_both_sides_see_them(run, xray):
    assert run("variables", xray=xray) == (0, "44 q -0.1 -2 7", "")


def test_a_pointer_may_lose_its_const_or_start_outside_its_array(run):
    assert run("odd_pointers") == (0, "9 9", "")


def test_copies_of_rows(run):
    assert run("rows") == (0, "512 bc.ef.", "")


@either_way
def test_a_warp_prints_in_step_and_when_the_host_waits(run, xray):
    lines = ["host", "only 1", "first 0", "first 1", "second 0", "second 1"]
    assert run("printing", xray=xray) == (0, "\n".join([*lines, "work", "end"]), "")


def test_what_a_kernel_prints_is_lost_if_nothing_waits(run):
    done = run("never_waits")
    assert (done.status, done.out) == (0, "")
    assert "cudaDeviceSynchronize" in done.said("never_waits", "note")


def test_a_crash_has_its_line_and_shows_what_was_printed(run):
    done = run("crash")
    assert (done.status, done.out) == (139, "before first 0\nsecond 0")
    assert "memory that is not its own" in done.said("crash", "crash")


def test_elapsed_time_is_the_cpus_and_says_so_once(run):
    done = run("timing")
    assert (done.status, done.out) == (0, "1 1")
    (line,) = done.err.splitlines()
    assert "the CPU's time" in line


def test_a_launch_that_is_too_large_runs_and_says_so_once(run):
    done = run("many_threads")
    assert (done.status, done.out) == (0, "5000000")
    assert "was not X-rayed" in done.said("many_threads", "note")
    assert run("many_threads", xray=False) == (0, "5000000", "")


def test_many_allocations_keep_apart(run):
    assert run("many_allocations") == (0, f"{sum(range(300))} {sum(range(300))}", "")


@pytest.mark.slow
def test_a_loop_of_launches_is_x_rayed_only_at_first(run):
    done = run("many_launches")
    assert done.out == "3000"
    assert "not X-rayed from now on" in done.said("many_launches", "note")
    assert "__syncthreads" in done.said("race", "race")


@pytest.mark.slow
def test_a_loop_that_is_only_long_is_no_failure(run):
    done = run("long_loop")
    assert (done.status, done.out) == (0, "ended")
    assert "still in this loop" in done.err


def test_arguments_input_files_and_status_are_a_native_programs(tmp_path):
    file = tmp_path / "my result.txt"
    done = subprocess.run(
        [*COMMAND, "--no-xray", "--", "native", str(file), "-D a --no-xray"],
        input="21\n",
        capture_output=True,
        text=True,
    )
    assert (done.returncode, file.read_text()) == (21, "42")
    assert done.stderr.endswith("-D a --no-xray")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no signal for one process")
@pytest.mark.parametrize(
    ("case", "number"),
    [
        ("host_loop", signal.SIGINT),
        ("kernel_loop", signal.SIGINT),
        ("host_loop", signal.SIGTERM),
    ],
)
def test_an_endless_loop_can_be_stopped_and_leaves_no_process(run, case, number):
    run("printing", xray=False)  # So that nothing is still being built.
    with psutil.Popen(
        [*COMMAND, "--no-xray", "--", case], stdout=subprocess.PIPE, text=True
    ) as process:
        if case == "host_loop":
            assert process.stdout.readline() == "spinning\n"
        else:
            while sum(each.cpu_times().user for each in process.children()) < 0.5:
                time.sleep(0.05)
        children = process.children()
        process.send_signal(number)
        # It ends only once every process has closed the pipe.
        rest = process.stdout.read()
    assert rest == ("spinning\n" if case == "kernel_loop" else "")
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    assert children
