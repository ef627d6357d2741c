// 8-bit floats on both sides, and 8-bit integers through __dp4a and the tensor cores.
#include <cuda_fp8.h>
#include "llm_utils.cuh"

__global__ void to_fp8_kernel(__nv_fp8_e4m3* narrow, __nv_fp8_storage_t* wide, const float* x) {
    narrow[threadIdx.x] = __nv_fp8_e4m3(x[threadIdx.x]);
    wide[threadIdx.x] = __nv_cvt_float_to_fp8(x[threadIdx.x], __NV_SATFINITE, __NV_E5M2);
}

// a is 16 x 32, and b is 8 x 32. Both are read four bytes at a time.
__global__ void int8_kernel(int* by_mma, int* by_dp4a, const int* a, const int* b) {
    int row = threadIdx.x / 4, word = threadIdx.x % 4, c[4] = {};
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};\n"
                 : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
                 : "r"(a[row * 8 + word]), "r"(a[(row + 8) * 8 + word]), "r"(a[row * 8 + word + 4]),
                   "r"(a[(row + 8) * 8 + word + 4]), "r"(b[row * 8 + word]), "r"(b[row * 8 + word + 4]));
    for (int i = 0; i < 4; i++) {
        int r = row + i / 2 * 8, col = word * 2 + i % 2, sum = 0;
        for (int k = 0; k < 8; k++) { sum = __dp4a(a[r * 8 + k], b[col * 8 + k], sum); }
        by_mma[r * 8 + col] = c[i];
        by_dp4a[r * 8 + col] = sum;
    }
    if (threadIdx.x == 0) {
        printf("%08x %08x %08x\n", __vsubss4(a[0], b[0]), __vcmpgtu4(a[1], b[1]), __byte_perm(a[2], b[2], 0x5140));
    }
}

int main() {
    const float values[] = {0.0f, 0.3f, -1.7f, 17.0f, 0.004f, 450.0f, -1e6f};
    float* x = managed<float>(7);
    auto* narrow = managed<__nv_fp8_e4m3>(7);
    auto* wide = managed<__nv_fp8_storage_t>(7);
    memcpy(x, values, sizeof(values));
    to_fp8_kernel<<<1, 7>>>(narrow, wide, x);
    cudaCheck(cudaDeviceSynchronize());
    for (int i = 0; i < 7; i++) { printf("%g: e4m3 %g, e5m2 0x%02x\n", x[i], float(narrow[i]), wide[i]); }

    int8_t *a = managed<int8_t>(16 * 32), *b = managed<int8_t>(8 * 32);
    int* c = managed<int>(256);
    for (int i = 0; i < 16 * 32; i++) { a[i] = noise(i, 127); }
    for (int i = 0; i < 8 * 32; i++) { b[i] = noise(i + 999, 127); }
    int8_kernel<<<1, 32>>>(c, c + 128, (int*)a, (int*)b);
    cudaCheck(cudaDeviceSynchronize());
    printf("%d %d, the two agree: %d\n", c[0], c[127], memcmp(c, c + 128, 128 * sizeof(int)) == 0);
    cudaFree(x); cudaFree(narrow); cudaFree(wide); cudaFree(a); cudaFree(b); cudaFree(c);
}
