// half and bfloat16 on both sides, and a product on the tensor cores.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>
#include "llm_utils.cuh"
using namespace nvcuda;
typedef __nv_bfloat16 floatX;

__global__ void wmma_kernel(const half* a, const half* b, float* c) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a_frag;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b_frag;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> c_frag;
    wmma::fill_fragment(c_frag, 0.0f);
    wmma::load_matrix_sync(a_frag, a, 16);
    wmma::load_matrix_sync(b_frag, b, 16);
    wmma::mma_sync(c_frag, a_frag, b_frag, c_frag);
    wmma::store_matrix_sync(c, c_frag, 16, wmma::mem_row_major);
}

__global__ void scale_kernel(floatX* out, const float* inp, half scale) {
    out[threadIdx.x] = (floatX)(inp[threadIdx.x] * __half2float(scale));
}

int main() {
    half *a = managed<half>(256), *b = managed<half>(256);
    float* c = managed<float>(256);
    floatX* out = managed<floatX>(256);
    for (int i = 0; i < 256; i++) {
        a[i] = __float2half(noise(i, 8) / 4.0f);
        b[i] = (half)(float)noise(i + 256, 5);
    }
    wmma_kernel<<<1, 32>>>(a, b, c);
    scale_kernel<<<1, 256>>>(out, c, __float2half(0.3f));
    cudaCheck(cudaDeviceSynchronize());
    for (int i = 0; i < 256; i += 51) {
        printf("a %5.2f, c %7.2f, scaled %9.5f %9.5f\n", __half2float(a[i]), c[i], (float)out[i], __bfloat162float(out[i]));
    }
    cudaFree(a); cudaFree(b); cudaFree(c); cudaFree(out);
}
