// bfloat16: the top half of a float.
#pragma once
#include "mk_float16.h"

MK_16_BIT_FLOAT(__nv_bfloat16, __nv_bfloat162, bfloat16, mk_float_to_bfloat16,
                mk_bfloat16_to_float)
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
