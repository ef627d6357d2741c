// Adds two vectors of N floats, and checks the sums.
#include <stdio.h>

__global__ void add(const float* a, const float* b, float* sum, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
}

int main(int argc, char** argv) {
  int n = atoi(argv[1]);
  size_t bytes = n * sizeof(float);
  float* host = (float*)malloc(bytes);
  float *a, *b, *sum;
  cudaMalloc(&a, bytes);
  cudaMalloc(&b, bytes);
  cudaMalloc(&sum, bytes);
  for (int i = 0; i < n; i++)
    host[i] = i % 1000;
  cudaMemcpy(a, host, bytes, cudaMemcpyHostToDevice);
  for (int i = 0; i < n; i++)
    host[i] = i % 7;
  cudaMemcpy(b, host, bytes, cudaMemcpyHostToDevice);

  add<<<(n + 255) / 256, 256>>>(a, b, sum, n);
  cudaMemcpy(host, sum, bytes, cudaMemcpyDeviceToHost);
  int wrong = 0;
  for (int i = 0; i < n; i++)
    wrong += host[i] != i % 1000 + i % 7;

  cudaFree(a);
  cudaFree(b);
  cudaFree(sum);
  free(host);
  printf("%d wrong\n", wrong);
  return wrong > 0;
}
