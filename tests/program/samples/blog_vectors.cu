// The standard library on the host: containers, a class that owns device memory,
// exceptions, clocks and files.
#include <algorithm>
#include <cassert>
#include <chrono>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

using namespace std;

inline void check(cudaError_t code, const string &what) {
  if (code != cudaSuccess) throw runtime_error(what + ": " + cudaGetErrorString(code));
}

template <class T> class DeviceVector {
 public:
  explicit DeviceVector(const vector<T> &host) : size_(host.size()) {
    check(cudaMalloc(&data_, bytes()), "malloc");
    check(cudaMemcpy(data_, host.data(), bytes(), cudaMemcpyHostToDevice), "copy");
  }
  ~DeviceVector() { cudaFree(data_); }
  vector<T> get() const {
    vector<T> host(size_);
    check(cudaMemcpy(host.data(), data_, bytes(), cudaMemcpyDeviceToHost), "copy");
    return host;
  }
  T *data() { return data_; }

 private:
  size_t bytes() const { return size_ * sizeof(T); }
  T *data_ = nullptr;
  size_t size_;
};

__global__ void bitonic_step(int *values, int j, int k) {
  unsigned i = threadIdx.x + blockDim.x * blockIdx.x, partner = i ^ j;
  if (partner <= i) return;
  int low = min(values[i], values[partner]), high = max(values[i], values[partner]);
  values[i] = (i & k) ? high : low;
  values[partner] = (i & k) ? low : high;
}

int main() {
  constexpr int N = 1 << 8;
  mt19937 generator(7);
  vector<int> values(N);
  generate(begin(values), end(values), [&] { return int(generator() % 1000); });

  auto start = chrono::high_resolution_clock::now();
  DeviceVector<int> device(values);
  for (int k = 2; k <= N; k <<= 1)
    for (int j = k >> 1; j > 0; j >>= 1) bitonic_step<<<N / 64, 64>>>(device.data(), j, k);
  auto sorted = device.get();
  chrono::duration<double, milli> elapsed = chrono::high_resolution_clock::now() - start;
  assert(elapsed.count() >= 0);

  sort(values.begin(), values.end());
  cout << boolalpha << "sorted: " << (sorted == values) << "\n";
  cout << "mean: " << fixed << setprecision(3) << accumulate(sorted.begin(), sorted.end(), 0.0) / N << "\n";

  ofstream("smallest.txt") << sorted[0] << ' ' << sorted[1] << ' ' << sorted[2] << '\n';
  ifstream file("smallest.txt");
  for (int value; file >> value;) cout << setw(5) << value;
  cout << endl;

  try {
    check(cudaSetDevice(99), "device 99");
  } catch (const exception &error) {
    cout << error.what() << endl;
  }
}
