// The book's RMSNorm as a whole program: make a batch, copy it to the GPU, launch the
// kernel, copy the result back, and check it. Chapter 19 says how to build it. It may
// be given two numbers: the batch's rows, and the threads in a block.
#include <cuda_runtime.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "rms_norm.cu"

// A macro, so that __LINE__ is the line of the call.
#define CHECK(call) check(call, __LINE__)

void check(cudaError_t status, int line) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "line %d: %s\n", line, cudaGetErrorString(status));
  exit(EXIT_FAILURE);
}

float* to_device(const float* values, size_t count) {
  size_t bytes = count * sizeof(float);
  float* pointer;
  CHECK(cudaMalloc(&pointer, bytes));
  CHECK(cudaMemcpy(pointer, values, bytes, cudaMemcpyHostToDevice));
  return pointer;
}

float* random_values(size_t count) {
  float* values = (float*)malloc(count * sizeof(float));
  for (size_t i = 0; i < count; i++) {
    values[i] = 6.0f * rand() / RAND_MAX - 3.0f;
  }
  return values;
}

int count_wrong(const float* x, const float* gain, const float* y, int width,
                float epsilon) {
  double squares = 0;
  for (int col = 0; col < width; col++) {
    squares += double(x[col]) * x[col];
  }
  double rms = sqrt(squares / width + epsilon);
  int wrong = 0;
  for (int col = 0; col < width; col++) {
    double expected = x[col] / rms * gain[col];
    // Asked this way round, a NaN is not close.
    bool is_close = fabs(y[col] - expected) <= 1e-5 * fabs(expected);
    if (!is_close) wrong++;
  }
  return wrong;
}

int main(int argc, char** argv) {
  const int rows = argc > 1 ? atoi(argv[1]) : 8192;
  const int width = 576;
  const int threads = argc > 2 ? atoi(argv[2]) : 64;
  const float epsilon = 1e-5f;
  const size_t count = (size_t)rows * width;
  float* x = random_values(count);
  float* gain = random_values(width);
  float* y = random_values(count);  // What is never written will be wrong.

  float* d_x = to_device(x, count);
  float* d_gain = to_device(gain, width);
  float* d_y = to_device(y, count);

  rms_norm<<<rows, threads>>>(d_x, d_gain, d_y, width, epsilon);
  CHECK(cudaGetLastError());       // Was the launch accepted?
  CHECK(cudaDeviceSynchronize());  // Did the kernel run to its end?

  CHECK(cudaMemcpy(y, d_y, count * sizeof(float), cudaMemcpyDeviceToHost));
  CHECK(cudaFree(d_x));
  CHECK(cudaFree(d_gain));
  CHECK(cudaFree(d_y));

  int wrong = 0;
  for (int row = 0; row < rows; row++) {
    wrong += count_wrong(&x[row * width], gain, &y[row * width], width, epsilon);
  }
  printf("%d of %zu results are wrong\n", wrong, count);
  free(x);
  free(gain);
  free(y);
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
