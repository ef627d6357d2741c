"""PTX's arithmetic and conversions, against NumPy and ml_dtypes.

One kernel holds all of a test's instructions, since compiling is what takes time.
"""

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo, float8_e4m3fn, float8_e5m2

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
THREADS = 512
C_TYPES = {"h": "ushort", "r": "unsigned", "l": "uint64_t", "f": "float", "d": "double"}


def results(run, cases, arch=80):
    """Each case is PTX, a constraint for its result and each input, and the inputs."""
    data = np.zeros((len(cases), 4, THREADS), np.uint64)
    lines = []
    for row, (ptx, letters, *inputs) in enumerate(cases):
        for place, values in enumerate(inputs, 1):
            raw = np.ascontiguousarray(values).view(np.uint8).reshape(THREADS, -1)
            data[row, place].view(np.uint8).reshape(-1, 8)[:, : raw.shape[1]] = raw
        result, *given = (
            f'{letter}"(*({C_TYPES[letter]}*)&data[{4 * row + place}][threadIdx.x])'
            for place, letter in enumerate(letters)
        )
        if "%" not in ptx:
            ptx += " " + ", ".join(f"%{place}" for place in range(len(letters))) + ";"
        listed = ", ".join(f'"{each}' for each in given)
        lines.append(f'asm("{ptx}" : "={result} : {listed});')
    body = "\n".join(lines)
    source = f"__global__ void k(uint64_t (*data)[{THREADS}]) {{\n{body}\n}}"
    run(source, THREADS, data, arch=arch)
    return data[:, 0]


def check(run, cases, arch=80, **tolerances):
    """Each case ends with what it must give, in the type of its result."""
    rows = results(run, [case[:-1] for case in cases], arch)
    for (ptx, *_, expected), row in zip(cases, rows, strict=True):
        size = expected.nbytes // THREADS
        got = row.view(np.uint8).reshape(-1, 8)[:, :size].copy().view(expected.dtype)
        got, expected = got.ravel(), expected.ravel()
        if expected.dtype.kind in "iu":
            np.testing.assert_array_equal(got, expected, ptx)
        else:
            np.testing.assert_allclose(
                got.astype(float),
                expected.astype(float),
                err_msg=ptx,
                **({"rtol": 0} | tolerances),
            )


def pairs(rng, dtype):
    """Three arrays of pairs: everyday numbers, any finite ones, infinity and NaN."""
    values = rng.standard_normal((3, THREADS, 2)).astype(dtype)
    anything = rng.integers(2**16, size=(3, 200, 2), dtype=np.uint16).view(dtype)
    values[:, :200] = np.where(np.isfinite(anything), anything, dtype(0))
    values[0, -2:] = [[np.inf, np.nan], [-np.inf, 0]]
    return values


def nearest(exact, dtype):
    """Rounds once, where a cast from float64 to bfloat16 would round twice."""
    _, exponents = np.frexp(exact)
    info = finfo(dtype)
    step = 2.0 ** (np.maximum(exponents - 1, info.minexp) - info.nmant)
    return (np.rint(exact / step) * step).astype(dtype)


@pytest.mark.parametrize(
    ("name", "dtype", "arch"),
    [
        ("f16", np.float16, 80),
        pytest.param("bf16", bfloat16, 90, marks=pytest.mark.slow),
    ],
)
def test_arithmetic_on_16_bit_floats_rounds_once(run, rng, name, dtype, arch):
    inputs = pairs(rng, dtype)
    a, b, c = inputs.astype(float)
    exact = {
        "add": (2, a + b),
        "sub.rn": (2, a - b),
        "mul": (2, a * b),
        "fma.rn": (3, a * b + c),
        "fma.rn.relu": (3, np.maximum(a * b + c, 0)),
        "neg": (1, -a),
        "abs": (1, abs(a)),
        "min": (2, np.fmin(a, b)),
        "max": (2, np.fmax(a, b)),
        "max.NaN": (2, np.maximum(a, b)),
    }
    if name == "f16":
        exact["add.sat"] = 2, np.nan_to_num(a + b).clip(0, 1)
    cases = []
    for opcode, (count, value) in exact.items():
        expected = nearest(value, dtype)
        given = inputs[:count]
        cases.append((f"{opcode}.{name}x2", "r" * (count + 1), *given, expected))
        low = given[:, :, 0]
        cases.append((f"{opcode}.{name}", "h" * (count + 1), *low, expected[:, 0]))
    check(run, cases, arch)


