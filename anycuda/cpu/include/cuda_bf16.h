// bfloat16: the top half of a float.
#pragma once
#include "mk_float16.h"

MK_16_BIT_FLOAT(__nv_bfloat16, __nv_bfloat162, bfloat16, mk_float_to_bfloat16,
                mk_bfloat16_to_float)
MK_16_FORMS(__nv_bfloat16, __nv_bfloat162, bfloat16, 8)
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0x0000)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(0x0001)
