"""Models on a stand-in for the hub, which runs on this machine, and in its cache."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from tokenizers import Tokenizer

NAME = "some/model"
COMMIT = "1" * 40
TOKEN = "hf_for_this_test"
# The hub's client reads its settings when it is imported, so each load is a process.
LOAD = f"""
from minikernels.lm import LanguageModel
model = LanguageModel.load("{NAME}")
print(model.encode("Hi"), model.shape.end_ids, model.text.template is not None)
"""
LOADED = "[39, 72] (256,) False\n"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())

    def answer(self):
        hub = self.server
        name, _, rest = self.path.removeprefix("/").partition("/resolve/")
        revision, _, file = rest.partition("/")
        commit = hub.main if revision == "main" else revision
        body = b""
        if name != NAME:
            status, code = 401, "RepoNotFound"
        elif hub.gate and self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, code = hub.gate, "GatedRepo"
        elif not (hub.commits[commit] / file).exists():
            status, code = 404, "EntryNotFound"
        else:
            status, code = 200, None
            body = (hub.commits[commit] / file).read_bytes()
        self.send_response(status)
        if code:
            self.send_header("X-Error-Code", code)
        if status in (200, 404):
            self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


@pytest.fixture
def folder(make_folder):
    return make_folder(n_embd=48)


@pytest.fixture
def hub(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.commits, server.main, server.gate = {COMMIT: folder}, COMMIT, None
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def no_network():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # It never listens, so every connection is refused.
        yield deaf.getsockname()[1]


@pytest.fixture
def python(tmp_path):
    """Runs with an empty cache and no login, and with the hub at a port."""

    def run(port, *arguments, **variables):
        clean = {key: os.environ[key] for key in os.environ if "HF_" not in key}
        variables |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        return subprocess.run(
            [sys.executable, *(arguments or ["-c", LOAD])],
            env=clean | variables,
            capture_output=True,
            text=True,
            errors="replace",
        )

    return run


def put_in_the_cache(folder, home):
    repository = home / "hub" / "models--some--model"
    shutil.copytree(folder, repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)


def shard(folder):
    (folder / "model.safetensors").rename(folder / "model-1.safetensors")
    index = {"weight_map": {"transformer.wte.weight": "model-1.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def in_two_files(folder):
    Tokenizer.from_file(str(folder / "tokenizer.json")).model.save(str(folder))
    (folder / "tokenizer.json").unlink()


def test_with_no_network_the_command_says_what_to_do(python, no_network):
    run = python(no_network, "-m", "minikernels", "generate", "Hi")
    assert run.returncode == 1
    assert "could not be downloaded" in run.stderr
    assert "give that folder" in run.stderr
    assert "Traceback" not in run.stderr
    assert "Retrying" not in run.stderr


def test_every_file_counts_and_then_no_network_is_needed(
    python, hub, no_network, folder
):
    shard(folder)
    (folder / "special_tokens_map.json").write_text('{"eos_token": "a"}')
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    for port in (hub.server_port, no_network):
        run = python(port)
        assert run.stdout == "[39, 72] (256, 64) True\n", run.stderr
        assert "left out" not in run.stderr


@pytest.mark.parametrize("offline", ["0", "1"])
@pytest.mark.parametrize("change", [shard, in_two_files])
def test_a_model_that_another_program_cached_loads_with_no_network(
    python, no_network, folder, tmp_path, change, offline
):
    change(folder)
    put_in_the_cache(folder, tmp_path)
    run = python(no_network, HF_HUB_OFFLINE=offline)
    assert run.stdout == LOADED, run.stderr
    assert "generation_config.json, so that is left out" in run.stderr


def test_a_cached_model_is_not_mixed_with_a_newer_commit(
    python, hub, folder, make_folder, tmp_path
):
    put_in_the_cache(folder, tmp_path)
    newer = make_folder(n_embd=24)
    (newer / "generation_config.json").write_text('{"eos_token_id": 5}')
    hub.main = "2" * 40
    hub.commits[hub.main] = newer
    run = python(hub.server_port)
    assert run.stdout == LOADED, run.stderr


@pytest.mark.parametrize("status", [401, 403])
def test_a_gated_model_says_how_to_log_in(python, hub, status):
    hub.gate = status
    run = python(hub.server_port, "-m", "minikernels", "chat", NAME)
    assert run.returncode == 1
    assert f"is gated: ask for access at https://huggingface.co/{NAME}" in run.stderr
    assert "hf auth login" in run.stderr
    assert python(hub.server_port, HF_TOKEN=TOKEN).stdout == LOADED


def test_a_gated_model_in_the_cache_needs_no_login(python, hub, folder, tmp_path):
    hub.gate = 401
    put_in_the_cache(folder, tmp_path)
    run = python(hub.server_port)
    assert run.stdout == LOADED, run.stderr


def test_a_model_that_the_hub_does_not_show(python, hub):
    run = python(hub.server_port, "-m", "minikernels", "chat", "some/other")
    assert "no folder or public model named 'some/other'" in run.stderr


def test_an_adapter_on_the_hub_is_refused(python, hub, folder):
    (folder / "adapter_config.json").write_text("{}")
    assert "adapters are not supported" in python(hub.server_port).stderr
