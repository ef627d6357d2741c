/* The first program of every course. nvcc brings malloc and fabs by itself. */
#include <stdio.h>

#define N 10007
#define THREADS 256

__global__ void vecAdd(float *a, float *b, float *c, int n)
{
    int i = threadIdx.x + blockDim.x * blockIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

int main()
{
    size_t bytes = N * sizeof(float);
    float *a = (float *)malloc(bytes), *b = (float *)malloc(bytes), *c = (float *)malloc(bytes);
    float *d_a, *d_b, *d_c;

    for (int i = 0; i < N; i++) {
        a[i] = sin(i) * sin(i);
        b[i] = cos(i) * cos(i);
    }
    cudaMalloc((void **)&d_a, bytes);
    cudaMalloc((void **)&d_b, bytes);
    cudaMalloc((void **)&d_c, bytes);
    cudaMemcpy(d_a, a, bytes, cudaMemcpyHostToDevice);
    cudaMemcpy(d_b, b, bytes, cudaMemcpyHostToDevice);

    vecAdd <<< (int)ceil((float)N / THREADS), THREADS >>> (d_a, d_b, d_c, N);

    cudaMemcpy(c, d_c, bytes, cudaMemcpyDeviceToHost);
    int wrong = 0;
    double sum = 0;
    for (int i = 0; i < N; i++) {
        sum += c[i];
        if (fabs(c[i] - 1) > 1e-6) wrong++;
    }
    printf("mean %.4f, %d of %d wrong\n", sum / N, wrong, max(N, 1));

    cudaFree(d_a); cudaFree(d_b); cudaFree(d_c);
    free(a); free(b); free(c);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
