"""Inline PTX, against the definitions in NVIDIA's PTX ISA manual.

`run` launches on the CPU device and under the X-ray, and on the GPU if there is one.
So each of the three is held to the same reference, on the same random inputs.
"""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

import minikernels as mk

LANES = np.arange(32)
TYPES = {"f16": np.float16, "bf16": bfloat16, "f32": np.float32}


def words(rng, *shape):
    return rng.integers(2**32, size=shape, dtype=np.uint32)


def listed(first, count):
    return "{" + ", ".join(f"%{first + i}" for i in range(count)) + "}"


def operands(constraint, name, count):
    return ", ".join(
        f'"{constraint}"({name}[lane * {count} + {i}])' for i in range(count)
    )


def fragments(k):
    """The row and column of each lane's elements of A, B and C."""
    group = LANES[:, None] // 4
    pair = LANES[:, None] % 4 * 2
    a_rows = np.array([0, 0, 8, 8, 0, 0, 8, 8])[: k // 2]
    a_cols = np.array([0, 1, 0, 1, 8, 9, 8, 9])[: k // 2]
    b_rows = np.array([0, 1, 8, 9])[: k // 4]
    return (
        (group + a_rows, pair + a_cols),
        (pair + b_rows, group + 0 * b_rows),
        (group + np.array([0, 0, 8, 8]), pair + np.array([0, 1, 0, 1])),
    )


@pytest.mark.parametrize("k", [8, 16])
@pytest.mark.parametrize(
    ("inputs", "sums"), [("f16", "f32"), ("bf16", "f32"), ("f16", "f16")]
)
def test_mma_multiplies_the_fragments_of_the_manual(run, rng, k, inputs, sums):
    n_a, n_b = k // 4, k // 8
    n_c, type_, letter = (4, "float", "f") if sums == "f32" else (2, "unsigned", "r")
    registers = [(0, n_c), (n_c, n_a), (n_c + n_a, n_b), (n_c + n_a + n_b, n_c)]
    source = f"""
    __global__ void k(const unsigned* a, const unsigned* b, const {type_}* c,
                      {type_}* d) {{
      int lane = threadIdx.x;
      asm volatile("mma.sync.aligned.m16n8k{k}.row.col.{sums}.{inputs}.{inputs}.{sums} "
                   "{", ".join(listed(*each) for each in registers)};\\n"
                   : {operands("=" + letter, "d", n_c)}
                   : {operands("r", "a", n_a)}, {operands("r", "b", n_b)},
                     {operands(letter, "c", n_c)});
    }}"""
    a = rng.standard_normal((16, k)).astype(TYPES[inputs])
    b = rng.standard_normal((k, 8)).astype(TYPES[inputs])
    c = rng.standard_normal((16, 8)).astype(TYPES[sums])
    of_a, of_b, of_c = fragments(k)
    d = np.zeros_like(c[of_c])
    held = np.float32 if sums == "f32" else np.uint32
    halves = a[of_a].view(np.uint32), b[of_b].view(np.uint32)
    arch = 75 if (k, inputs) == (8, "f16") else 80
    run(source, 32, *halves, c[of_c].view(held), d.view(held), arch=arch)
    exact = a.astype(float) @ b.astype(float) + c.astype(float)
    tolerance = 1e-5 if sums == "f32" else 8e-3
    np.testing.assert_allclose(d, exact[of_c], rtol=0, atol=tolerance)


def dealt(matrix):
    """Each lane's registers of an operand whose lines lie along k.

    A register holds 4 bytes of a line. Four lanes take 16 bytes, and a warp 8 lines.
    """
    lines = len(matrix)
    registers = np.ascontiguousarray(matrix).view(np.uint32)
    squares = registers.reshape(lines // 8, 8, -1, 4).transpose(1, 3, 2, 0)
    return np.ascontiguousarray(squares.reshape(32, -1))


def multiplied(run, form, a, b, c, arch):
    """a @ b.T + c, by one mma."""
    a_words, b_words = dealt(a), dealt(b)
    _, _, (rows, cols) = fragments(16)
    of_c = rows[:, : len(a) // 4], cols[:, : len(a) // 4]
    sums = np.ascontiguousarray(c[of_c])
    n_a, n_b, n_c = a_words.shape[1], b_words.shape[1], sums.shape[1]
    type_, letter = ("int", "r") if c.dtype == np.int32 else ("float", "f")
    registers = [(0, n_c), (n_c, n_a), (n_c + n_a, n_b), (0, n_c)]
    source = f"""
    __global__ void k(const unsigned* a, const unsigned* b, {type_}* c) {{
      int lane = threadIdx.x;
      asm("mma.sync.aligned.{form} {", ".join(listed(*each) for each in registers)};"
          : {operands("+" + letter, "c", n_c)}
          : {operands("r", "a", n_a)}, {operands("r", "b", n_b)});
    }}"""
    run(source, 32, a_words, b_words, sums, arch=arch)
    d = np.zeros_like(c)
    d[of_c] = sums
    return d


@pytest.mark.slow
@pytest.mark.parametrize(
    ("m", "k", "a_type", "b_type", "saturates"),
    [
        (16, 32, "s8", "u8", True),
        (16, 32, "s8", "s8", False),
        (16, 16, "u8", "s8", False),
        (8, 16, "u8", "u8", True),
    ],
)
def test_mma_of_bytes_is_exact(run, rng, m, k, a_type, b_type, saturates):
    types = {"s8": np.int8, "u8": np.uint8}
    a = words(rng, m, k // 4).view(types[a_type])
    b = words(rng, 8, k // 4).view(types[b_type])
    c = words(rng, m, 8).view(np.int32)
    c[:2] = [[2**31 - 9], [-(2**31) + 9]]
    form = f"m{m}n8k{k}.row.col{'.satfinite' * saturates}.s32.{a_type}.{b_type}.s32"
    exact = a.astype(int) @ b.astype(int).T + c
    if saturates:
        exact = exact.clip(-(2**31), 2**31 - 1)
    d = multiplied(run, form, a, b, c, arch=80)
    np.testing.assert_array_equal(d, exact.astype(np.int32))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("k", "a_type", "b_type", "arch"),
    [(4, "tf32", "tf32", 80), (8, "tf32", "tf32", 80), (32, "e4m3", "e5m2", 89)],
)
def test_mma_of_tf32_and_of_8_bit_floats(run, rng, k, a_type, b_type, arch):
    types = {"tf32": np.float32, "e4m3": float8_e4m3fn, "e5m2": float8_e5m2}
    a = rng.standard_normal((16, k)).astype(types[a_type])
    b = rng.standard_normal((8, k)).astype(types[b_type])
    c = rng.standard_normal((16, 8)).astype(np.float32)
    d = multiplied(run, f"m16n8k{k}.row.col.f32.{a_type}.{b_type}.f32", a, b, c, arch)
    if a_type == "tf32":
        a, b = ((each.view(np.uint32) & 0xFFFFE000).view(np.float32) for each in (a, b))
    exact = a.astype(float) @ b.astype(float).T + c
    np.testing.assert_allclose(d, exact, rtol=0, atol=1e-5 if arch == 80 else 4e-3)


@pytest.mark.slow
@pytest.mark.parametrize("trans", ["", ".trans"])
def test_stmatrix_undoes_ldmatrix_and_movmatrix_transposes(run, rng, trans):
    source = f"""
    __global__ void k(const unsigned* x, uint4* y, unsigned* z) {{
      __shared__ uint4 rows[16];
      int lane = threadIdx.x;
      unsigned address = __cvta_generic_to_shared(&rows[lane % 16]);
      asm volatile("stmatrix.sync.aligned.m8n8.x2{trans}.shared.b16 [%0], {{%1, %2}};"
                   :: "r"(address), "r"(x[lane]), "r"(x[32 + lane]) : "memory");
      __syncwarp();
      if (lane < 16) y[15 - lane] = rows[15 - lane];
      asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;"
          : "=r"(z[lane]) : "r"(x[lane]));
    }}"""
    x = words(rng, 64)
    y, z = np.zeros(64, np.uint32), np.zeros(32, np.uint32)
    run(source, 32, x, y, z, arch=90)
    squares = x.view(np.uint16).reshape(2, 8, 8)
    expected = squares.transpose(0, 2, 1) if trans else squares
    np.testing.assert_array_equal(y.view(np.uint16), expected.ravel())
    np.testing.assert_array_equal(z.view(np.uint16), squares[0].T.ravel())


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("trans", ["", ".trans"])
def test_ldmatrix_deals_rows_that_may_lie_anywhere(run, rng, count, trans):
    source = f"""
    __global__ void k(const uint4* x, const int* chosen, unsigned* y) {{
      __shared__ uint4 rows[64];
      int lane = threadIdx.x;
      rows[lane] = x[lane];
      rows[lane + 32] = x[lane + 32];
      __syncthreads();
      unsigned address = __cvta_generic_to_shared(&rows[chosen[lane]]);
      asm volatile("ldmatrix.sync.aligned.m8n8.x{count}{trans}.shared.b16 "
                   "{listed(0, count)}, [%{count}];"
                   : {operands("=r", "y", count)} : "r"(address));
    }}"""
    x = words(rng, 64, 4)
    chosen = rng.permutation(64)[:32].astype(np.int32)
    y = np.zeros((32, count), np.uint32)
    run(source, 32, x, chosen, y, arch=75)
    squares = x.view(np.uint16)[chosen].reshape(4, 8, 8)[:count]
    if trans:
        squares = squares.transpose(0, 2, 1)
    # Read along its rows, a square goes two elements to a lane.
    expected = squares.reshape(count, 32, 2).transpose(1, 0, 2)
    np.testing.assert_array_equal(y.view(np.uint16).reshape(32, count, 2), expected)


COPY = """
__global__ void k(const unsigned char* x, const int* sizes, unsigned char* y) {
  __shared__ __align__(16) unsigned char tile[64][BYTES];
  int t = threadIdx.x;
  for (int i = 0; i < BYTES; i++) tile[t][i] = 7;
  unsigned to = __cvta_generic_to_shared(tile[t]);
  const unsigned char* from = x + t * BYTES;
  INSTRUCTIONS
  __syncthreads();
  for (int i = 0; i < BYTES; i++) y[t * BYTES + i] = tile[63 - t][i];
}"""
COMMIT_AND_WAIT = r"""
  asm volatile("cp.async.commit_group;\n" ::);
  asm volatile("cp.async.wait_group %0;\n" :: "n"(0));"""


def copied(run, rng, size, instructions):
    """Each row of x, the size that its thread was given, and what became of it."""
    x = rng.integers(256, size=(64, size), dtype=np.uint8)
    sizes = rng.integers(size + 1, size=64, dtype=np.int32)
    sizes[::5] = 0
    y = np.zeros_like(x)
    source = COPY.replace("INSTRUCTIONS", instructions).replace("BYTES", str(size))
    run(source, 64, x, sizes, y)
    return x, sizes[:, None], y[::-1]


@pytest.mark.parametrize(
    ("form", "size"),
    [
        ("ca.shared.global", 4),
        ("ca.shared::cta.global", 8),
        ("cg.shared.global.L2::128B", 16),
    ],
)
def test_cp_async_copies(run, rng, form, size):
    copy = f'asm volatile("cp.async.{form} [%0], [%1], %2;"'
    copy += ' :: "r"(to), "l"(from), "n"(BYTES));'
    x, _, y = copied(run, rng, size, copy + COMMIT_AND_WAIT)
    np.testing.assert_array_equal(y, x)


def test_cp_async_fills_with_zeros_past_the_source_size(run, rng):
    copy = r"""asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;\n"
      "cp.async.wait_all;" :: "r"(to), "l"(from), "r"(sizes[t]) : "memory");"""
    x, sizes, y = copied(run, rng, 16, copy)
    np.testing.assert_array_equal(y, np.where(np.arange(16) < sizes, x, 0))


@pytest.mark.parametrize(
    ("statement", "when_zero"),
    [
        ("@!p cp.async.cg.shared.global [%1], [%2], 16;", 7),
        ("cp.async.cg.shared.global [%1], [%2], 16, p;", 0),
    ],
)
def test_cp_async_takes_a_predicate(run, rng, statement, when_zero):
    copy = rf"""asm volatile("{{\n .reg .pred p;\n setp.eq.b32 p, %0, 0;\n"
      "{statement}\n}}\n" :: "r"(sizes[t]), "r"(to), "l"(from));"""
    x, sizes, y = copied(run, rng, 16, copy + COMMIT_AND_WAIT)
    np.testing.assert_array_equal(y, np.where(sizes == 0, when_zero, x))


def test_a_shared_address_may_be_made_in_ptx_and_given_an_offset(run, rng):
    copy = r"""asm("{ .reg .u64 wide; cvta.to.shared.u64 wide, %1;"
      "cvt.u32.u64 %0, wide; }" : "=r"(to) : "l"(tile[t]));
    asm volatile("cp.async.ca.shared.global [%0], [%1 + 8], 8;"
      "cp.async.ca.shared.global [%0+8], [%1], 8;" :: "r"(to), "l"(from));"""
    x, _, y = copied(run, rng, 16, copy + COMMIT_AND_WAIT)
    np.testing.assert_array_equal(y, np.roll(x, 8, axis=1))


def each_thread(run, statement, *inputs):
    """The statement makes `y` from `a`, `b` and `c`."""
    source = f"""
    __global__ void k(const unsigned* as, const unsigned* bs, const unsigned* cs,
                      unsigned* ys) {{
      unsigned a = as[threadIdx.x], b = bs[threadIdx.x], c = cs[threadIdx.x], y;
      {statement}
      ys[threadIdx.x] = y;
    }}"""
    y = np.zeros(1024, np.uint32)
    run(source, 1024, *[*inputs, inputs[0], inputs[0]][:3], y, arch=75)
    return y


@pytest.mark.parametrize(
    "formula", ["(a & b) | c", "a ^ b ^ c", "(a & ~b) | (~a & c)", "~(a | b) & c"]
)
def test_lop3_computes_the_formula_of_its_table(run, rng, formula):
    table = eval(formula, {"a": 0xF0, "b": 0xCC, "c": 0xAA}) & 0xFF
    a, b, c = words(rng, 3, 1024)
    statement = 'asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(y)'
    statement += f' : "r"(a), "r"(b), "r"(c), "n"({table}));'
    y = each_thread(run, statement, a, b, c)
    np.testing.assert_array_equal(y, eval(formula, {"a": a, "b": b, "c": c}))


def test_numbers_may_stand_in_the_text_and_an_operand_be_read_and_written(run, rng):
    a = words(rng, 1024)
    statement = (
        'y = a; asm("lop3.b32 %0, %0, 0x000f000f, 0x64006400, 0xea;" : "+r"(y));'
    )
    y = each_thread(run, statement, a)
    np.testing.assert_array_equal(y, a & 0x000F000F | 0x64006400)


def test_prmt_picks_bytes_or_spreads_their_signs(run, rng):
    a, b, c = words(rng, 3, 1024)
    statement = 'asm("prmt.b32 %0, %1, %2, %3;" : "=r"(y) : "r"(a), "r"(b), "r"(c));'
    y = each_thread(run, statement, a, b, c)
    eight = np.stack([a, b], axis=1).view(np.int8)
    selectors = c[:, None].astype(int) >> np.array([0, 4, 8, 12])
    picked = np.take_along_axis(eight, selectors & 7, axis=1)
    expected = np.where(selectors & 8, picked >> 7, picked)
    np.testing.assert_array_equal(y.view(np.int8).reshape(-1, 4), expected)


@pytest.mark.parametrize("ftz", ["", ".ftz"])
def test_ex2_of_a_float(run, rng, ftz):
    x = rng.uniform(-140, 127, 1024).astype(np.float32)
    x[:5] = [-np.inf, np.inf, np.nan, 0, 128]
    statement = f'float f; asm("ex2.approx{ftz}.f32 %0, %1;" : "=f"(f)'
    statement += ' : "f"(__uint_as_float(a))); y = __float_as_uint(f);'
    y = each_thread(run, statement, x.view(np.uint32)).view(np.float32)
    expected = np.where(x >= 128, np.inf, np.exp2(x.astype(float)))
    if ftz:
        expected[x < -126] = 0
    np.testing.assert_allclose(y, expected, rtol=5e-7, atol=2.0**-148)


def test_ex2_of_halves(run, rng):
    x = rng.uniform(-14, 15, (1024, 2)).astype(np.float16)
    both = 'asm("ex2.approx.f16x2 %0, %1;" : "=r"(y) : "r"(a));'
    one = 'unsigned short h = a; asm("ex2.approx.f16 %0, %0;" : "+h"(h)); y = h;'
    expected = np.exp2(x.astype(float))
    for statement, wanted in ((both, expected), (one, expected * [1, 0])):
        y = each_thread(run, statement, x.view(np.uint32).ravel())
        np.testing.assert_allclose(y.view(np.float16), wanted.ravel(), rtol=1.1e-3)


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ('asm("mov.u32 %0, %%clock;" : "=r"(*x));', "mov.u32 with the operand %clock"),
        ('asm("add.rz.f32 %0, %0, %0;" : "+f"(*(float*)x));', "add.rz.f32"),
        ('asm("ld.acquire.cluster.u32 %0, [%1];" : "=r"(*x) : "l"(x));', "cluster"),
        ('asm volatile("wgmma.fence.sync.aligned;");', "wgmma.fence.sync.aligned"),
        ('asm volatile("bar.sync 1, 64;");', "bar.sync"),
        ('asm("prmt.b32.f4e %0, 1, 2, 3;" : "=r"(*x));', "prmt.b32.f4e"),
        (
            'asm("lop3.b32 %0, 1, 2, 3, 4 | 8;" : "=r"(*x));',
            "lop3.b32 with the operand",
        ),
        (
            'asm("mma.sync.aligned.m16n8k64.row.col.s32.s4.s4.s32 %0;" : "=r"(*x));',
            "mma.sync.aligned.m16n8k64.row.col.s32.s4.s4.s32",
        ),
    ],
)
def test_other_ptx_is_refused_by_name(statement, name):
    kernel = mk.Kernel(f"__global__ void k(int* x) {{\n{statement}\n}}", "k")
    for use in (kernel, kernel.xray):
        with pytest.raises(mk.KernelError, match="the CPU device lacks") as error:
            use(1, 32, (np.zeros(1, np.int32),))
        assert name in str(error.value)
        assert error.value.line == 2


@pytest.mark.usefixtures("on_cpu")
def test_ptx_that_no_launched_code_uses_does_no_harm():
    source = """__device__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }
    __global__ void other() { fence(); }
    __global__ void k(int* x) { *x = 3; }"""
    x = np.zeros(1, np.int32)
    mk.Kernel(source, "k")(1, 1, (x,))
    assert x[0] == 3


@pytest.mark.usefixtures("on_cpu")
def test_a_warp_instruction_needs_the_whole_warp():
    source = """__global__ void k(unsigned* y) {
      __shared__ uint4 rows[32];
      rows[threadIdx.x] = {};
      unsigned address = __cvta_generic_to_shared(&rows[threadIdx.x]);
      asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
                   : "=r"(y[threadIdx.x]) : "r"(address));
    }"""
    with pytest.raises(mk.KernelError, match="needs all 32 lanes") as error:
        mk.Kernel(source, "k")(1, 20, (np.zeros(32, np.uint32),))
    assert error.value.line == 5
