// Functors, classes that work on both sides, __CUDA_ARCH__, and a kernel in a namespace.
#include <cstdio>
#include <cmath>

class Vec3 {
 public:
  __host__ __device__ Vec3() {}
  __host__ __device__ Vec3(float x, float y, float z) : e{x, y, z} {}
  __host__ __device__ float length() const { return std::sqrt(dot(*this)); }
  __host__ __device__ float dot(const Vec3 &v) const { return e[0] * v.e[0] + e[1] * v.e[1] + e[2] * v.e[2]; }
  float e[3];
};
__host__ __device__ inline Vec3 operator*(float t, const Vec3 &v) { return Vec3(t * v.e[0], t * v.e[1], t * v.e[2]); }

__host__ __device__ const char *side() {
#ifdef __CUDA_ARCH__
  return "device";
#else
  return "host";
#endif
}

struct Stretch {
  float factor;
  __device__ float operator()(const Vec3 &v) const { return (factor * v).length(); }
};
struct Along {
  Vec3 direction;
  __device__ float operator()(const Vec3 &v) const { return v.dot(direction); }
};

namespace demo {
template <typename Op>
__global__ void transform(const Vec3 *__restrict__ in, float *__restrict__ out, Op op, bool talk = false) {
  auto index = [] { return threadIdx.x; };
  out[index()] = op(in[index()]);
  if (talk && index() == 0) printf("on the %s\n", side());
}
}  // namespace demo

int main() {
  Vec3 *points;
  float *out;
  cudaMallocManaged(&points, 3 * sizeof(Vec3));
  cudaMallocManaged(&out, 3 * sizeof(float));
  for (int i = 0; i < 3; ++i) points[i] = float(i + 1) * Vec3(2, 3, 6);
  std::printf("on the %s: %g\n", side(), points[0].length());

  demo::transform<<<1, 3>>>(points, out, Stretch{0.5f}, true);
  cudaDeviceSynchronize();
  std::printf("%g %g %g\n", out[0], out[1], out[2]);
  demo::transform<<<1, 3>>>(points, out, Along{Vec3(1, 0, -1)});
  cudaStreamSynchronize(0);
  std::printf("%g %g %g\n", out[0], out[1], out[2]);
  cudaFree(points);
  cudaFree(out);
}
