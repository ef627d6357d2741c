// The part of the CUDA runtime that is linked into a program. It sends each request to
// Python, and then does what Python says until the answer comes.
//
// It uses only the C library, so that a program needs the C++ one only if it says so.
#include <string.h>

#include "cuda_runtime.h"
#include "system.h"

// process.py has the same three.
struct Request {
  char method[32], call[56];
  u64 place, count, values[12];
};
enum Verb : u64 { kAnswer, kRead, kWrite, kPrint, kMap, kUnmap };
struct Command {
  Verb verb;
  u64 address, bytes;
};

// The start of the memory that the host shares with the device. streams.py writes it.
struct Board {
  u64 crash_place;
  u64 count;
  // Memory that the device may still be using.
  struct {
    u64 start, end, is_written;
  } busy[];
};
static Board* const board = (Board*)MK_SHARED_START;

struct Configuration {
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
};
// A kernel's arguments may themselves launch kernels, so this is a stack.
static thread_local Configuration configurations[8];
static thread_local int depth;
static thread_local cudaError_t last_error;
static thread_local bool is_in_callback;

extern "C" {
// The line that this thread is on, as a number from host_code.py.
__thread unsigned mk_place;
}

// Moving fails if the program gave a bad pointer, which would crash CUDA too.
template <class Move>
static void move_all(Move move, const void* data, u64 bytes) {
  for (u64 done = 0; done < bytes;) {
    u64 left = bytes - done;
    long long moved = move((char*)data + done, left < 1 << 20 ? left : 1 << 20);
    if (moved <= 0) raise(SIGSEGV);
    done += moved;
  }
}

static void print(u64 bytes) {
  char* text = (char*)malloc(bytes);
  move_all(receive_some, text, bytes);
  fwrite(text, 1, bytes, stdout);
  free(text);
}

static cudaError_t obey() {
  for (;;) {
    Command command;
    move_all(receive_some, &command, sizeof command);
    auto [verb, address, bytes] = command;
    if (verb == kAnswer) return cudaError_t(address);
    if (verb == kRead) move_all(send_some, (void*)address, bytes);
    if (verb == kWrite) move_all(receive_some, (void*)address, bytes);
    if (verb == kPrint) print(bytes);
    if (verb == kUnmap) unmap((void*)address, bytes);
    if (verb == kMap && !map((void*)address, bytes)) {
      fprintf(stderr, "The CPU device could not map its memory at %#llx.\n", address);
      _Exit(1);
    }
  }
}

static void note_crash(int number) {
  board->crash_place = mk_place;
  signal(number, SIG_DFL);
#ifdef _WIN32  // There the default would exit with 3, whatever the signal.
  _Exit(0xC0000000 + number);
#endif
  raise(number);
}

// A constructor of the program's may come before any of ours, so each call checks.
static void connect() {
  if (python) return;
  const char* channel = getenv("MK_CHANNEL");
  sscanf(channel, "%lld %lld %lld", &from_python, &to_python, &python);
  tie_to_python();
  // What a program printed must be out when it crashes or is stopped.
  setvbuf(stdout, nullptr, _IONBF, 0);
  obey();  // It maps the board.
  signal(SIGSEGV, note_crash);
  signal(SIGFPE, note_crash);
  signal(SIGABRT, note_crash);
#ifdef SIGBUS
  signal(SIGBUS, note_crash);
#endif
}
__attribute__((constructor(101))) static void start() {
  connect();
}