@pytest.mark.slow
def test_approximate_functions(run, rng):
    x = rng.uniform(-3, 3, THREADS).astype(np.float32)
    positive = rng.uniform(1e-3, 1e3, THREADS).astype(np.float32)
    halves = rng.uniform(-5, 5, (THREADS, 2)).astype(np.float16)
    cases = [
        ("tanh.approx.f32", "ff", x, np.tanh(x)),
        ("tanh.approx.f16x2", "rr", halves, np.tanh(halves)),
        ("tanh.approx.f16", "hh", halves[:, 0], np.tanh(halves[:, 0])),
        ("sin.approx.f32", "ff", x, np.sin(x)),
        ("cos.approx.ftz.f32", "ff", x, np.cos(x)),
        ("lg2.approx.ftz.f32", "ff", positive, np.log2(positive)),
        ("rcp.approx.ftz.f32", "ff", x, 1 / x),
        ("sqrt.approx.f32", "ff", positive, np.sqrt(positive)),
        ("rsqrt.approx.ftz.f32", "ff", positive, positive**-0.5),
        ("div.full.f32", "fff", x, positive, x / positive),
    ]
    check(run, cases, 75, rtol=1.1e-3, atol=1e-6)


def towards(x, dtype, rounding):
    """The neighbour of x among all of a 16-bit type's numbers, found by searching."""
    numbers = np.arange(2**16, dtype=np.uint16).view(dtype).astype(float)
    numbers = np.unique(numbers[~np.isnan(numbers)])
    above = numbers[np.searchsorted(numbers, x)]
    below = numbers[np.searchsorted(numbers, x, "right") - 1]
    chosen = {"rp": above, "rm": below, "rz": np.where(x < 0, above, below)}
    return chosen[rounding].astype(dtype)


def floats(rng):
    """Floats of every size that a 16-bit float has and more, ties among them."""
    x = rng.standard_normal(THREADS) * 2.0 ** rng.integers(-28, 19, THREADS)
    x[:100] = rng.integers(-5000, 5000, 100) / 2
    x[100:106] = [np.inf, -np.inf, 0, 65519, 65520, -3e38]
    return x.astype(np.float32)


