// Uses what differs between operating systems: the libraries' headers, their math,
// assert, `new`, and each kind of memory. It includes the C++ library's headers but
// links without that library, which would take minutes to build for each system.
#include <cuda_fp16.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <chrono>
#include <fstream>
#include <iostream>
#include <random>
#include <thread>
#include <vector>
using namespace std;

__constant__ float offsets[2];
__managed__ int launches;

template <class T>
__host__ __device__ T shaped(T x) {
  return max(sqrt(x), T(2)) + pow(x, 2) + std::abs(-x) + fmaxf(x, 1) + isnan(x);
}

__global__ void shape(const half* x, float* y, long n) {
  assert(threadIdx.x < n);
  y[threadIdx.x] = shaped(__half2float(x[threadIdx.x])) + offsets[threadIdx.x % 2];
  if (threadIdx.x == 0) printf("launch %d of %ld threads\n", ++launches, n);
}

int main() {
  const int n = 8;
  half* values = new half[n];
  for (int i = 0; i < n; i++)
    values[i] = __float2half(i * i);
  half* x;
  float* y;
  float steps[] = {0, 100};
  cudaMalloc(&x, n * sizeof(half));
  cudaMallocManaged(&y, n * sizeof(float));
  cudaMemcpy(x, values, n * sizeof(half), cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(offsets, steps, sizeof steps);

  shape<<<1, n>>>(x, y, n);
  cudaDeviceSynchronize();
  assert(launches == 1 && y[3] == shaped(9.0f) + 100);
  printf("y[3] = %g\n", y[3]);

  cudaFree(x);
  cudaFree(y);
  delete[] values;
}
