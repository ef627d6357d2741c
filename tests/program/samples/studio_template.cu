
#include "cuda_runtime.h"
#include "device_launch_parameters.h"

#include <stdio.h>

// Every call is checked, and a failure jumps to the clean-up.
cudaError_t scanWithCuda(int *sums, const int *values, unsigned int size);

__global__ void scanKernel(int *sums, const int *values)
{
	__shared__ int buffer[2][8];
	int i = threadIdx.x, from = 0;
	buffer[0][i] = values[i];
	for (int step = 1; step < blockDim.x; step *= 2, from = 1 - from) {
		__syncthreads();
		buffer[1 - from][i] = buffer[from][i] + (i >= step ? buffer[from][i - step] : 0);
	}
	sums[i] = buffer[from][i];
}

int main()
{
	const int arraySize = 7;
	const int values[arraySize] = { 3, 1, 7, 0, 4, 1, 6 };
	int sums[arraySize] = { 0 };

	if (scanWithCuda(sums, values, arraySize) != cudaSuccess) {
		fprintf(stderr, "scanWithCuda failed!");
		return 1;
	}
	for (int sum : sums) printf("%d,", sum);
	printf("\n");
	return cudaDeviceReset() == cudaSuccess ? 0 : 1;
}

cudaError_t scanWithCuda(int *sums, const int *values, unsigned int size)
{
	int *dev_values = 0;
	int *dev_sums = 0;
	cudaError status;

	if ((status = cudaSetDevice(0)) != cudaSuccess) goto Error;
	if ((status = cudaMalloc((void**)&dev_values, size * sizeof(int))) != cudaSuccess) goto Error;
	if ((status = cudaMalloc((void**)&dev_sums, size * sizeof(int))) != cudaSuccess) goto Error;
	status = cudaMemcpy(dev_values, values, size * sizeof(int), cudaMemcpyHostToDevice);
	if (status != cudaSuccess) goto Error;

	scanKernel << <1, size >> > (dev_sums, dev_values);

	if ((status = cudaGetLastError()) != cudaSuccess) goto Error;
	if ((status = cudaDeviceSynchronize()) != cudaSuccess) goto Error;
	status = cudaMemcpy(sums, dev_sums, size * sizeof(int), cudaMemcpyDeviceToHost);

Error:
	cudaFree(dev_sums);
	cudaFree(dev_values);
	return status;
}
