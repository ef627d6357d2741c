#include <cuda.h>
#include <cuda_runtime_api.h>
#include <device_launch_parameters.h>
#include <stdio.h>
#include <time.h>

// Many launches in a loop, in double precision, with a copy on the device between them.
#define NX 24
#define NY 20
#define AT(x, y) ((y) * NX + (x))
#define gpuErrchk(ans) { gpuAssert((ans), __FILE__, __LINE__); }

inline void gpuAssert(cudaError_t code, const char *file, int line, bool abort = true)
{
	if (code == cudaSuccess) return;
	fprintf(stderr, "%s at %s:%d\n", cudaGetErrorString(code), file, line);
	if (abort) exit(code);
}

extern "C" __global__ void diffuse(const double *now, double *next, const double rate)
{
	const int x = blockIdx.x * blockDim.x + threadIdx.x;
	const int y = blockIdx.y * blockDim.y + threadIdx.y;
	if (x > 0 && x < NX - 1 && y > 0 && y < NY - 1) {
		double around = now[AT(x - 1, y)] + now[AT(x + 1, y)] + now[AT(x, y - 1)] + now[AT(x, y + 1)];
		next[AT(x, y)] = now[AT(x, y)] + rate * (around - 4 * now[AT(x, y)]);
	}
}

int main(int argc, char *argv[])
{
	const size_t bytes = NX * NY * sizeof(double);
	double *plate = (double*)calloc(NX * NY, sizeof(double)), *d_now, *d_next;
	for (int x = 0; x < NX; x++) plate[AT(x, 0)] = 100;
	clock_t begin = clock();

	gpuErrchk(cudaMalloc((void**)&d_now, bytes));
	gpuErrchk(cudaMalloc((void**)&d_next, bytes));
	gpuErrchk(cudaMemcpy(d_now, plate, bytes, cudaMemcpyHostToDevice));
	gpuErrchk(cudaMemcpy(d_next, d_now, bytes, cudaMemcpyDeviceToDevice));
	dim3 threads(8, 8), blocks;
	blocks.x = (NX + threads.x - 1) / threads.x;
	blocks.y = (NY + threads.y - 1) / threads.y;
	for (int step = 1; step <= 60; step++) {
		diffuse<<<blocks, threads>>>(d_now, d_next, 0.2f);
		double *swap = d_now; d_now = d_next; d_next = swap;
		if (step % 20 == 0) {
			double probe;
			gpuErrchk(cudaMemcpy(&probe, d_now + AT(NX / 2, 3), sizeof probe, cudaMemcpyDeviceToHost));
			printf("step %3d: %10.6f %e\n", step, probe, probe / 1000);
		}
	}
	if (clock() < begin) printf("time ran backwards\n");
	gpuErrchk(cudaFree(d_now));
	gpuErrchk(cudaFree(d_next));
	free(plate);
	return 0;
}
