"""What a kernel printed is shown, even if its launch never comes to an end."""

import _thread
import threading
from contextlib import nullcontext

import numpy as np
import pytest

import minikernels as mk

pytestmark = pytest.mark.usefixtures("on_cpu")


def interrupt_once_set(flag):
    def watch():
        while not flag[0]:
            threading.Event().wait(0.01)
        _thread.interrupt_main()

    threading.Thread(target=watch, daemon=True).start()


def run_until_interrupted(body):
    """The body sets the flag once it has printed."""
    kernel = mk.Kernel(f"__global__ void k(volatile int* flag) {{ {body} }}", "k")
    flag = mk.asarray(np.zeros(1, np.int32))
    kernel.compile()
    interrupt_once_set(flag)
    with pytest.raises(KeyboardInterrupt):
        kernel(1, 1, (flag,))


def test_an_interrupted_kernel_shows_its_output_once(capsys):
    run_until_interrupted(
        'char word[] = "here"; printf("%s, %*d%% %s\\n", word, 3, 7, "too");'
        " word[0] = 'x'; while (true) *flag = 1;"
    )
    assert capsys.readouterr().out == "here,   7% too\n"
    mk.Kernel('__global__ void k() { printf("next\\n"); }', "k")(1, 1, ())
    assert capsys.readouterr().out == "next\n"


def test_endless_output_is_cut_short(capsys):
    run_until_interrupted(
        'for (long long i = 0;; i++) { printf("%lld\\n", i); *flag = i > 5000; }'
    )
    *lines, note = capsys.readouterr().out.splitlines()
    assert lines == [str(i) for i in range(1000)]
    assert "the rest is not shown" in note


@pytest.mark.parametrize(
    ("place", "fault"),
    [
        (nullcontext, "x[1ll << 40] = 1;"),
        (nullcontext, "assert(*x);"),
        (mk.xray, "assert(*x);"),
    ],
)
def test_a_kernel_that_fails_shows_its_output_once(capsys, place, fault):
    source = f'__global__ void k(int* x) {{ printf("before %d\\n", *x); {fault} }}'
    with pytest.raises(mk.KernelError), place():
        mk.Kernel(source, "k")(1, 1, (np.zeros(1, np.int32),))
    assert capsys.readouterr().out == "before 0\n"
