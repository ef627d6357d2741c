"""Many clients of the server at once. They do little, so that it is what is timed."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from typing import Any


def stream_all(
    address: tuple[str, int], bodies: list[dict[str, Any]], clients: int
) -> list[tuple[str, int]]:
    """Streams each completion, and gives its text and its count of tokens."""
    with ThreadPoolExecutor(clients) as threads:
        return list(threads.map(partial(_stream, address), bodies))


def _stream(address: tuple[str, int], body: dict[str, Any]) -> tuple[str, int]:
    body = body | {"stream": True, "stream_options": {"include_usage": True}}
    connection = HTTPConnection(*address, timeout=120)
    headers = {"Content-Type": "application/json"}
    connection.request("POST", "/v1/completions", json.dumps(body), headers)
    lines = connection.getresponse().read().decode().strip().split("\n\n")
    connection.close()
    if any(line.startswith(('{"error"', 'data: {"error"')) for line in lines):
        raise RuntimeError(f"the server answered {lines[-2:]}")
    *chunks, last = [json.loads(line.removeprefix("data: ")) for line in lines[:-1]]
    text = "".join(chunk["choices"][0]["text"] for chunk in chunks)
    return text, last["usage"]["completion_tokens"]