@pytest.mark.slow
def test_conversions(run, rng):
    x, y = floats(rng), rng.permutation(floats(rng))
    both = np.stack([y, x], axis=1)
    i, j, k = rng.integers(-400, 400, (3, THREADS), dtype=np.int32)
    big = rng.integers(-(2**31), 2**31, THREADS, dtype=np.int32)
    half = x.astype(np.float16)
    tf32 = ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)
    wide = x.astype(float)
    bytes_ = np.stack([j.clip(-128, 127), i.clip(-128, 127), k, k >> 8], axis=1)
    cases = [
        ("cvt.rn.f16.f32", "hf", x, half),
        ("cvt.rn.bf16.f32", "hf", x, x.astype(bfloat16)),
        ("cvt.rz.bf16.f32", "hf", x, towards(x, bfloat16, "rz")),
        *(
            (f"cvt.{it}.f16.f32", "hf", x, towards(x, np.float16, it))
            for it in ("rz", "rm", "rp")
        ),
        ("cvt.rn.f16x2.f32", "rff", x, y, both.astype(np.float16)),
        ("cvt.rn.relu.bf16x2.f32", "rff", x, y, both.clip(0).astype(bfloat16)),
        ("cvt.rn.satfinite.f16.f32", "hf", x, x.clip(-65504, 65504).astype(np.float16)),
        ("cvt.rna.tf32.f32", "rf", x, tf32),
        ("cvt.f32.f16", "fh", half, half.astype(np.float32)),
        ("cvt.f64.f32", "df", x, wide),
        ("cvt.rn.f32.f64", "fd", wide / 3, (wide / 3).astype(np.float32)),
        ("cvt.sat.f32.f32", "ff", x, x.clip(0, 1)),
        ("cvt.rmi.f32.f32", "ff", x, np.floor(x)),
        ("cvt.rni.sat.s8.f32", "rf", x, np.rint(x).clip(-128, 127).astype(np.int32)),
        ("cvt.rzi.u16.f32", "hf", x, x.clip(0, 65535).astype(np.uint16)),
        (
            "cvt.rpi.s32.f32",
            "rf",
            x,
            np.ceil(wide).clip(-(2**31), 2**31 - 1).astype(np.int32),
        ),
        ("cvt.rn.f32.s32", "fr", big, big.astype(np.float32)),
        ("cvt.rn.f16.s32", "hr", i * 99, (i * 99).astype(np.float16)),
        ("cvt.s32.s8", "rr", big, big.astype(np.int8).astype(np.int32)),
        ("cvt.u64.u32", "lr", big, big.view(np.uint32).astype(np.uint64)),
        ("cvt.sat.u8.s32", "rr", i, i.clip(0, 255)),
        ("cvt.pack.sat.s8.s32.b32", "rrrr", i, j, k, bytes_.astype(np.int8)),
        (
            "{ .reg .f16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, high; }",
            "fr",
            both.astype(np.float16),
            half.astype(np.float32),
        ),
    ]
    check(run, cases)


@pytest.mark.slow
def test_conversions_of_8_bit_floats(run, rng):
    x, y = floats(rng), rng.permutation(floats(rng))
    both = np.stack([y, x], axis=1)
    codes = rng.permutation(np.arange(2 * THREADS) % 256).astype(np.uint8)
    cases = []
    for name, dtype in [("e4m3", float8_e4m3fn), ("e5m2", float8_e5m2)]:
        limit = float(finfo(dtype).max)
        halves = both.astype(np.float16)
        small = both.clip(-limit, limit).astype(dtype)
        of_halves = halves.clip(-limit, limit).astype(dtype)
        cases += [
            (f"cvt.rn.satfinite.{name}x2.f32", "hff", x, y, small),
            (f"cvt.rn.satfinite.{name}x2.f16x2", "hr", halves, of_halves),
            (
                f"cvt.rn.f16x2.{name}x2",
                "rh",
                codes,
                codes.view(dtype).astype(np.float16),
            ),
        ]
    check(run, cases, 89)


