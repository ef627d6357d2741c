// Inline PTX: loads and stores with cache hints, a fast tanh, and pairs of halves.
#include <cuda_fp16.h>
#include "llm_utils.cuh"

__device__ __forceinline__ float4 load_streaming(const float* address) {
    float4 v;
    asm volatile("ld.global.nc.L1::no_allocate.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w) : "l"(address));
    return v;
}

__device__ __forceinline__ float gelu(float x) {
    float t = 0.7978845608f * (x + 0.044715f * x * x * x);
    asm("tanh.approx.f32 %0, %0;" : "+f"(t));
    return 0.5f * x * (1.0f + t);
}

__global__ void gelu_kernel(float* out, const float* inp) {
    float4 v = load_streaming(inp + 4 * threadIdx.x);
    asm volatile("st.global.cs.v4.f32 [%0], {%1, %2, %3, %4};"
                 :: "l"(out + 4 * threadIdx.x), "f"(gelu(v.x)), "f"(gelu(v.y)), "f"(gelu(v.z)), "f"(gelu(v.w)) : "memory");
}

// Two 4-bit codes become halves: 0x6400 is 1024, whose last bit is worth 1.
__global__ void dequantize_kernel(uint32_t* out, uint32_t codes) {
    uint32_t pair = (codes >> 4 * threadIdx.x & 0x000f000f) | 0x64006400;
    asm volatile("sub.f16x2 %0, %1, %2;\n" : "=r"(pair) : "r"(pair), "r"(0x64086408));
    asm volatile("fma.rn.f16x2 %0, %1, %2, %3;\n" : "=r"(out[threadIdx.x]) : "r"(pair), "r"(0x38003800), "r"(0x3c003c00));
}

int main() {
    float *inp = managed<float>(8), *out = managed<float>(8);
    half* weights = managed<half>(8);
    for (int i = 0; i < 8; i++) { inp[i] = i - 2.0f; }
    gelu_kernel<<<1, 2>>>(out, inp);
    dequantize_kernel<<<1, 4>>>(reinterpret_cast<uint32_t*>(weights), 0xf3a07c19);
    cudaCheck(cudaDeviceSynchronize());
    for (int i = 0; i < 8; i++) { printf("gelu(%2.0f) = %5.2f, weight %4.1f\n", inp[i], out[i], __half2float(weights[i])); }
    cudaFree(inp); cudaFree(out); cudaFree(weights);
}
