// So that `new` alone does not need the C++ library.
using size_t = decltype(sizeof 0);
extern "C" {
void* malloc(size_t bytes);
void free(void* memory);
[[noreturn]] void abort();
}

void* operator new(size_t bytes) {
  void* memory = malloc(bytes ? bytes : 1);
  if (!memory) abort();
  return memory;
}
void* operator new[](size_t bytes) {
  return operator new(bytes);
}
void operator delete(void* memory) noexcept {
  free(memory);
}
void operator delete[](void* memory) noexcept {
  free(memory);
}
