import codecs
import inspect
import re
import runpy

import numpy as np
import pytest

import minikernels as mk
from minikernels.lm import LanguageModel
from minikernels.sampling import SamplingParams
from minikernels.workbook import decode_step, exercises, projects
from minikernels.workbook.cells import verdicts
from minikernels.workbook.exercises import Verdict, edited

ADD = exercises.PROJECTS["my_add"]
LAUNCH = "ADD(mk.ceil_div(x.size, 256), 256, (residual, x, y, x.size))"
GREEDY = SamplingParams(temperature=0)
MESSAGES = [{"role": "user", "content": "Hi"}]


@pytest.fixture
def book(tmp_path, monkeypatch):
    (tmp_path / "contents.ipynb").touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def model(make_llama):
    return LanguageModel.load(make_llama(), "float32")


def state_of(name):
    [row] = [row for row in projects.progress().rows if row[0] == name]
    return row[-1]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("return y", "return residual + x", "not what a kernel left"),
        ("return y", "y += 0.5\n    return y", "not what a kernel left"),
        ("(residual, x, y,", "(mk.asarray(residual + 0), x, y,", "is given residual"),
        ("mk.empty(x.shape)", "np.empty(x.shape, 'f4')", "an array on the host"),
        (
            LAUNCH,
            "from minikernels.lm import OPERATIONS\n"
            "    y = OPERATIONS['add'].plain(residual, x)",
            "written in its own cell",
        ),
        (LAUNCH, f"for _ in range(99): {LAUNCH}", "more than 8 launches"),
        ("    return y\n", "", "must return an array, not None"),
        ("return y", "return y.ravel()", "should be (1, 1) of float32"),
        ("mk.empty(x.shape)", "mk.empty(*x.shape)", "one tuple, as in (2, 3)"),
        ("(x.size, 256), 256", "(x.size, 256), 1", "launches:\n  add: grid 1, block 1"),
        ("y = mk.empty(x.shape)", "y = x", "must leave x as it is"),
        ("return y", "return z", "Line 13: NameError"),
        ("return y", "raise SystemExit", "Line 13: SystemExit"),
        ("return y", "while True: y = y", "Does its loop end?"),
        ("return y", "return (y", "Line 13: SyntaxError"),
        ("def my_add", "def add", "the function my_add(residual, x)"),
        ('""", "add")', '""", "sum")', "Its __global__ functions: add"),
        ("x[i];", "x[i]", "does not compile"),
        ("if (i < size)", "while (i < size)", "endless"),
        ("y[i] =", 'printf("<%d>\\n", i), y[i] = 1 +', "It printed:\n  <0>"),
    ],
)
def test_a_wrong_answer_is_told_why(old, new, words):
    verdict = ADD.check(edited(ADD.solution, old, new))
    assert (verdict.passed, verdict.tier) == (False, 0)
    assert words in verdict.message


def test_an_answer_that_should_work_in_place_may_not_work_on_a_copy():
    project = exercises.PROJECTS["my_penalties"]
    first = "    rows, vocab = logits.shape\n"
    copied = "    CLEAR(1, 1, (logits.view(np.int32), 0))\n"
    copied += "    logits = mk.asarray(logits.copy())\n"
    verdict = project.check(edited(project.solution, first, copied + first))
    assert verdict.tier == 0 and "must change logits in place" in verdict.message


def test_an_answer_that_is_wrong_only_when_large_has_not_passed():
    answer = edited(ADD.solution, "ADD(mk.ceil_div(x.size, 256)", "ADD(100")
    verdict = ADD.check(answer)
    assert verdict.tier == 0 and "at 25,600, and fails at 25,601" in verdict.message


@pytest.mark.parametrize("opening", ['r"""', 'f"""{""}'])
def test_a_finding_has_the_line_of_the_cell(opening):
    answer = "\n# One.\n# Two.\n" + edited(ADD.solution, "if (i < size) ", "")
    if opening.startswith("f"):
        answer = answer.replace("{", "{{").replace("}", "}}")
    answer = answer.replace('r"""', opening.replace('""}', "''}"))
    [line] = re.findall(r"fault at line (\d+)", ADD.check(answer).message)
    assert "y[i] =" in answer.split("\n")[int(line) - 1]


