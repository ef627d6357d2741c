// One program with many cases, so that the tests build it once. Its first argument
// names the case. A comment such as `@read` names a line for the tests.
#include <unistd.h>

#define SHOW(call) printf("%d ", (int)(call))
#define CASE(name) if (!strcmp(argv[1], #name))
#define LAUNCH(kernel, ...) kernel<<<1, 4>>>(__VA_ARGS__)

struct Rows {
  int** rows;
  int count;
};
struct Mixed {
  char letter;
  double weight;
  short pair[2];
};

__device__ Mixed mixed = {'q', -0.1, {3}};
__constant__ float scales[2] = {1.5f, -2};
__device__ int* target;
__managed__ int total = 40;

__global__ void fill(int* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = i + 1;  // @fill
}

// Several jobs in one kernel, since each kernel takes time to build.
enum Job { kRace, kAssert, kSay, kSpin, kAdd, kVariables, kMisaligned, kName, kLong };
__global__ void work(Job job, int* x) {
  __shared__ int copy[64];
  int i = threadIdx.x;
  if (job == kRace) {
    copy[i] = i;
    x[i] = copy[63 - i];  // @race
  } else if (job == kAssert) {
    assert(i < 2);  // @assert
  } else if (job == kSay) {
    if (i == 1) printf("only %d\n", i);
    printf("first %d\n", i);
    printf("second %d\n", i);
  } else if (job == kSpin) {
    printf("spinning\n");
    for (volatile int forever = 1; forever;) {
    }
  } else if (job == kAdd) {
    atomicAdd(x, 5);  // @add
  } else if (job == kVariables) {
    total += mixed.pair[0];
    mixed.pair[1] = scales[1];
    *target = 7;
  } else if (job == kMisaligned) {
    *(int4*)(x + 1) = {};  // @misaligned
  } else if (job == kName) {
    printf("%s\n", __func__);
  } else if (job == kLong) {
    for (unsigned n = 0; n < 600'000'000; n++)
      i ^= n;
    printf("ended\n");
    *x = i;
  }
}

template <class T>
__global__ void sum_rows(Rows table, T* sums) {
  if (threadIdx.x >= table.count) return;
  int* row = table.rows[threadIdx.x];
  sums[threadIdx.x] = row[0] + row[1];  // @rows
}

__global__ void sneak(const int* x, int start) {
  const_cast<int*>(x)[start] = 9;
}

void kernel_errors(int* device) {
  SHOW(cudaGetLastError());
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaGetLastError());
  SHOW(cudaGetLastError());
  SHOW(cudaMemset(device, 0, 4));
  SHOW(cudaSetDevice(0));
  SHOW(cudaDeviceReset());
  SHOW(cudaMalloc(&device, 4));
}

