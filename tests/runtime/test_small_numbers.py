"""8-bit floats, packed integers, and the rarer functions of 16-bit floats."""

import operator

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo, float8_e4m3fn, float8_e5m2

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def same_numbers(got, expected, name=""):
    np.testing.assert_array_equal(got.astype(float), expected.astype(float), name)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("e4m3", float8_e4m3fn),
        pytest.param("e5m2", float8_e5m2, marks=pytest.mark.slow),
    ],
)
def test_8_bit_floats(run, rng, name, dtype):
    source = f"""#include <cuda_fp8.h>
    using One = __nv_fp8_{name};
    using Two = __nv_fp8x2_{name};
    using Four = __nv_fp8x4_{name};
    constexpr auto kFormat = __NV_{name.upper()};
    __global__ void k(const float* x, const One* codes, One (*small)[1024],
                      float (*large)[1024]) {{
      int t = threadIdx.x;
      small[0][t] = One(x[t]);
      small[1][t].__x = __nv_cvt_float_to_fp8(x[t], __NV_NOSAT, kFormat);
      small[2][t] = static_cast<One>(__float2half(x[t]));
      small[3][t].__x =
          __nv_cvt_bfloat16raw_to_fp8(__float2bfloat16(x[t]), __NV_SATFINITE, kFormat);
      if (t < 512) ((Two*)small[4])[t] = Two(((const float2*)x)[t]);
      if (t < 256) ((Four*)small[5])[t] = Four(((const float4*)x)[t]);
      large[0][t] = float(codes[t]);
      large[1][t] = __half2float(__half(codes[t]));
      large[2][t] = __half2float(__nv_cvt_fp8_to_halfraw(codes[t].__x, kFormat));
      if (t < 512) {{
        __half2_raw pair =
            __nv_cvt_fp8x2_to_halfraw2(((const Two*)codes)[t].__x, kFormat);
        ((float2*)large[3])[t] = __half22float2(pair);
      }}
      if (t < 256) ((float4*)large[4])[t] = float4(((const Four*)codes)[t]);
      large[5][t] = (signed char)codes[t];
    }}"""
    codes = rng.permutation(np.arange(1024) % 256).astype(np.uint8).view(dtype)
    numbers = np.unique(codes[np.isfinite(codes)].astype(np.float32))
    ties = (numbers[1:] + numbers[:-1]) / 2
    limit = numbers[-1]
    past = limit * np.float32([1.03, 464 / 448, 1.07, 61440 / 57344, 2, np.inf, np.nan])
    near = [np.nextafter(ties, np.float32(way)) for way in (-np.inf, np.inf)]
    x = np.resize(np.concatenate([past, -past, ties, *near, numbers]), 1024)
    small, large = np.zeros((6, 1024), dtype), np.zeros((6, 1024), np.float32)
    run(source, 1024, x, codes, small, large, arch=70)

    def saturated(values):
        return values.astype(np.float32).clip(-limit, limit).astype(dtype)

    assert limit == finfo(dtype).max
    narrowed = [saturated(x.astype(each)) for each in (np.float16, bfloat16)]
    expected = [saturated(x), x.astype(dtype), *narrowed, saturated(x), saturated(x)]
    same_numbers(small, np.array(expected))
    same_numbers(large[:5], np.tile(codes, (5, 1)))
    same_numbers(large[5], np.trunc(np.nan_to_num(codes.astype(float)).clip(-128, 127)))


