// The few symbols that generated code may call. Linking a C library for them would cost
// seconds on first use.
typedef __SIZE_TYPE__ size_t;

__attribute__((no_builtin)) void* memcpy(void* restrict to, const void* restrict from,
                                         size_t bytes) {
  for (size_t i = 0; i < bytes; i++)
    ((char*)to)[i] = ((const char*)from)[i];
  return to;
}

__attribute__((no_builtin)) void* memmove(void* to, const void* from, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) {
    size_t at = to < from ? i : bytes - 1 - i;
    ((char*)to)[at] = ((const char*)from)[at];
  }
  return to;
}

__attribute__((no_builtin)) void* memset(void* to, int value, size_t bytes) {
  for (size_t i = 0; i < bytes; i++)
    ((char*)to)[i] = value;
  return to;
}

#ifdef __APPLE__
void bzero(void* to, size_t bytes) {
  memset(to, 0, bytes);
}
void __bzero(void* to, size_t bytes) {
  memset(to, 0, bytes);
}
__attribute__((no_builtin)) void memset_pattern16(void* to, const void* pattern,
                                                  size_t bytes) {
  for (size_t i = 0; i < bytes; i++)
    ((char*)to)[i] = ((const char*)pattern)[i % 16];
}
#endif

#ifdef _WIN32
int _fltused;
int DllMainCRTStartup(void* module, unsigned reason, void* reserved) {
  return 1;
}
#endif