@pytest.mark.slow
def test_integers_bits_and_choices(run, rng):
    a, b, c = rng.integers(2**32, size=(3, THREADS), dtype=np.uint32)
    start, length = rng.integers(40, size=(2, THREADS), dtype=np.uint32)
    sa, sb = a.view(np.int32), b.view(np.int32)
    la, lb = a.astype(np.uint64), b.astype(np.uint64)
    x, y = rng.standard_normal((2, THREADS)).astype(np.float32)
    y[::7] = np.nan
    bit = np.arange(32)
    a_bits = a[:, None] >> bit & 1
    lanes = np.arange(THREADS, dtype=np.uint32) % 32

    def word(bits):
        return (
            (bits.astype(np.uint64) << bit.astype(np.uint64)).sum(1).astype(np.uint32)
        )

    def bit_of_a(places):
        return np.take_along_axis(a_bits, places.clip(0, 31).astype(int), 1)

    first, count = start[:, None].astype(int), length[:, None].astype(int)
    is_in_field = (bit < count) & (first + bit < 32)
    sign = bit_of_a(first + count - 1) * (count > 0)
    is_replaced = (bit >= first) & (bit < first + count)
    dot = (a.view(np.uint8).astype(int) * b.view(np.int8)).reshape(-1, 4).sum(1)
    choose = "{{ .reg .pred p; setp.{} p, %1, %2; selp.b32 %0, 5, -6, p; }}".format
    shuffle = "shfl.sync.{}.b32 %0, %1, {}, {}, 0xffffffff;".format
    own = np.arange(THREADS)
    cases = [
        ("add.s32", "rrr", a, b, a + b),
        (
            "sub.sat.s32",
            "rrr",
            a,
            b,
            (sa.astype(int) - sb).clip(-(2**31), 2**31 - 1).astype(np.int32),
        ),
        ("mul.hi.s32", "rrr", a, b, (sa.astype(int) * sb >> 32).astype(np.int32)),
        ("mul.wide.u32", "lrr", a, b, la * lb),
        ("mad.lo.u32", "rrrr", a, b, c, a * b + c),
        ("add.u64 %0, %1, -8;", "ll", la, la - np.uint64(8)),
        ("min.s32", "rrr", a, b, np.minimum(sa, sb)),
        ("max.u32", "rrr", a, b, np.maximum(a, b)),
        ("abs.s32", "rr", a, abs(sa)),
        ("and.b32", "rrr", a, b, a & b),
        ("xor.b32", "rrr", a, b, a ^ b),
        ("not.b32", "rr", a, ~a),
        ("shl.b32", "rrr", a, start, (la << start).astype(np.uint32)),
        ("shr.u32", "rrr", a, start, (la >> start).astype(np.uint32)),
        ("shr.s32", "rrr", a, start, (sa.astype(int) >> start).astype(np.int32)),
        (
            "shf.r.wrap.b32",
            "rrrr",
            a,
            b,
            start,
            ((lb << 32 | la) >> start % 32).astype(np.uint32),
        ),
        (
            "shf.l.clamp.b32",
            "rrrr",
            a,
            b,
            start,
            ((lb << 32 | la) << start.clip(0, 32) >> 32).astype(np.uint32),
        ),
        (
            "bfe.u32",
            "rrrr",
            a,
            start,
            length,
            word(bit_of_a(first + bit) * is_in_field),
        ),
        (
            "bfe.s32",
            "rrrr",
            a,
            start,
            length,
            word(np.where(is_in_field, bit_of_a(first + bit), sign)),
        ),
        (
            "bfi.b32 %0, %1, 0, %2, %3;",
            "rrrr",
            a,
            start,
            length,
            word(bit_of_a(bit - first) * is_replaced),
        ),
        ("popc.b32", "rr", a, a_bits.sum(1).astype(np.uint32)),
        ("brev.b32", "rr", a, word(a_bits[:, ::-1])),
        ("dp4a.u32.s32", "rrrr", a, b, c, (dot + c).astype(np.uint32)),
        ("mov.b64 %0, {%1, %2};", "lrr", a, b, lb << 32 | la),
        ("mov.u32 %0, %%laneid;", "r", lanes),
        ("mov.u32 %0, %lanemask_lt;", "r", (np.uint32(1) << lanes) - 1),
        (choose("lt.s32"), "rrr", a, b, np.where(sa < sb, 5, -6).astype(np.int32)),
        (choose("hs.u32"), "rrr", a, b, np.where(a >= b, 5, -6).astype(np.int32)),
        (choose("gtu.f32"), "rff", x, y, np.where(x <= y, -6, 5).astype(np.int32)),
        (
            "{ .reg .pred p; setp.gt.f32 p, %1, 0.5; mov.f32 %0, %1;"
            "@p mul.f32 %0, %1, 0f40000000; }",
            "ff",
            x,
            np.where(x > 0.5, 2 * x, x),
        ),
        (shuffle("bfly", 5, 31), "rr", a, a[own ^ 5]),
        (shuffle("up", 3, 0), "rr", a, a[own - 3 * (lanes >= 3)]),
        (shuffle("down", 3, "0x181f"), "rr", a, a[own + 3 * (lanes % 8 < 5)]),
        (shuffle("idx", 2, "0x101f"), "rr", a, a[own // 16 * 16 + 2]),
    ]
    check(run, cases)
