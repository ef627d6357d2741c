// half and half2.
#pragma once
#include "mk_float16.h"

MK_16_BIT_FLOAT(__half, __half2, half, mk_float_to_half, mk_half_to_float)
typedef __half half, nv_half, __nv_half;
typedef __half2 half2, nv_half2, __nv_half2;
