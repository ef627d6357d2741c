"""Where the advice on a race in a loop puts the barrier."""

import re

import numpy as np
import pytest

import minikernels as mk

pytestmark = pytest.mark.usefixtures("on_cpu")

# Each starts on line 4, and lacks a barrier where it says END.
LOOPS = {
    "a tree": """for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
      if (t < stride) s[t] += s[t + stride];
      END
    }""",
    "a tree on two lines": """for (int stride = blockDim.x / 2; stride; stride /= 2) {
      if (t < stride) {
        float other = s[t + stride];
        s[t] += other;
      }
      END
    }""",
    "a scan": """for (int distance = 1; distance < blockDim.x; distance *= 2) {
      float other = t >= distance ? s[t - distance] : 0;
      __syncthreads();
      s[t] += other;
      END
    }""",
    "two buffers": """int from = 0, distance = 1; while (distance < blockDim.x) {
      s[256 - from + t] = s[from + t] + (t >= distance ? s[from + t - distance] : 0);
      from = 256 - from, distance *= 2;
      END
    }""",
    "a long loop": """for (int i = 0; i < 100; i++) {
      if (t == i % 2) s[i + 1] = s[i];
      END
    }""",
    "tiles": """for (int tile = 0; tile < 3; tile++) {
      s[t] = tile + t;
      __syncthreads();
      for (int j = 0; j < blockDim.x; j++) {
        x[t] += s[j];
      }
      END
    }""",
    "an inner loop": """for (int row = 0; row < 2; row++) { s[t] = t; __syncthreads();
      for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
        if (t < stride) s[t] += s[t + stride];
        END
    } __syncthreads(); }""",
}


def messages(body, threads):
    source = f"""__global__ void k(float* x) {{
    __shared__ float s[512]; int t = threadIdx.x;
    s[t] = x[t]; __syncthreads();
    {body}
    }}"""
    x = np.arange(1, threads + 1, dtype=np.float32)
    report = mk.Kernel(source, "k").xray(1, threads, (x,))
    return [finding.message for finding in report.findings]


@pytest.mark.parametrize("name", LOOPS)
def test_a_race_between_iterations_wants_a_barrier_at_the_end_of_its_loop(name):
    body = LOOPS[name]
    first = 5 if name == "an inner loop" else 4
    last = 4 + body.count("\n")
    for threads in (32, 64, 256):
        (message,) = messages(body.replace("END", ""), threads)
        assert f"different iterations of the loop on lines {first} to {last}" in message
        assert "__syncthreads() at the end of that loop's body" in message
        assert messages(body.replace("END", "__syncthreads();"), threads) == []


@pytest.mark.parametrize("name", ["a scan", "tiles"])
def test_a_race_within_an_iteration_wants_a_barrier_between_the_two(name):
    body = LOOPS[name].replace("__syncthreads();", "")
    (message,) = messages(body.replace("END", "__syncthreads();"), 64)
    assert message.endswith("Put a __syncthreads() between the two.")
    (message,) = messages(body.replace("END", ""), 64)
    assert re.search("between the two, and another at the end .* lines 4 to", message)


def test_threads_that_update_one_result_in_different_iterations_want_an_atomic():
    (message,) = messages("for (int i = 0; i < 64; i++) s[(t + i) % 64] += 1;", 64)
    assert "use an atomic" in message
