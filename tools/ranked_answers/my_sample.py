"""Answers to my_sample, from a thread for each row to a block for each chunk."""

from minikernels.workbook.exercises import PROJECTS, edited

PLAIN = PROJECTS["my_sample"].solution
TUNED = PROJECTS["my_sample"].tuned_solution

BY_SEGMENTS = '''
from minikernels.sampling.reference import uniform

SAMPLE = mk.Kernel(r"""
// A thread takes a segment of the row, and thread 0 walks.
__global__ void sample(const float* logits, const float* temperatures,
                       const float* uniforms, int* tokens, int vocab) {
  __shared__ float maxima[1024];
  __shared__ float sums[1024];
  logits += (size_t)blockIdx.x * vocab;
  float temperature = temperatures[blockIdx.x];
  int segment = (vocab + blockDim.x - 1) / blockDim.x;
  int start = threadIdx.x * segment;
  int end = min(start + segment, vocab);

  float largest = -INFINITY;
  for (int i = start; i < end; i++) largest = fmaxf(largest, logits[i]);
  maxima[threadIdx.x] = largest;
  __syncthreads();
  for (int i = 0; i < blockDim.x; i++) largest = fmaxf(largest, maxima[i]);
  auto weight = [&](int i) {
    if (temperature == 0) return float(logits[i] == largest);
    return expf((logits[i] - largest) / temperature);
  };
  float sum = 0;
  for (int i = start; i < end; i++) sum += weight(i);
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x > 0) return;

  float total = 0;
  for (int i = 0; i < blockDim.x; i++) total += sums[i];
  float left = temperature == 0 ? 0.0f : uniforms[blockIdx.x] * total;
  int chosen = 0;
  while (chosen < blockDim.x - 1 && sums[chosen] <= left) left -= sums[chosen++];
  int token = min(chosen * segment, vocab - 1);
  while (token < vocab - 1 && weight(token) <= left) left -= weight(token++);
  tokens[blockIdx.x] = token;
}
""", "sample")
''' + PLAIN[PLAIN.index("\n\ndef my_sample") :]


def with_segments(threads: int) -> str:
    return edited(BY_SEGMENTS, "rows, 512", f"rows, {threads}")


def with_warps(warps: int) -> str:
    block = f"rows, {32 * warps}"
    return edited(PLAIN, "WARPS = 16", f"WARPS = {warps}", "rows, 512", block)


def with_chunks(tokens: int) -> str:
    return edited(
        TUNED,
        *("CHUNK = 1024", f"CHUNK = {tokens}", "vocab, 1024", f"vocab, {tokens}"),
        *("rows), 128", f"rows), {tokens // 8}"),
    )


ANSWERS = {
    "32 segments": with_segments(32),
    "256 segments": with_segments(256),
    "1,024 segments": with_segments(1024),
    "1 warp": with_warps(1),
    "4 warps": with_warps(4),
    "plain": PLAIN,
    "32 warps": with_warps(32),
    "tuned, with chunks of 256": with_chunks(256),
    "tuned, with chunks of 8,192": with_chunks(8192),
    "tuned": TUNED,
}
