// CUDA's complex numbers and constants, into host memory that the device can reach.
#include <cstdio>
#include <cuComplex.h>
#include <math_constants.h>

constexpr int kWidth = 48, kHeight = 13, kSteps = 9;

__global__ void mandelbrot(char *picture) {
  const int x = threadIdx.x, y = blockIdx.x;
  const cuFloatComplex c = make_cuFloatComplex(x / 16.0f - 2.125f, (y - kHeight / 2) * 0.1875f);
  cuFloatComplex z = make_cuFloatComplex(0, 0);
  int step = 0;
  for (; step < kSteps && cuCabsf(z) < 2.01f; ++step) z = cuCaddf(cuCmulf(z, z), c);
  picture[y * kWidth + x] = step == kSteps ? '#' : '0' + step;
}

__global__ void turn(cuDoubleComplex *z) {
  *z = cuCdiv(cuConj(*z), make_cuDoubleComplex(cos(CUDART_PI / 3), sin(CUDART_PI / 3)));
}

int main() {
  char *picture, *mapped;
  cudaHostAlloc((void **)&picture, kWidth * kHeight, cudaHostAllocMapped);
  cudaHostGetDevicePointer((void **)&mapped, picture, 0);
  mandelbrot<<<kHeight, kWidth>>>(mapped);
  cudaDeviceSynchronize();
  for (int y = 0; y < kHeight; ++y) printf("%.*s\n", kWidth, picture + y * kWidth);
  cudaFreeHost(picture);

  cuDoubleComplex *z;
  cudaMallocManaged(&z, sizeof *z);
  *z = make_cuDoubleComplex(3, 4);
  turn<<<1, 1>>>(z);
  cudaDeviceSynchronize();
  printf("%.4f %+.4fi, of length %.4f; pi is %.5f\n", cuCreal(*z), cuCimag(*z), cuCabs(*z), CUDART_PI_F);
  cudaFree(z);
}
