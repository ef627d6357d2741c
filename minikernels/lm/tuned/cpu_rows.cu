// The norms and the activations on the CPU device, where a thread is expensive and a
// long loop over neighbours is cheap. A block is one thread, and takes a token's row.
#include "../gelu.cu"
#include "cpu_math.cuh"

// residual += x, and then y = norm(residual). `x` may be null. With a `bias` it is a
// layer norm, and without one RMSNorm.
template <class T>
__global__ void cpu_add_norm(float* residual, const T* x, const T* gain, const T* bias,
                             T* y, int width, float epsilon) {
  size_t first = (size_t)blockIdx.x * width;
  float* row = &residual[first];
  for (int col = 0; x && col < width; col++) {
    row[col] += float(x[first + col]);
  }
  auto value = [&](int col) { return row[col]; };
  float mean = bias ? lane_sums(width, value).sum() / width : 0.0f;
  auto square = [&](int col) { return (row[col] - mean) * (row[col] - mean); };
  float scale = rsqrtf(lane_sums(width, square).sum() / width + epsilon);
  for (int col = 0; col < width; col++) {
    float normed = (row[col] - mean) * scale * float(gain[col]);
    y[first + col] = T(bias ? normed + float(bias[col]) : normed);
  }
}

// 1 / (1 + exp(-x)), in a form whose exponent is never positive.
__device__ inline float sigmoid(float x) {
  float small = exp_of_negative(x < 0 ? x : -x);
  return (x < 0 ? small : 1.0f) / (1 + small);
}

template <class T>
__global__ void cpu_swiglu(const T* gate_up, T* y, int inner) {
  size_t token = blockIdx.x;
  for (int col = 0; col < inner; col++) {
    float gate = gate_up[token * 2 * inner + col];
    float up = gate_up[token * 2 * inner + inner + col];
    y[token * inner + col] = T(gate * sigmoid(gate) * up);
  }
}

// (1 + tanh(angle)) / 2 is the same as sigmoid(2 * angle).
template <class T>
__global__ void cpu_gelu(const T* x, T* y, int width) {
  size_t first = (size_t)blockIdx.x * width;
  for (int col = 0; col < width; col++) {
    float value = x[first + col];
    float angle = SQRT_2_OVER_PI * (value + 0.044715f * value * value * value);
    y[first + col] = T(value * sigmoid(2 * angle));
  }
}