int main(int argc, char** argv) {
  int host[64] = {};
  int *device, *managed, *pinned;
  cudaMalloc(&device, sizeof host);          // @device
  cudaMallocManaged(&managed, sizeof host);  // @managed
  cudaMallocHost(&pinned, sizeof host);
  cudaStream_t stream, other;
  cudaStreamCreate(&stream);
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  cudaEvent_t start, end;
  cudaEventCreate(&start);
  cudaEventCreate(&end);

  CASE(bad_launch) {
    fill<<<atoi(argv[2]), atoi(argv[3]), atoi(argv[4])>>>(managed, 64);  // @launch
    SHOW(cudaPeekAtLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaDeviceSynchronize());
    SHOW(managed[0]);
  }
  CASE(more_shared) {
    SHOW(
        cudaFuncSetAttribute(fill, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
    fill<<<1, 1, 60000>>>(device, 1);
    SHOW(cudaGetLastError());
    int blocks, threads;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, fill, 96, 0);
    SHOW(blocks);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, fill, 96, 60000);
    SHOW(blocks);
    cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, fill);
    SHOW(blocks * threads);
  }
  CASE(properties) {
    cudaDeviceProp p;
    cudaGetDeviceProperties(&p, 0);
    printf("%d%d %d %zu", p.major, p.minor, p.multiProcessorCount,
           p.sharedMemPerBlockOptin);
  }
  CASE(assert) {
    work<<<1, 4>>>(kAssert, device);
    kernel_errors(device);
  }
  CASE(misaligned) {
    work<<<1, 1>>>(kMisaligned, device);
    kernel_errors(device);
  }
  CASE(null) {
    fill<<<1, 4>>>(nullptr, 4);
    kernel_errors(device);
  }
  CASE(kernel_reads_host) {
    fill<<<1, 4>>>((int*)malloc(16), 4);
    SHOW(cudaDeviceSynchronize());
  }
  CASE(kernel_reads_host_through_a_table) {
    int* rows[] = {host};
    cudaMemcpy(device, rows, sizeof rows, cudaMemcpyDefault);
    LAUNCH(sum_rows, Rows{(int**)device, 1}, managed);
    SHOW(cudaDeviceSynchronize());
  }
  CASE(kernel_reads_freed) {
    int* large;
    cudaMalloc(&large, 1 << 20);
    cudaFree(large);  // @freed
    fill<<<1, 4>>>(large, 4);
    SHOW(cudaDeviceSynchronize());
  }
  CASE(host_reads_device) {
    printf("before ");
    SHOW(device[1]);  // @read
  }
  CASE(host_copies_device) memcpy(host, device, 8);  // @memcpy
  CASE(wrong_direction) {
    SHOW(cudaMemcpy(host, device, 4, cudaMemcpyHostToDevice));  // @direction
  }
  CASE(harmless_direction) {
    cudaMemset(device, 1, 4);
    SHOW(cudaMemcpy(host, device, 4, cudaMemcpyHostToHost));  // @harmless
    SHOW(host[0]);
  }
  CASE(past_the_end) {
    SHOW(cudaMemcpy(device + 1, host, sizeof host, cudaMemcpyHostToDevice));  // @past
  }
  CASE(second_free) {
    int* twice;
    cudaMalloc(&twice, 4);
    SHOW(cudaFree(twice));  // @first_free
    SHOW(cudaFree(twice));  // @second_free
  }
  CASE(no_sizeof) {
    int n = atoi(argv[2]);
    int *small, *next;
    cudaMalloc(&small, n);  // @no_sizeof
    cudaMalloc(&next, n);
    fill<<<(n + 255) / 256, 256>>>(small, n);
    SHOW(cudaDeviceSynchronize());
  }
  CASE(race) work<<<1, 64>>>(kRace, device);
  CASE(uninitialized) {
    work<<<1, 2>>>(kAdd, device);
    cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost);
    SHOW(host[0]);
  }
  CASE(early_managed) {
    fill<<<1, 64>>>(managed, 64);  // @unawaited
    SHOW(managed[5]);              // @early_managed
  }
  CASE(early_copy) {
    cudaMemcpyAsync(pinned, device, 8, cudaMemcpyDeviceToHost, other);  // @async
    cudaStreamSynchronize(stream);
    cudaStreamSynchronize(0);
    SHOW(pinned[2]);
    SHOW(pinned[1]);  // @early_copy
  }
  CASE(early_write) {
    cudaMemcpyAsync(device, pinned, 8, cudaMemcpyHostToDevice, stream);
    SHOW(pinned[0]);
    pinned[0] = 1;  // @early_write
  }
  CASE(waits) {
    fill<<<1, 1, 0, stream>>>(managed, 1);
    cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost);
    SHOW(managed[0]);
    fill<<<1, 2, 0, other>>>(managed + 8, 2);
    SHOW(managed[0]);
    cudaEventRecord(end, other);
    cudaStreamWaitEvent(stream, end);
    cudaStreamSynchronize(stream);
    SHOW(managed[9]);
    fill<<<1, 3, 0, other>>>(pinned, 3);
    cudaLaunchHostFunc(other, [](void* data) { SHOW(((int*)data)[2]); }, pinned);
  }
  CASE(leak) {
    for (int i = 0; i < 3; i++)
      cudaMalloc(&device, 12);  // @leak
  }
  CASE(pointers) {
    int* rows[3];
    for (int i = 0; i < 3; i++) {
      int row[] = {i, 10 * i};
      cudaMalloc(&rows[i], sizeof row);
      cudaMemcpy(rows[i], row, sizeof row, cudaMemcpyHostToDevice);
    }
    cudaMemcpy(device, rows, sizeof rows, cudaMemcpyHostToDevice);
    LAUNCH(sum_rows, Rows{(int**)device, 3}, managed);
    cudaDeviceSynchronize();
    for (int i = 0; i < 3; i++) {
      SHOW(managed[i]);
      cudaFree(rows[i]);
    }
  }
  CASE(odd_pointers) {
    sneak<<<1, 1>>>(managed, 0);
    sneak<<<1, 1>>>(managed - 3000, 3001);
    cudaDeviceSynchronize();
    SHOW(managed[0]);
    SHOW(managed[1]);
  }
  CASE(variables) {
    cudaMemcpyToSymbol(target, &managed, sizeof managed);
    total++;
    work<<<1, 1>>>(kVariables, device);
    Mixed now;
    cudaMemcpyFromSymbol(&now, mixed, sizeof now);
    printf("%d %c %g %d %d", total, now.letter, now.weight, now.pair[1], *managed);
  }
  CASE(rows) {
    char *image, text[] = "abcdef", back[] = "......";
    size_t pitch;
    cudaMallocPitch(&image, &pitch, 3, 2);
    cudaMemcpy2D(image, pitch, text, 3, 3, 2, cudaMemcpyHostToDevice);
    cudaMemcpy2D(back, 3, image + 1, pitch, 2, 2, cudaMemcpyDeviceToHost);
    printf("%zu %s", pitch, back);
    cudaFree(image);
  }
  CASE(printing) {
    work<<<1, 2>>>(kSay, device);
    printf("host\n");
    cudaDeviceSynchronize();
    work<<<1, 1>>>(kName, device);
    cudaDeviceSynchronize();
    printf("end\n");
  }
  CASE(never_waits) {
    work<<<1, 2>>>(kSay, device);  // @never_waits
    return 0;
  }
  CASE(native) {
    int number;
    scanf("%d", &number);
    FILE* file = fopen(argv[2], "w");
    fprintf(file, "%d", 2 * number);
    fclose(file);
    fprintf(stderr, "%s", argv[3]);
    cudaDeviceReset();
    exit(number);
  }
  CASE(crash) {
    work<<<1, 1>>>(kSay, device);
    printf("before ");
    *(int*)(size_t)argc = 1;  // @crash
  }
  CASE(host_loop) {
    printf("spinning\n");
    for (;;)
      usleep(1000);
  }
  CASE(kernel_loop) {
    work<<<1, 1>>>(kSpin, device);
    cudaDeviceSynchronize();
  }
  CASE(long_loop) {
    work<<<1, 1>>>(kLong, device);
    cudaDeviceSynchronize();
  }
  CASE(timing) {
    for (int i = 0; i < 2; i++) {
      float milliseconds;
      cudaEventRecord(start);
      usleep(20'000);
      cudaEventRecord(end);
      cudaEventSynchronize(end);
      cudaEventElapsedTime(&milliseconds, start, end);
      SHOW(milliseconds >= 15);
    }
  }
  CASE(many_threads) {
    int n = 5'000'000;
    int* large;
    cudaMalloc(&large, n * sizeof(int));
    for (int i = 0; i < 2; i++)
      fill<<<n / 1000, 1000>>>(large, n);  // @many_threads
    cudaMemcpy(host, large + n - 1, 4, cudaMemcpyDeviceToHost);
    SHOW(host[0]);
    cudaFree(large);
  }
  CASE(many_launches) {
    cudaMemset(device, 0, 4);
    for (int i = 0; i < 600; i++)
      work<<<1, 1>>>(kAdd, device);  // @many_launches
    cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost);
    SHOW(host[0]);
    work<<<1, 64>>>(kRace, device);
  }
  CASE(many_allocations) {
    int* arrays[300];
    for (int round = 0; round < 2; round++) {
      for (int i = 0; i < 300; i++) {
        cudaMallocManaged(&arrays[i], i % 2 ? 40'000 : 100'000);
        arrays[i][9'999] = i;
      }
      int sum = 0;
      for (int i = 0; i < 300; i++) {
        sum += arrays[i][9'999];
        cudaFree(arrays[i]);
      }
      SHOW(sum);
    }
  }

  cudaFree(device);
  cudaFree(managed);
  cudaFreeHost(pinned);
}