extern "C" {
cudaError_t mk_ask(const char* method, const char* call, const u64* values, int count) {
  Request request = {.place = mk_place, .count = (u64)count};
  strcpy(request.method, method);
  strcpy(request.call, call);
  memcpy(request.values, values, count * sizeof *values);
  lock();
  connect();
  move_all(send_some, &request, sizeof request);
  cudaError_t error = obey();
  unlock();
  if (error && error != cudaErrorNotReady) last_error = error;
  return error;
}

// host_code.py calls this before host code touches any memory of CUDA's.
void mk_host_touches(u64 address, u64 bytes, bool writes) {
  if (!bytes) return;
  if (address < MK_SHARED_START) mk::ask("", "touch_device", address, writes);
  for (u64 i = 0; i < board->count && !is_in_callback; i++) {
    auto [start, end, is_written] = board->busy[i];
    if (address < end && address + bytes > start && (writes || is_written)) {
      mk::ask("", "touch_busy", address, bytes, writes);
      return;
    }
  }
}

// The stream's work is done by now, so the callback runs at once.
cudaError_t mk_call_back(cudaStream_t stream, cudaStreamCallback_t callback,
                         cudaHostFn_t function, void* data) {
  if (cudaError_t error = mk::ask("A callback", "check_stream", stream)) return error;
  is_in_callback = true;
  if (callback) callback(stream, cudaSuccess, data);
  if (function) function(data);
  is_in_callback = false;
  return cudaSuccess;
}

cudaError_t cudaPeekAtLastError() {
  return last_error;
}
cudaError_t cudaGetLastError() {
  cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}
const char* cudaGetErrorName(cudaError_t error) {
#define MK_NAME(NAME, CODE, TEXT) \
  if (error == CODE) return #NAME;
  MK_ERRORS(MK_NAME)
  return "unrecognized error code";
}
const char* cudaGetErrorString(cudaError_t error) {
#define MK_TEXT(NAME, CODE, TEXT) \
  if (error == CODE) return TEXT;
  MK_ERRORS(MK_TEXT)
  return "unrecognized error code";
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* out, int device) {
  if (cudaError_t error = mk::ask(__func__, "check_device", device)) return error;
  *out = {"CPU device", 0, {1024, 1024, 64}, {0x7fffffff, 65535, 65535}};
#define MK_SET(TYPE, NAME, VALUE, ATTRIBUTE, NUMBER) out->NAME = VALUE;
  MK_PROPERTIES(MK_SET)
  return mk::ask(__func__, "total_memory", &out->totalGlobalMem);
}
cudaError_t cudaDeviceGetAttribute(int* out, cudaDeviceAttr attribute, int device) {
  cudaDeviceProp all;
  if (cudaError_t error = cudaGetDeviceProperties(&all, device)) return error;
#define MK_GET(TYPE, NAME, VALUE, ATTRIBUTE, NUMBER) \
  if (attribute == NUMBER) return mk::answer(out, VALUE);
  MK_PROPERTIES(MK_GET)
  for (int axis = 0; axis < 3; axis++) {
    if (attribute == cudaDevAttrMaxBlockDimX + axis)
      return mk::answer(out, all.maxThreadsDim[axis]);
    if (attribute == cudaDevAttrMaxGridDimX + axis)
      return mk::answer(out, all.maxGridSize[axis]);
  }
  return last_error = cudaErrorInvalidValue;
}

// Clang's code calls the rest. A file's "binary" holds the file's number.
struct Binary {
  int magic, version;
  const char* text;
};
u64 __cudaRegisterFatBinary(Binary* binary) {
  return atoi(binary->text);
}
void __cudaRegisterFatBinaryEnd(u64) {}
void __cudaUnregisterFatBinary(u64) {}
int __cudaRegisterFunction(u64 file, void* stub, const char* symbol) {
  return mk::ask("", "add_kernel", file, stub, symbol, strlen(symbol));
}
void __cudaRegisterVar(u64 file, void* variable, const char* symbol) {
  mk::ask("", "add_variable", file, variable, symbol, strlen(symbol));
}

#ifdef __GLIBC__
// CUDA adds these to the host's math. The headers of glibc declare them too, but only
// its newest versions define them.
#define MK_UNLESS_IN_GLIBC(NAME, VALUE)          \
  __attribute__((weak)) double NAME(double x) {  \
    return VALUE;                                \
  }                                              \
  __attribute__((weak)) float NAME##f(float x) { \
    return NAME(x);                              \
  }
MK_UNLESS_IN_GLIBC(rsqrt, 1 / __builtin_sqrt(x))
MK_UNLESS_IN_GLIBC(sinpi, __builtin_sin(x * 3.14159265358979323846))
MK_UNLESS_IN_GLIBC(cospi, __builtin_cos(x * 3.14159265358979323846))
#endif

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared,
                                     cudaStream_t stream) {
  configurations[depth++] = {grid, block, shared, stream};
  return 0;
}
int __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared,
                               cudaStream_t* stream) {
  Configuration& top = configurations[--depth];
  *grid = top.grid;
  *block = top.block;
  *shared = top.shared;
  *stream = top.stream;
  return 0;
}
cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block,
                             void** arguments, size_t shared, cudaStream_t stream) {
  return mk::ask("The launch", "launch", kernel, arguments, shared, stream, grid.x,
                 grid.y, grid.z, block.x, block.y, block.z);
}
}
