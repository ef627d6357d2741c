import re

import numpy as np
import pytest

import minikernels as mk
from minikernels import gemm
from minikernels.engine import Config, InferenceEngine, get_gemm_preset, inference
from minikernels.gemm.tuned import pick

CLEAN = """# For the small GPU
GEMM_PRESET=small  ; or large
ENABLE_TENSOR_CORES=yes
BLOCK_K=16
SCALE=0.5 # of 100%
LOG_FILE=  # none
"""
HABITS = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "indentation": lambda text: "".join(
        " " * index + line for index, line in enumerate(text.splitlines(True))
    ),
    "spaces": lambda text: text.replace("=", "\t= "),
    "double quotes": lambda text: re.sub(r"=(\S*)", r'="\1"', text),
    "single quotes": lambda text: re.sub(r"=(\S*)", r"='\1'", text),
    "lower case": str.lower,
    "sections": lambda text: "[DEFAULT]\n" + text.replace("SCALE", "[more]\nSCALE"),
    "a section given twice": (
        lambda text: "[a]\nBLOCK_K=4\n[b] ; old\nBLOCK_K=8\n[a]\n" + text
    ),
    "a key given twice": lambda text: "BLOCK_K=8\n" + text,
}


@pytest.fixture
def from_text(tmp_path):
    def load(text, encoding="utf-8"):
        (path := tmp_path / "my.ini").write_bytes(text.encode(encoding))
        return Config.from_file(path)

    return load


def engine_with(**keys):
    engine = InferenceEngine(Config(keys))
    engine.add_layer(np.full((300, 256), 1 / 3))
    return engine


@pytest.mark.parametrize("habit", HABITS)
def test_files_as_people_save_them(from_text, habit):
    config = from_text(HABITS[habit](CLEAN))
    assert config.get("GEMM_PRESET") == config.get("gemm_preset") == "small"
    assert config.get_bool("ENABLE_TENSOR_CORES", False) is True
    assert (config.get_int("BLOCK_K", 0), config.get_float("SCALE", 1.0)) == (16, 0.5)
    assert config.get("LOG_FILE", "unset") == config.get("ABSENT", "unset") == "unset"


def test_a_value_keeps_what_is_not_a_comment(from_text):
    config = from_text('A="run #1.log"  # why\nB=C:\\logs\\50%#2=x.log')
    assert (config.get("A"), config.get("B")) == ("run #1.log", "C:\\logs\\50%#2=x.log")


def test_the_environment_fills_in(from_text, monkeypatch):
    monkeypatch.setenv("BLOCK_K", "4")
    monkeypatch.setenv("BLOCK_M", "many")
    config = from_text(CLEAN)
    assert (config.get_int("BLOCK_K"), Config().get_int("BLOCK_K")) == (16, 4)
    with pytest.raises(ValueError, match="BLOCK_M in the environment"):
        config.get_int("BLOCK_M")


@pytest.mark.parametrize(
    "line",
    [
        "CUDA_DEVICE=first",
        "CUDA_DEVICE=-1",
        "MAX_GPU_MEMORY_MB=2GB",
        "GEMM_PRESET=huge",
        "BLOCK_M=100",
        "THREAD_N=0",
        "BLOCK_K=4096",
        "ENABLE_TENSOR_CORES=maybe",
        "LOG_LEVEL=LOUD",
        "BENCHMARK_BENCH_ITERS=0",
        "LOG_FILE=no/such/folder/app.log",
    ],
)
def test_a_bad_value_names_its_key_and_file(from_text, line):
    with pytest.raises(ValueError, match=rf"{line.split('=')[0]} in .*my\.ini"):
        InferenceEngine(from_text(line))


def test_a_bad_file(from_text):
    with pytest.raises(
        ValueError, match=r"my\.ini, line 2: expected KEY=value, not 'BLOCK_K 16'"
    ):
        from_text("A=1\nBLOCK_K 16\n")
    with pytest.raises(ValueError, match="line 1: expected KEY=value"):
        from_text("[gemm] BLOCK_K=16")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        from_text(CLEAN, "utf-16")


