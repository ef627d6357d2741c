#include "cuda_runtime.h"
#include <stdio.h>

// Millions of threads in a loop, as a course's timing code launches them.
__global__ void step(unsigned int *state, int n, bool first)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < n) state[i] = (first ? i : state[i]) * 747796405u + 2891336453u;
}

int main()
{
	const int n = 1 << 21;
	unsigned int *d_state, *state = new unsigned int[n], check = 0;
	cudaStream_t stream;
	cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
	cudaMallocAsync(&d_state, n * sizeof(int), stream);
	for (int i = 0; i < 3; i++) {
		int count = n;
		bool first = i == 0;
		void *args[] = { &d_state, &count, &first };
		cudaLaunchKernel((void*)step, dim3(n / 1024), dim3(1024), args, 0, stream);
	}
	cudaMemcpyAsync(state, d_state, n * sizeof(int), cudaMemcpyDeviceToHost, stream);
	cudaFreeAsync(d_state, stream);
	cudaStreamSynchronize(stream);
	cudaStreamDestroy(stream);
	for (int i = 0; i < n; i++) check = check * 31 + state[i];
	printf("%08x, %s\n", check, cudaGetErrorString(cudaGetLastError()));
	delete[] state;
}
