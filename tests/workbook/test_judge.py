"""The judge draws its inputs from an exercise's statement, and shrinks a failure."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minikernels as mk
from minikernels.workbook import exercises
from minikernels.workbook.cells import verdicts
from minikernels.workbook.exercises import (
    UNWRITTEN,
    Floats,
    Inputs,
    KernelExercise,
    OneOf,
    Size,
    Trial,
    edited,
)

SCALE = """
__global__ void scale(const float* x, float* y, float by, int width) {
  for (int col = threadIdx.x; col < width; col += blockDim.x) {
    int at = blockIdx.x * width + col;
    y[at] = x[at] * by;
  }
}
"""


def scale_trial(draw, rows, width, by):
    x = draw.floats("x", rows, width)
    args = {"x": x, "y": UNWRITTEN, "by": by, "width": width}
    return Trial(rows, 32, args, {"y": x * np.float32(by)})


SCALING = KernelExercise(
    name="scale",
    starter="",
    solution=SCALE,
    inputs=Inputs(
        scale_trial,
        rows=Size(1100),
        width=Size(70_000),
        by=OneOf(2.0, 0.0, -1.0),
        x=Floats(1e6, also=(-np.inf,)),
    ),
)
STATED = [name for name, each in exercises.ALL.items() if each.inputs]


def verdict_on(name, *changes):
    exercise = exercises.ALL[name]
    return exercise.check(edited(exercise.solution, *changes))


def test_the_statement_reads_as_it_was_given():
    assert str(SCALING.inputs) == (
        "`rows`: 1 to 1,100 · `width`: 1 to 70,000 · `by`: -1 to 2 ·"
        " `x`: up to ±1,000,000, or -inf."
    )
    html = verdicts.bundle(SCALING, SCALING.check(""))["text/html"]
    assert "<code>width</code>: 1 to 70,000" in html
    assert SCALING.check(SCALE).passed


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("< width;", "< min(width, 5000);", "width at 5,000, and fails at 5,001"),
        ("int at", "unsigned short at", "width at 65,536, and fails at 65,537"),
        ("blockIdx.x *", "blockIdx.x % 1024 *", "rows at 1,024, and fails at 1,025"),
        ("x[at] * by", "fmaxf(x[at], -1e9f) * by", "Here x has some values of -inf"),
        ("x[at] * by", "fminf(x[at], 1e4f) * by", "Here x has values up to ±1,000,000"),
        ("x[at] * by", "x[at] ? x[at] * by : 1", "and should be 0"),
        ("* by;", "* (by ? by : 1);", "by = 0\n"),
    ],
)
def test_a_failure_is_shrunk_to_its_cause(old, new, words):
    verdict = SCALING.check(edited(SCALE, old, new))
    assert not verdict.passed and words in verdict.message


def test_a_fault_that_needs_no_size_is_shown_on_one_element():
    message = SCALING.check(edited(SCALE, "* by", "+ by")).message
    assert "Wrong elements: 1 of 1." in message and "It passes" not in message


def test_what_is_said_to_pass_is_true_of_the_input_that_is_shown():
    relu = exercises.ALL["relu"]
    message = relu.check(relu.starter).message
    assert "grid 1, block 4" in message and "n = 5" in message
    assert "It passes" not in message


def test_an_answer_that_does_not_compile_is_shown_no_input():
    message = SCALING.check(edited(SCALE, "* by;", "* by")).message
    assert "does not compile" in message and "The input" not in message


def test_a_kernel_may_have_a_null_pointer_and_an_output_named_result():
    solution = "__global__ void one(const float* x, float* result) { *result = !x; }"
    args = {"x": None, "result": UNWRITTEN}
    trial = Trial(1, 1, args, {"result": np.ones(1, np.float32)})
    one = KernelExercise(
        name="one", starter="", solution=solution, trials=lambda rng: [trial]
    )
    assert one.check(solution).message == "Right on its input, with no finding."
    assert one.check(edited(solution, "!x", "2")).message.split("\n") == [
        "result[0] is 2, and should be 1. Wrong elements: 1 of 1.",
        "The input:",
        "  grid 1, block 1",
        "  x = nullptr",
    ]


def test_an_element_that_should_be_nan_must_still_be_written():
    store = "c[row * n + col] ="
    verdict = verdict_on("gemm_epilogue", store, f"if (sum == sum) {store}")
    assert "is never written, and should be nan" in verdict.message


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.integers(1, 64), st.integers(1, 5000)),
        min_size=1,
        max_size=4,
    )
)
def test_any_statement_is_kept_to_and_tried_to_its_ends(limits):
    axes = {
        f"axis{number}": Size(least + step * count, least, step)
        for number, (least, step, count) in enumerate(limits)
    }
    choices = list(Inputs(None, **axes).choices())
    assert choices == list(Inputs(None, **axes).choices())
    for name, axis in axes.items():
        tried = [choice.sizes[name] for choice in choices]
        assert all(size % axis.step == 0 for size in tried)
        assert axis.least <= min(tried) < axis.least + axis.step
        assert axis.most - 2 * axis.step < max(tried) <= axis.most


def test_a_statement_that_makes_no_sense_is_refused():
    with pytest.raises(ValueError, match="allows no size"):
        Size(10, step=16)
    with pytest.raises(TypeError, match="n must be a Size"):
        Inputs(scale_trial, n=range(5))
    unread = Inputs(scale_trial, rows=Size(2), width=Size(2), by=OneOf(1.0), z=Floats())
    with pytest.raises(ValueError, match="never asks for z"):
        [unread.made(choice) for choice in unread.choices()]


def test_every_exercise_with_a_size_or_a_float_states_its_inputs():
    host_code = {"round_trip", "fill_checked"}  # A `main` makes their calls.
    assert exercises.ALL.keys() - set(STATED) == {"gemm_swizzled", *host_code}


@pytest.mark.parametrize("name", STATED)
def test_the_books_own_sizes_are_within_its_statements(name):
    exercise = exercises.ALL[name]
    budgets = getattr(exercise, "budget_sizes", [])
    for sizes in [
        *exercise.inputs.together,
        *([budgets] if isinstance(budgets, dict) else budgets),
        *getattr(exercise, "timed_sizes", []),
        *getattr(exercise, "tuned_sizes", []),
    ]:
        for axis, size in sizes.items():
            assert size in exercise.inputs.axes[axis].values


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        (
            "my_linear",
            [
                "  float sum = 0;",
                "__shared__ float row[2048];\n"
                "for (int i = warp * 32 + lane; i < inputs; i += 256)\n"
                "  row[i] = x[token * inputs + i];\n"
                "__syncthreads();\nfloat sum = 0;",
                "+= x[token * inputs + i]",
                "+= row[i]",
            ],
            "inputs at 2,048, and fails at 2,049",
        ),
        (
            "my_attention",
            ["= seq_lens[token];", "= min(seq_lens[token], 2048);"],
            "seq_lens at 2,048, and fails at 2,049",
        ),
        (
            "my_attention",
            [
                "head / (heads / kv_heads)",
                "min(head / min(heads / kv_heads, 8), kv_heads - 1)",
            ],
            "heads / kv_heads at 8, and fails at 9",
        ),
        (
            "my_sample",
            ["= token < vocab ? token", "= token < vocab ? (unsigned short)token"],
            "and should be 250000",
        ),
        (
            "my_swiglu",
            [
                "token = blockIdx.x",
                "token = blockIdx.y",
                "col = blockIdx.y",
                "col = blockIdx.x",
                "(tokens, mk.ceil_div(inner, 256))",
                "(mk.ceil_div(inner, 256), tokens)",
            ],
            "outside CUDA's limits",
        ),
        (
            "my_gemm",  # Only a long sum is split, and the splits race.
            [
                "int start = 0; start < k; start += SIDE",
                "int start = blockIdx.z * SIDE; start < k; start += gridDim.z * SIDE",
                "c[out_row * n + out_col] =",
                "c[out_row * n + out_col] +=",
                "mk.empty((m, n))",
                "mk.asarray(np.zeros((m, n), np.float32))",
                "mk.ceil_div(m, 64))",
                "mk.ceil_div(m, 64), 2 if k > 8192 else 1)",
            ],
            "race",
        ),
        (
            "logaddexp",
            ["x[i] == y[i] ?", "y[i] == -INFINITY || x[i] == y[i] ?"],
            "y has some values of -inf",
        ),
        (
            "my_add",
            [
                "def my_add",
                "made = {}\ndef my_add",
                "mk.empty(x.shape)",
                "made.setdefault(x.shape, mk.empty(x.shape))",
            ],
            "Two calls return the same memory",
        ),
    ],
)
def test_an_answer_that_is_right_only_on_usual_inputs_fails(name, changes, words):
    verdict = verdict_on(name, *changes)
    assert not verdict.passed and words in verdict.message


def test_a_group_with_a_scale_of_zero_needs_its_guard():
    unguarded = verdict_on("encode", "scale > 0 ? ", "", " : 0;", ";")
    assert not unguarded.passed and "A constant group" in unguarded.message
    late = "if (scale == 0) codes[at] = 0;\n  if (threadIdx"
    assert verdict_on(
        "encode", "scale > 0 ? ", "", " : 0;", ";", "if (threadIdx", late
    ).passed


def test_blocks_that_share_a_total_fail_though_every_access_is_atomic():
    verdict = verdict_on(
        "my_rms_norm",
        "float epsilon)",
        "float epsilon, float* total)",
        "  float scale = rsqrtf(block_sum(squares)",
        "if (threadIdx.x == 0) atomicExch(total, 0.0f);\n__syncthreads();\n"
        "atomicAdd(total, squares);\n__syncthreads();\n"
        "float scale = rsqrtf(atomicAdd(total, 0.0f)",
        "width, epsilon))",
        "width, epsilon, mk.asarray([0], np.float32)))",
    )
    assert (
        not verdict.passed
        and "only if blocks and warps run in order" in verdict.message
    )


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("look_back", [" - largest)", ")"]),
        (
            "gemm_buffers",
            [
                "= a_next;",
                "= a[row * k + start + x];",
                "= b_next;",
                "= b[(start + y) * n + col];",
                "if (start + 16 < k)",
                "if (false)",
                "  float a_next = a[row * k + x];\n  float b_next = b[y * n + col];",
                "  float a_next, b_next;",
            ],
        ),
    ],
)
def test_an_answer_to_an_earlier_form_of_a_task_is_told_what_changed(name, changes):
    verdict = verdict_on(name, *changes)
    assert not verdict.passed and "This task has changed" in verdict.message


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (
            "launch_shape",
            "(rows * width + block - 1) // block",
            "mk.ceil_div(rows * width, block)",
        ),
        (
            "tiled_relu",
            "range(0, x.shape[0], 64)",
            "range(0, 64 * mk.ceil_div(x.shape[0], 64), 64)",
        ),
    ],
)
def test_a_python_answer_may_use_mk(name, old, new):
    assert verdict_on(name, old, new).passed


def test_the_verdict_is_the_same_on_any_device():
    answer = edited(SCALE, "< width;", "< min(width, 5000);")
    with mk.use("cpu"):
        on_the_cpu = [SCALING.check(each).message for each in (SCALE, answer)]
    assert [SCALING.check(each).message for each in (SCALE, answer)] == on_the_cpu
