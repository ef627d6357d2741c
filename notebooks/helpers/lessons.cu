// The small kernels behind the widgets of the first two chapters.

// Each thread signs the elements that it handles.
__global__ void sign(int* owner, int n, bool loop) {
  int me = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = me; i < n; i += gridDim.x * blockDim.x) {
    owner[i] = me;
    if (!loop) break;
  }
}

__global__ void read_global(const float* x, float* y, int stride, int offset) {
  y[threadIdx.x] = x[offset + stride * threadIdx.x];
}

__global__ void read_shared(float* y, int stride) {
  __shared__ float tile[33 * 32];
  for (int i = threadIdx.x; i < 33 * 32; i += 32) {
    tile[i] = i;
  }
  __syncthreads();
  y[threadIdx.x] = tile[stride * threadIdx.x];
}
