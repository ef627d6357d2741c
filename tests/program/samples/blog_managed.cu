#include <iostream>
#include <math.h>

// Managed memory and a grid-stride loop.
__global__
void saxpy(int n, float a, float *x, float *y)
{
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
    y[i] = a * x[i] + y[i];
}

int main(void)
{
  int N = 1<<14;
  float *x, *y;
  cudaMallocManaged(&x, N*sizeof(float));
  cudaMallocManaged(&y, N*sizeof(float));
  for (int i = 0; i < N; i++) {
    x[i] = i % 10;
    y[i] = 0.5f;
  }

  for (int pass = 1; pass <= 3; pass++) {
    saxpy<<<8, 256>>>(N, 2, x, y);
    cudaDeviceSynchronize();
    float worst = 0.0f;
    for (int i = 0; i < N; i++)
      worst = fmax(worst, fabs(y[i] - (2.0f * pass * x[i] + 0.5f)));
    std::cout << "pass " << pass << ": y[9] = " << y[9] << ", worst error " << worst << std::endl;
  }

  cudaFree(x);
  cudaFree(y);
  return 0;
}
