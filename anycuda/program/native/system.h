// What the runtime needs of the operating system. process.py is the other side.
#pragma once
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "mk_context.h"

using mk::u64;

// The two ends of the channel, and the process at its other side.
static long long from_python, to_python, python;

// Each system has a lock, the channel, shared memory, and tie_to_python, after which
// the program ends if Python does.
#ifdef _WIN32
#include <windows.h>

static SRWLOCK mutex = SRWLOCK_INIT;
static void lock() {
  AcquireSRWLockExclusive(&mutex);
}
static void unlock() {
  ReleaseSRWLockExclusive(&mutex);
}

// Each returns the bytes that it moved, or else 0 or less.
static long long send_some(const char* data, unsigned bytes) {
  DWORD moved = 0;
  WriteFile((HANDLE)to_python, data, bytes, &moved, nullptr);
  return moved;
}
static long long receive_some(char* data, unsigned bytes) {
  DWORD moved = 0;
  ReadFile((HANDLE)from_python, data, bytes, &moved, nullptr);
  return moved;
}

// Maps the shared memory whose name comes next.
static bool map(void* address, u64 bytes) {
  char name[64];
  receive_some(name, sizeof name);
  HANDLE mapping = OpenFileMappingA(FILE_MAP_WRITE, false, name);
  void* view = MapViewOfFileEx(mapping, FILE_MAP_WRITE, 0, 0, bytes, address);
  CloseHandle(mapping);
  return view == address;
}
static void unmap(void* address, u64) {
  UnmapViewOfFile(address);
}

static void tie_to_python() {
  // A process that the program starts must not keep the channel open.
  SetHandleInformation((HANDLE)to_python, HANDLE_FLAG_INHERIT, 0);
  SetErrorMode(SEM_NOGPFAULTERRORBOX);  // A crash should not open a window.
  auto wait = [](void*) -> DWORD {
    WaitForSingleObject(OpenProcess(SYNCHRONIZE, false, python), INFINITE);
    _Exit(1);
  };
  CreateThread(nullptr, 0, wait, nullptr, 0, nullptr);
}

#else
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void lock() {
  pthread_mutex_lock(&mutex);
}
static void unlock() {
  pthread_mutex_unlock(&mutex);
}

// Each returns the bytes that it moved, or else 0 or less.
static long long send_some(const char* data, unsigned bytes) {
  long long moved;
  do {
    moved = write(to_python, data, bytes);
  } while (moved < 0 && errno == EINTR);
  return moved;
}
static long long receive_some(char* data, unsigned bytes) {
  long long moved;
  do {
    moved = read(from_python, data, bytes);
  } while (moved < 0 && errno == EINTR);
  return moved;
}

// Maps the file whose descriptor comes next.
static bool map(void* address, u64 bytes) {
  char byte;
  iovec data = {&byte, 1};
  alignas(cmsghdr) char control[64];
  msghdr message = {};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof control;
  if (recvmsg(from_python, &message, 0) != 1) return false;
  int file = *(int*)CMSG_DATA(CMSG_FIRSTHDR(&message));
  void* view = mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  return view == address;
}
static void unmap(void* address, u64 bytes) {
  munmap(address, bytes);
}

static void tie_to_python() {
  // A process that the program starts must not keep the channel open.
  fcntl(to_python, F_SETFD, FD_CLOEXEC);
#ifdef __linux__  // Here a second thread would slow down rand and malloc.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#else
  auto wait = [](void*) -> void* {
    while (getppid() == python)
      sleep(1);
    _Exit(1);
  };
  pthread_t thread;
  pthread_create(&thread, nullptr, wait, nullptr);
#endif
}
#endif
