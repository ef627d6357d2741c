// Switching between stacks. Every register is declared clobbered, so the compiler saves
// whatever the calling convention asks for, and one x86-64 version serves Linux, macOS
// and Windows.
#pragma once

#define MK_INLINE inline __attribute__((always_inline))

struct Fiber {
  void* stack;
  void* frame;
  void* resume_at;
};

#if defined(__x86_64__)
// A return address, and the four words that Windows lets a function spill.
constexpr int kEntrySlack = 40;

MK_INLINE void switch_fiber(Fiber* from, Fiber* to) {
  asm volatile(
      "lea 1f(%%rip), %%rax\n mov %%rsp, (%0)\n mov %%rbp, 8(%0)\n mov %%rax, 16(%0)\n"
      "mov (%1), %%rsp\n mov 8(%1), %%rbp\n jmp *16(%1)\n1:"
      : "+D"(from), "+S"(to)
      :
      : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
        "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
        "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "memory", "cc");
}
#elif defined(__aarch64__)
constexpr int kEntrySlack = 0;

MK_INLINE void switch_fiber(Fiber* from, Fiber* to) {
  register Fiber* saved asm("x0") = from;
  register Fiber* loaded asm("x1") = to;
  asm volatile(
      "adr x2, 1f\n mov x3, sp\n stp x3, x29, [x0]\n str x2, [x0, 16]\n"
      "ldp x3, x29, [x1]\n ldr x2, [x1, 16]\n mov sp, x3\n br x2\n1:"
      : "+r"(saved), "+r"(loaded)
      :
      : "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
        "x14", "x15", "x16", "x17",
#ifdef __linux__  // Other systems reserve this one.
        "x18",
#endif
        "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "lr",
        "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12",
        "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23",
        "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31", "memory", "cc");
}
#endif