def packed_results(a, b, size):
    """What each SIMD intrinsic gives on words of `size` parts."""
    results = {}
    for letter, kind in [("s", "i"), ("u", "u")]:
        dtype = np.dtype(f"{kind}{4 // size}")
        x, y = a.view(dtype).astype(int), b.view(dtype).astype(int)
        limits = np.iinfo(dtype).min, np.iinfo(dtype).max
        parts = {
            f"add{letter}s": (x + y).clip(*limits),
            f"sub{letter}s": (x - y).clip(*limits),
            f"absdiff{letter}": abs(x - y),
            f"avg{letter}": np.sign(x + y) * ((abs(x + y) + 1) // 2),
            f"min{letter}": np.minimum(x, y),
            f"max{letter}": np.maximum(x, y),
        }
        for test in ("lt", "le", "gt", "ge", "eq", "ne"):
            name = test if test in ("eq", "ne") else test + letter
            parts[f"set{name}"] = getattr(operator, test)(x, y).astype(int)
            parts[f"cmp{name}"] = -parts[f"set{name}"]
        if letter == "u":
            parts |= {"add": x + y, "sub": x - y, "haddu": (x + y) // 2}
        for name, values in parts.items():
            results[f"__v{name}{size}(a, b)"] = values.astype(dtype).view(np.uint32)
        if letter == "s":
            for name, values in [("abs", abs(x)), ("neg", -x)]:
                results[f"__v{name}{size}(a)"] = values.astype(dtype).view(np.uint32)
                limited = values.clip(*limits).astype(dtype)
                results[f"__v{name}ss{size}(a)"] = limited.view(np.uint32)
        results[f"__vsad{letter}{size}(a, b)"] = abs(x - y).reshape(-1, size).sum(1)
    return results


def rows_of(expressions, first_lines):
    lines = [f"y[{row}][t] = {text};" for row, text in enumerate(expressions)]
    return "\n".join([first_lines, *lines, "}"])


@pytest.mark.slow
def test_packed_integers(run, rng):
    edges = np.array([0, 0x7F, 0x80, 0xFF], np.uint8)
    a, b = rng.integers(256, size=(2, 1024), dtype=np.uint8)
    a[:512], b[:512] = rng.choice(edges, (2, 512))
    a, b = a.view(np.uint32), b.view(np.uint32)
    expected = packed_results(a, b, 4) | packed_results(a, b, 2)
    head = """__global__ void k(unsigned* as, unsigned* bs, unsigned (*y)[256]) {
      unsigned t = threadIdx.x, a = as[t], b = bs[t];"""
    y = np.zeros((len(expected), 256), np.uint32)
    run(rows_of(expected, head), 256, a, b, y, arch=70)
    for (name, values), row in zip(expected.items(), y, strict=True):
        np.testing.assert_array_equal(row, values, name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("word", "dtype"), [("half", np.float16), ("bfloat16", bfloat16)]
)
def test_the_rarer_functions_of_16_bit_floats(run, rng, word, dtype):
    x = (rng.standard_normal(256) * 2.0 ** rng.integers(-3, 17, 256)).astype(np.float32)
    a, b = x.astype(dtype), rng.standard_normal(256).astype(dtype)
    b[::9], b[1::9] = np.nan, a[1::9]
    p, q = a.astype(float), b.astype(float)
    numbers = np.arange(2**16, dtype=np.uint16).view(dtype).astype(float)
    numbers = np.unique(numbers[~np.isnan(numbers)])

    def above(values):
        return numbers[np.searchsorted(numbers, values)]

    def rounded(values):
        return values.astype(dtype).astype(float)

    type_ = "__half" if word == "half" else "__nv_bfloat16"
    expected = {
        f"float(__float2{word}_ru(x))": above(x),
        f"float(__float2{word}_rd(x))": -above(-x),
        f"float(__float2{word}_rz(x))": -np.sign(x) * above(-abs(x)),
        f"float(__int2{word}_ru(int(x)))": above(np.trunc(x)),
        f"float(__ushort2{word}_rn(t * 99))": rounded(np.arange(256) * 99.0),
        f"__{word}2short_rn(a)": np.rint(p).clip(-(2**15), 2**15 - 1),
        f"__{word}2uint_rd(a)": np.floor(p).clip(0, 2**32 - 1),
        f"__{word}2char_rz(a)": np.trunc(p).clip(-128, 127),
        "float(htrunc(a))": np.trunc(p),
        "float(__hmul_rn(a, b))": rounded(p * q),
        "float(__hadd2_sat(ab, ba).y)": rounded(np.nan_to_num(p + q).clip(0, 1)),
        "float(__hfma2_relu(ab, ba, zeros).x)": rounded(np.maximum(p * q, 0)),
        "float(__hmax_nan(a, b))": np.maximum(p, q),
        "__hgtu(a, b)": ~(p <= q),
        "__hlt2_mask(ab, ba)": 0xFFFF * (p < q) + 0xFFFF0000 * (q < p),
        "__hbge2(ab, ba)": p == q,
        "ab != ba": p != q,
        f"float({type_}(((volatile {type_}*)bs)[t]))": q,
        "float((b++, --b, ++b))": rounded(rounded(rounded(q + 1) - 1) + 1),
        "float(__hisnan2(ab).y)": np.isnan(q),
    }
    head = f"""
    __global__ void k(float* xs, {type_}* as, {type_}* bs, double (*y)[256]) {{
      int t = threadIdx.x;
      float x = xs[t];
      {type_}_raw raw = as[t];
      {type_} a = raw, b = bs[t];
      {type_}2 ab(a, b), ba(b, a), zeros = __float2{word}2_rn(0);"""
    y = np.zeros((len(expected), 256))
    run(rows_of(expected, head), 256, x, a, b, y)
    for (name, values), row in zip(expected.items(), y, strict=True):
        same_numbers(row, values, name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("m", "n", "k", "element", "stored"),
    [
        (16, 16, 16, "signed char", np.int8),
        (32, 8, 16, "unsigned char", np.uint8),
        (8, 32, 16, "signed char", np.int8),
        (16, 16, 8, "precision::tf32", np.float32),
    ],
)
def test_wmma_of_bytes_and_of_tf32(run, rng, m, n, k, element, stored):
    is_tf32 = stored == np.float32
    held, sums = ("float", "float") if is_tf32 else (element, "int")
    source = f"""#include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void k(const {held}* a, const {held}* b, {sums}* c) {{
      fragment<matrix_a, {m}, {n}, {k}, {element}, row_major> of_a;
      fragment<matrix_b, {m}, {n}, {k}, {element}, col_major> of_b;
      fragment<accumulator, {m}, {n}, {k}, {sums}> of_c;
      load_matrix_sync(of_a, a, {k});
      load_matrix_sync(of_b, b, {k});
      load_matrix_sync(of_c, c, {n}, mem_row_major);
      #if {int(is_tf32)}
      for (int i = 0; i < of_a.num_elements; i++)
        of_a.x[i] = __float_to_tf32(of_a.x[i]);
      #endif
      mma_sync(of_c, of_a, of_b, of_c);
      store_matrix_sync(c, of_c, {n}, mem_row_major);
    }}"""
    if is_tf32:
        a, b, c = (rng.standard_normal(it, stored) for it in [(m, k), (n, k), (m, n)])
        nearest = ((a.view(np.uint32) + 0x1000) & 0xFFFFE000).view(stored)
        cut = (b.view(np.uint32) & 0xFFFFE000).view(stored)
        expected = nearest.astype(float) @ cut.T + c
    else:
        a, b = (rng.integers(256, size=(it, k)).astype(stored) for it in (m, n))
        c = rng.integers(-(2**30), 2**30, (m, n), dtype=np.int32)
        expected = a.astype(int) @ b.T + c
    run(source, 32, a, b, c)
    np.testing.assert_allclose(c, expected, rtol=0, atol=1e-5)