def test_a_function_comes_from_an_answer_as_it_was_saved(rng):
    add = ADD.function("\ufeff" + ADD.solution.replace("\n", "\r\n"))
    residual, x = rng.standard_normal((2, 3, 5), np.float32)
    found = add(mk.asarray(residual), mk.asarray(x))
    np.testing.assert_array_equal(mk.asnumpy(found), residual + x)


def test_real_times_are_taken_on_copies_of_the_arrays():
    """Or a kernel that works in place would then be judged wrong."""
    project = exercises.PROJECTS["my_penalties"]
    [line] = project.plain_goal.timed_on(
        mk.device(), project.function(project.solution)
    )
    assert f"timed on this {mk.device().name}" in line


@pytest.mark.parametrize(
    "name", sorted(set(exercises.PROJECTS) - {"my_tiles", "my_scheduler"})
)
def test_a_solution_compiles_for_a_gpu(name):
    nvrtc = pytest.importorskip("anycuda.gpu.nvrtc")
    project = exercises.PROJECTS[name]
    names = inspect.unwrap(project.function(project.solution)).__globals__
    kernels = [each for each in names.values() if isinstance(each, mk.Kernel)]
    assert kernels
    for kernel in kernels:
        assert not nvrtc.compile_for(kernel.unit, 75).remarks


@pytest.mark.gpu
def test_with_a_gpu_the_verdict_has_real_times():
    assert ADD.check(ADD.solution).message.count("timed on this") == 2


def test_hints_come_one_at_a_time_and_the_solution_last(book):
    html = verdicts.bundle(ADD, Verdict(True, "", tier=2))["text/html"]
    assert "tier 2 of 3" in html and "over a hundred" in html
    folds = re.findall(r"<summary[^>]*>(.*?)<|</details>", html)
    assert folds == ["Hint 1", "Hint 2", "Solution", "", "", ""]
    assert "__global__" not in verdicts.without_solution(html)


def test_a_kept_project_is_a_python_file_that_works(book, rng):
    assert state_of("my_add") == "not yet"
    assert projects.keep(ADD, ADD.solution, 2) == "Kept as projects/my_add.py."
    assert state_of("my_add") == "✓ tier 2 of 3"
    x = mk.asarray(rng.standard_normal((2, 3), np.float32))
    in_a_program = runpy.run_path(book / "projects/my_add.py")["my_add"]
    for add in in_a_program, projects.overrides()["add"]:
        np.testing.assert_array_equal(mk.asnumpy(add(x, x)), 2 * mk.asnumpy(x))
    assert "1 of 8" in projects.missing(projects.overrides())


def test_a_chapter_in_a_subfolder_keeps_to_the_book(book, monkeypatch):
    (book / "week 1").mkdir()
    monkeypatch.chdir(book / "week 1")
    projects.keep(ADD, ADD.solution, 1)
    assert (book / "projects/my_add.py").exists()


def test_only_a_tier_as_high_replaces_a_kept_answer(book):
    file = book / "projects/my_add.py"
    projects.keep(ADD, ADD.solution + "# first", 2)
    assert "keeps your answer of tier 2" in projects.keep(ADD, ADD.solution, 1)
    assert "# first" in file.read_text()
    projects.keep(ADD, ADD.solution + "# second", 2)
    assert "# second" in file.read_text()


def test_a_readers_edits_to_the_file_are_never_lost(book):
    file = book / "projects/my_add.py"
    for number in 1, 2:
        projects.keep(ADD, ADD.solution, 3)
        mine = file.read_bytes() + b"# Mine, number %d." % number
        file.write_bytes(mine)
        assert state_of("my_add") == "edited since it was checked"
        assert f"my_add_edited_{number}.py" in projects.keep(ADD, ADD.solution, 1)
        assert (book / f"projects/my_add_edited_{number}.py").read_bytes() == mine


