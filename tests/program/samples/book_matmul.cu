// A tiled matrix product on sizes that no tile divides, timed with events.
#include "common/book.h"

#define TILE_WIDTH 16

__global__
void matrixMulKernel(float* M, float* N, float* P, int rows, int inner, int cols)
{
    __shared__ float Mds[TILE_WIDTH][TILE_WIDTH];
    __shared__ float Nds[TILE_WIDTH][TILE_WIDTH];
    int tx = threadIdx.x;  int ty = threadIdx.y;
    int Row = blockIdx.y * TILE_WIDTH + ty;
    int Col = blockIdx.x * TILE_WIDTH + tx;

    float Pvalue = 0;
    for (int ph = 0; ph < divUp(inner, TILE_WIDTH); ++ph)
    {
        int k = ph * TILE_WIDTH;
        Mds[ty][tx] = (Row < rows && k + tx < inner) ? M[Row * inner + k + tx] : 0.0f;
        Nds[ty][tx] = (k + ty < inner && Col < cols) ? N[(k + ty) * cols + Col] : 0.0f;
        __syncthreads();
        for (int i = 0; i < TILE_WIDTH; ++i) Pvalue += Mds[ty][i] * Nds[i][tx];
        __syncthreads();
    }
    if (Row < rows && Col < cols) P[Row * cols + Col] = Pvalue;
}

float* onDevice(const float* host, int count)
{
    float* device;
    CHECK(cudaMalloc((void**)&device, count * sizeof(float)));
    CHECK(cudaMemcpy(device, host, count * sizeof(float), cudaMemcpyHostToDevice));
    return device;
}

int main(int argc, char** argv)
{
    const int rows = 45, inner = 70, cols = 33;
    float* M_h = new float[rows * inner];
    float* N_h = new float[inner * cols];
    float* P_h = new float[rows * cols]();
    for (int i = 0; i < rows * inner; i++) M_h[i] = nextRandom(9) - 4;
    for (int i = 0; i < inner * cols; i++) N_h[i] = nextRandom(9) - 4;

    CHECK(cudaSetDevice(0));
    float *M_d = onDevice(M_h, rows * inner), *N_d = onDevice(N_h, inner * cols);
    float *P_d = onDevice(P_h, rows * cols);

    cudaEvent_t start, stop;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&stop));
    dim3 dimGrid(divUp(cols, TILE_WIDTH), divUp(rows, TILE_WIDTH), 1);
    dim3 dimBlock(TILE_WIDTH, TILE_WIDTH, 1);
    CHECK(cudaEventRecord(start));
    matrixMulKernel<<<dimGrid, dimBlock>>>(M_d, N_d, P_d, rows, inner, cols);
    CHECK(cudaGetLastError());
    CHECK(cudaEventRecord(stop, 0));
    CHECK(cudaEventSynchronize(stop));
    float ms = -1;
    CHECK(cudaEventElapsedTime(&ms, start, stop));
    printf("the kernel took %s time\n", ms > 0 ? "some" : "no");

    CHECK(cudaMemcpy(P_h, P_d, rows * cols * sizeof(float), cudaMemcpyDeviceToHost));
    int mismatches = 0;
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < cols; c++)
        {
            float sum = 0;
            for (int k = 0; k < inner; k++) sum += M_h[r * inner + k] * N_h[k * cols + c];
            mismatches += sum != P_h[r * cols + c];
        }
    printf("P[0][0] = %g, P[last] = %g, %d mismatches\n", P_h[0], P_h[rows * cols - 1], mismatches);

    CHECK(cudaEventDestroy(start));
    CHECK(cudaEventDestroy(stop));
    CHECK(cudaFree(M_d));  CHECK(cudaFree(N_d));  CHECK(cudaFree(P_d));
    delete[] M_h;  delete[] N_h;  delete[] P_h;
    CHECK(cudaDeviceReset());
    return 0;
}
