/* Pitched memory, a two-dimensional grid, and a file that is written and read back. */
#include <stdio.h>
#include <stdint.h>
#include <assert.h>

const int W = 37, H = 11;

__host__ __device__ inline uint8_t gray(uchar3 p) { return (77 * p.x + 150 * p.y + 29 * p.z) >> 8; }

__global__ void to_gray(const uchar3 *in, size_t in_pitch, uint8_t *out, size_t out_pitch)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= W || y >= H) return;
    const uchar3 *row = (const uchar3 *)((const char *)in + y * in_pitch);
    out[y * out_pitch + x] = gray(row[x]);
}

int main()
{
    static uchar3 image[H][W];
    static uint8_t result[H][W], again[H][W];
    for (int y = 0; y < H; y++)
        for (int x = 0; x < W; x++) image[y][x] = make_uchar3(7 * x, 23 * y, x * y);

    uchar3 *d_in;
    uint8_t *d_out;
    size_t in_pitch, out_pitch;
    cudaMallocPitch(&d_in, &in_pitch, sizeof image[0], H);
    cudaMallocPitch((void **)&d_out, &out_pitch, W, H);
    cudaMemset2D(d_out, out_pitch, 0, W, H);
    cudaMemcpy2D(d_in, in_pitch, image, sizeof image[0], sizeof image[0], H, cudaMemcpyHostToDevice);
    to_gray<<<dim3((W + 15) / 16, (H + 7) / 8), dim3(16, 8)>>>(d_in, in_pitch, d_out, out_pitch);
    cudaMemcpy2D(result, W, d_out, out_pitch, W, H, cudaMemcpyDeviceToHost);

    FILE *file = fopen("gray.pgm", "wb");
    fprintf(file, "P5 %d %d 255\n", W, H);
    fwrite(result, 1, sizeof result, file);
    fclose(file);

    char head[32];
    file = fopen("gray.pgm", "rb");
    printf("%s", fgets(head, sizeof head, file));
    size_t got = fread(again, 1, sizeof again, file);
    fclose(file);
    assert(got == sizeof again);
    for (int y = 0; y < H; y++) {
        for (int x = 0; x < W; x++) {
            assert(again[y][x] == gray(image[y][x]));
            putchar(" .:-=+*#"[again[y][x] / 32]);
        }
        putchar('\n');
    }
    cudaFree(d_in);
    cudaFree(d_out);
    return 0;
}