def test_a_file_that_an_editor_has_saved_again_keeps_its_tier(book):
    file = book / "projects/my_add.py"
    projects.keep(ADD, ADD.solution + "# µ", 3)
    saved = file.read_bytes().replace(b"\r", b"").replace(b"\n", b"  \r\n")
    file.write_bytes(codecs.BOM_UTF8 + saved)
    assert state_of("my_add") == "✓ tier 3 of 3"
    assert "add" in projects.overrides()


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"def my_add(:", "Line 1: SyntaxError"),
        (b"", "must define the function"),
        ("# µ".encode("utf-16"), "not UTF-8"),
        (b"# minikernels project, format 2\n", "upgrade the package"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left(book, capsys, contents, words):
    (book / "projects").mkdir()
    (book / "projects/my_add.py").write_bytes(contents)
    assert projects.overrides() == {}
    assert re.match(f"my_add.py is left out.*{words}", capsys.readouterr().out)
    projects.keep(ADD, ADD.solution, 1)
    assert contents in [each.read_bytes() for each in (book / "projects").iterdir()]


def test_a_folder_that_cannot_be_written_is_said_so(book):
    (book / "projects").write_text("A file of that name.")
    assert "could not be kept" in projects.keep(ADD, ADD.solution, 1)


def test_the_solutions_give_our_reply(model):
    seeded = SamplingParams(temperature=0.8, seed=1)
    for params in GREEDY, seeded:
        ours = model.chat(MESSAGES, params, 12)
        with model.using(**projects.stand_ins()):
            assert model.chat(MESSAGES, params, 12) == ours != ""


def test_no_kernel_of_ours_does_the_models_arithmetic(make_llama, on_cpu):
    model = LanguageModel.load(make_llama(), "float32")
    with model.using(**projects.stand_ins()), mk.xray() as reports:
        model.chat(MESSAGES, GREEDY, 2)
    solutions = "".join(each.solution for each in exercises.PROJECTS.values())
    theirs = {each.name for each in reports if each.source.strip() in solutions}
    ours = {(each.name, each.flops) for each in reports if each.name not in theirs}
    assert theirs == projects.stand_ins().keys()
    assert ours == {("store_kv<float>", 0)}
    assert not any(each.findings for each in reports)


def test_a_steps_calls_are_counted_and_estimated(model):
    step = decode_step.calls(model, "Hello")
    counts = dict.fromkeys(projects.stand_ins(), 0)
    for calls in step:
        counts[calls.operation] += calls.count
        assert len(calls.args[0]) == 1
    in_two_layers = {"rms_norm": 4 + 1, "linear": 8 + 1, "rope": 4, "add": 4}
    others = {"attention": 2, "swiglu": 2, "embed": 1, "sample": 1}
    assert counts == in_two_layers | others

    def add_twice(residual, x):
        add(residual, x)
        return add(residual, x)

    add = projects.stand_ins()["add"]
    adds = [calls for calls in step if calls.operation == "add"]
    once = decode_step.estimate(adds, {"add": add})
    twice = decode_step.estimate(adds, {"add": add_twice})
    assert twice["add"] == pytest.approx(2 * once["add"]) and once["add"] > 4


@pytest.mark.gpu
def test_the_solutions_give_our_reply_at_smollm2s_shape(make_llama):
    folder = make_llama(
        num_hidden_layers=30,
        hidden_size=576,
        intermediate_size=1536,
        num_attention_heads=9,
        num_key_value_heads=3,
        vocab_size=49_152,
        tie_word_embeddings=True,
    )
    model = LanguageModel.load(folder, "float32")
    ours = [token.id for token in model.chat(MESSAGES, GREEDY, 20, stream=True)]
    with model.using(**projects.stand_ins()):
        tokens = model.chat(MESSAGES, GREEDY, 20, stream=True)
        assert [token.id for token in tokens] == ours
