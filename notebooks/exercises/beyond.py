"""Chapter 19: host code."""

from minikernels.workbook.exercises import ProgramExercise, edited

ROUND_TRIP_JUDGE = r"""
#include <stdio.h>

__device__ int judged_elements;

__global__ void scale(float* x, int n, float factor) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    x[i] *= factor;
    atomicAdd(&judged_elements, 1);
  }
}

#include "answer.cu"

bool is_judged_right(int n, float factor) {
  float* x = (float*)malloc(n * sizeof(float));
  float* y = (float*)malloc((n + 1) * sizeof(float));
  for (int i = 0; i < n; i++) x[i] = i % 97 + 1;
  for (int i = 0; i <= n; i++) y[i] = NAN;
  int scaled = 0;
  cudaMemcpyToSymbol(judged_elements, &scaled, sizeof scaled);
  round_trip(x, y, n, factor);
  for (int i = 0; i < n; i++) {
    float expected = (i % 97 + 1) * factor;
    if (y[i] == expected) continue;
    printf("verdict: With n = %d and factor = %g, y[%d] is %g, and should be %g.\n", n,
           factor, i, y[i], expected);
    return false;
  }
  cudaMemcpyFromSymbol(&scaled, judged_elements, sizeof scaled);
  if (scaled != n) {
    printf("verdict: With n = %d, the kernel `scale` took %d elements.\n", n, scaled);
    return false;
  }
  free(x);
  free(y);
  return true;
}

int main() {
  const int sizes[] = {1, 2, 255, 256, 257, 1025, 20011};
  for (int n : sizes) {
    if (!is_judged_right(n, n % 5 - 2.5f)) return 0;
  }
  printf("verdict: right on 7 sizes, with no finding and no memory left over\n");
}
"""

ROUND_TRIP_SOLUTION = """
void round_trip(const float* x, float* y, int n, float factor) {
  size_t bytes = n * sizeof(float);
  float* d_x;
  cudaMalloc(&d_x, bytes);
  cudaMemcpy(d_x, x, bytes, cudaMemcpyHostToDevice);
  int threads = 256;
  scale<<<(n + threads - 1) / threads, threads>>>(d_x, n, factor);
  cudaMemcpy(y, d_x, bytes, cudaMemcpyDeviceToHost);
  cudaFree(d_x);
}
"""

ROUND_TRIP = ProgramExercise(
    name="round_trip",
    program=ROUND_TRIP_JUDGE,
    solution=ROUND_TRIP_SOLUTION,
    starter="""
    void round_trip(const float* x, float* y, int n, float factor) {
      float* d_x;
      // Allocate, copy in, launch, copy out, and free.
    }
    """,
    hints=[
        "`cudaMalloc` and `cudaMemcpy` count bytes: `n * sizeof(float)`.",
        "A block has at most 1,024 threads, so cover `n` with blocks of 256.",
        "`cudaMemcpy` takes the destination first, and waits for the kernel by itself.",
    ],
)

FILL_CHECKED_JUDGE = r"""
#include <stdio.h>

__global__ void fill(float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = 1;
}

#include "answer.cu"

bool is_judged_right(const char* launch, cudaError_t found, cudaError_t expected) {
  if (found == expected) return true;
  printf("verdict: For %s, it returns %s, and should return %s.\n", launch,
         cudaGetErrorName(found), cudaGetErrorName(expected));
  return false;
}

bool is_judged_full(const float* d_x, int n) {
  for (int i = 0; i < n; i++) {
    float value;
    cudaMemcpy(&value, d_x + i, sizeof value, cudaMemcpyDeviceToHost);
    if (value == 1) continue;
    printf("verdict: With n = %d, the launch leaves x[%d] unfilled.\n", n, i);
    return false;
  }
  return true;
}

int main() {
  float* d_x;
  cudaMalloc(&d_x, 65 * sizeof(float));
  cudaMemset(d_x, 0, 65 * sizeof(float));
  fill<<<1, 2048>>>(d_x, 65);
  cudaError_t refused = cudaGetLastError();
  if (is_judged_right("a good launch", fill_checked(d_x, 64, 32), cudaSuccess) &&
      is_judged_full(d_x, 64) &&
      is_judged_right("2,048 threads a block", fill_checked(d_x, 65, 2048), refused) &&
      is_judged_right("a good launch after a refused one", fill_checked(d_x, 65, 32),
                      cudaSuccess) &&
      is_judged_full(d_x, 65) &&
      is_judged_right("a null pointer", fill_checked(nullptr, 65, 32),
                      cudaErrorIllegalAddress)) {
    printf("verdict: right on two good launches, a refused one and a faulty one\n");
  }
}
"""

FILL_CHECKED_SOLUTION = """
cudaError_t fill_checked(float* d_x, int n, int threads) {
  fill<<<(n + threads - 1) / threads, threads>>>(d_x, n);
  cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) return status;
  return cudaDeviceSynchronize();
}
"""

FILL_CHECKED = ProgramExercise(
    name="fill_checked",
    program=FILL_CHECKED_JUDGE,
    causes_faults=True,
    solution=FILL_CHECKED_SOLUTION,
    starter=edited(
        FILL_CHECKED_SOLUTION,
        """  cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) return status;
  return cudaDeviceSynchronize();""",
        "  return cudaSuccess;  // Was it?",
    ),
    hints=[
        "A launch can fail in two ways, and each has its own call that reports it.",
        "`cudaGetLastError` reports a refusal, once. Only a call that waits can know"
        " how the kernel ended.",
    ],
)
