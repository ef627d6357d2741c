#pragma once
#include <stdio.h>

// Prints what a call returns.
#define SHOW(call) show(#call, call)
static void show(const char *call, cudaError_t code)
{
    printf("%s: %d %s (%s)\n", call, (int)code, cudaGetErrorName(code), cudaGetErrorString(code));
}