@pytest.mark.parametrize(
    ("keys", "preset"),
    [
        ({}, None),
        ({"GEMM_PRESET": "Small"}, get_gemm_preset("small")),
        (
            {"GEMM_PRESET": "small", "BLOCK_K": 16, "THREAD_M": 8},
            gemm.Preset(64, 64, 16, 8, 4),
        ),
        ({"BLOCK_M": 32, "BLOCK_N": 64, "THREAD_N": 4}, gemm.Preset(32, 64, 8, 8, 4)),
    ],
)
def test_tile_sizes_reach_the_gemm(monkeypatch, keys, preset):
    given = []
    for_matmul = pick.for_matmul

    def spy(kernel, m, n, k, dtype, preset, device):
        given.append(preset)
        return for_matmul(kernel, m, n, k, dtype, preset, device)

    monkeypatch.setattr(pick, "for_matmul", spy)
    y = engine_with(**keys).forward(np.ones((3, 300)))
    np.testing.assert_allclose(y, 100, rtol=1e-5)
    assert given == [preset]


def test_tensor_cores_cost_precision_and_halve_the_weights(tmp_path):
    exact, fast = engine_with(), engine_with(ENABLE_TENSOR_CORES=True)
    assert fast.nbytes * 2 == exact.nbytes
    y = fast.forward(np.eye(300, dtype=np.float32)[:20])
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y, np.float16(1 / 3))
    np.testing.assert_array_equal(fast.layers[0].weights, np.float32(1 / 3))
    for layer in (
        [np.full((256, 1), 1e6)],
        [np.ones((256, 1)), [-1e6]],
        [np.tile([np.nan, 1e6], (256, 1))],
    ):
        with pytest.raises(ValueError, match="ENABLE_TENSOR_CORES"):
            fast.add_layer(*layer)


def test_the_memory_cap():
    engine = engine_with(MAX_GPU_MEMORY_MB=1)
    with pytest.raises(
        MemoryError, match=r"(?s)batch of 500.*MAX_GPU_MEMORY_MB is 1.*smaller batch"
    ):
        engine.forward(np.ones((500, 300)))
    with pytest.raises(MemoryError, match="the weights"):
        engine.add_layer(np.ones((256, 1000)))
    np.testing.assert_allclose(engine.forward(np.ones((300, 300))), 100, rtol=1e-5)
    assert engine.nbytes <= 2**20


def test_the_gpu_is_chosen_by_number(caplog):
    assert engine_with(CUDA_DEVICE=0).device == mk.device()
    if mk.device().kind == "gpu":
        with pytest.raises(ValueError, match=r"CUDA_DEVICE.*no GPU 99"):
            engine_with(CUDA_DEVICE=99)
    else:
        engine_with(CUDA_DEVICE=99)
        assert "GPU 99 was asked for" in caplog.text


def test_the_repeats_reach_the_timer(monkeypatch):
    given = []
    monkeypatch.setattr(
        inference,
        "measure",
        lambda work, **repeats: given.append((work().shape, repeats)),
    )
    engine_with(BENCHMARK_WARMUP_ITERS=2, BENCHMARK_BENCH_ITERS=3).benchmark(5)
    assert given == [((5, 256), {"warmup": 2, "iterations": 3})]


@pytest.mark.parametrize(
    ("level", "shown"),
    [
        ("trace", "TRACE DEBUG INFO ERROR"),
        ("DEBUG", "DEBUG INFO ERROR"),
        ("INFO", "INFO ERROR"),
        ("WARN", "ERROR"),
        ("ERROR", "ERROR"),
        ("FATAL", ""),
        ("OFF", ""),
    ],
)
def test_logging(tmp_path, capsys, level, shown):
    with engine_with(LOG_LEVEL=level, LOG_FILE=tmp_path / "app.log") as engine:
        engine.forward(np.ones((1, 300)))
        with pytest.raises(ValueError, match="shape"):
            engine.forward(np.ones((1, 2)))
    engine_with().forward(np.ones((7, 300)))
    for text in (
        (tmp_path / "app.log").read_text(encoding="utf-8"),
        capsys.readouterr().err,
    ):
        assert set(re.findall(r"\[([A-Z]+)\]", text)) == set(shown.split())
        assert "batch of 7" not in text


def test_a_log_file_in_the_home_folder(tmp_path, monkeypatch):
    for key in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(key, str(tmp_path))
    with InferenceEngine(Config({"LOG_FILE": "~/app.log"})):
        assert "Running in" in (tmp_path / "app.log").read_text(encoding="utf-8")
