// What the workbook launches around a project, to fit it into a model of 16 bits.

template <class From, class To>
__global__ void cast(const From* x, To* y, size_t size) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) y[i] = To(float(x[i]));
}

// Casts only the rows that `rows` lists, and leaves the rest of `y` unwritten. A block
// takes one of them.
template <class From, class To>
__global__ void cast_rows(const From* x, To* y, const long long* rows, int width) {
  size_t start = rows[blockIdx.x] * width;
  for (int col = threadIdx.x; col < width; col += blockDim.x) {
    y[start + col] = To(float(x[start + col]));
  }
}

template <class T>
__global__ void add_bias(const T* x, const T* bias, T* y, size_t size, int width) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) y[i] = T(float(x[i]) + float(bias[i % width]));
}
