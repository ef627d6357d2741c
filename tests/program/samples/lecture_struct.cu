/* A struct that holds a device pointer, an array of row pointers, and memory that is
   never freed. */
#include <stdio.h>

typedef struct {
    int width, height;
    int *elements;
} Matrix;

__device__ int get(const Matrix m, int row, int col) { return m.elements[row * m.width + col]; }

__global__ void to_rows(Matrix m, int **rows)
{
    rows[threadIdx.x][threadIdx.y] = get(m, threadIdx.y, threadIdx.x);
}

__global__ void trace(const Matrix *m, int *out)
{
    *out = 0;
    for (int i = 0; i < m->height; i++) *out += get(*m, i, i);
}

int main()
{
    int values[3][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}, {9, 10, 11, 12}};
    Matrix m = {4, 3, NULL}, *d_m;
    int *rows[4], **d_rows, *d_out, out;

    cudaMalloc(&m.elements, sizeof values);
    cudaMemcpy(m.elements, values, sizeof values, cudaMemcpyHostToDevice);
    for (int r = 0; r < 4; r++) cudaMalloc(&rows[r], 3 * sizeof(int));
    cudaMalloc(&d_rows, sizeof rows);
    cudaMemcpy(d_rows, rows, sizeof rows, cudaMemcpyHostToDevice);

    dim3 block(4, 3);
    to_rows<<<1, block>>>(m, d_rows);
    for (int r = 0; r < 4; r++) {
        int row[3];
        cudaMemcpy(row, rows[r], sizeof row, cudaMemcpyDeviceToHost);
        printf("%3d %3d %3d\n", row[0], row[1], row[2]);
    }

    cudaMalloc(&d_m, sizeof m);
    cudaMalloc(&d_out, sizeof out);
    cudaMemcpy(d_m, &m, sizeof m, cudaMemcpyHostToDevice);
    trace<<<1, 1>>>(d_m, d_out);
    cudaMemcpy(&out, d_out, sizeof out, cudaMemcpyDeviceToHost);
    printf("trace %d\n", out);
}
