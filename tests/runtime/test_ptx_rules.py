"""The CPU device refuses the PTX that a GPU's compiler refuses, and says why."""

import pytest

import minikernels as mk

TO_SHARED = ':: "r"(r), "l"(x)'
WORDS = ': "=r"(r) : "r"(r)'
LDMATRIX = "ldmatrix.sync.aligned.m8n8.x1.shared.b16"
MMA = "mma.sync.aligned.m16n8k8.row.col"
FLOAT_MMA = f"{MMA}.f32.f16.f16.f32 {{%0,%0,%0,%0}}, {{%1,%1}}"
# An instruction, its operands, and some words of the refusal.
REFUSED = [
    ("cp.async.cg.shared.global [%0], [%1], 4;", TO_SHARED, "16 bytes, not 4"),
    ("cp.async.cg.shared.global [%0], [%1], %2;", TO_SHARED + ', "n"(8)', "not 8"),
    ("cp.async.ca.shared.global [%0], [%1], 12;", TO_SHARED, "4, 8 or 16 bytes"),
    ("cp.async.ca.shared.global [%0], [%1], %2;", TO_SHARED + ', "r"(8)', "constant"),
    ("cp.async.ca.shared.global [%0], [%1], 8, 16;", TO_SHARED, "0 to 8 bytes"),
    ("cp.async.ca.shared.global [%0], [%1], 8, %1;", TO_SHARED, "32-bit source size"),
    ("cp.async.ca.shared.global %0, %1, 8;", TO_SHARED, "in brackets"),
    ("cp.async.ca.shared.global [%0], [%1+%0], 8;", TO_SHARED, "two addresses"),
    ("cp.async.ca.shared.global.L2::32B [%0], [%1], 8;", TO_SHARED, "64B, 128B"),
    ("@%0 cp.async.ca.shared.global [%0], [%1], 8;", TO_SHARED, "predicate"),
    ("cp.async.wait_group %0;", ':: "r"(r)', "takes a constant"),
    ("cp.async.wait_group %0;", ':: "r"(1)', "takes a constant"),
    ("cp.async.wait_group %0;", ':: "n"(r)', "an integer constant"),
    ("cp.async.commit_group", "", "semicolon"),
    ("lop3.b32 %0, %1, %1, %1, %1;", WORDS, "constant table"),
    ("lop3.b32 %0, %1, 2;", WORDS, "four 32-bit operands"),
    ("lop3.b32 %0, %1, %1, %1, 2;", ': "=r"(r) : "l"(x)', "32-bit operands"),
    ("prmt.b32 %0, %1, %1, 2;", ': "=r"(r) : "r"(h)', "%1 has constraint r"),
    ("prmt.b32 %0, %1, %1, 2;", ': "=r"(r) : "r"(x)', "%1 has constraint r"),
    ("prmt.b32 %0, %1, %1, 2;", ': "=r"(f) : "r"(r)', "%0 has constraint r"),
    ("prmt.b32 t, %0, %0, 2;", ':: "r"(r)', "t is not declared"),
    ("ex2.approx.f32 %0, %1;", ': "=f"(f) : "f"(1.0)', "must be a float"),
    ("ex2.approx.f32 %0, 1;", ': "=f"(f)', "two floats"),
    ("ex2.approx.f16 %0, %1;", WORDS, "16-bit registers"),
    (f"{LDMATRIX} %0, [%1];", WORDS, "in braces"),
    (f"{LDMATRIX.replace('.aligned', '')} {{%0}}, [%1];", WORDS, "is written"),
    (f"{LDMATRIX.replace('x1', 'x1.x2')} {{%0}}, [%1];", WORDS, "is written"),
    (f"{FLOAT_MMA}, %1, {{%0,%0,%0,%0}};", ': "+f"(f) : "r"(r)', "in braces"),
    (f"{FLOAT_MMA}, {{%1}}, {{0,0,0,0}};", ': "+f"(f) : "r"(r)', "sums with f"),
    (f"{FLOAT_MMA}, {{%1}}, {{%0,%0,%0,%0}};", ': "+f"(f) : "f"(f)', "constraint r"),
    (f"{MMA}.f16.bf16.bf16.f16 {{%0,%0}}, {{%1,%1}}, {{%1}}, {{%1,%1}};", WORDS, "32"),
    ("cvta.to.shared.u64 %0, %1;", ': "=r"(r) : "l"(x)', "64-bit operands"),
    ("setp.eq.b32 %0, %1, 0;", WORDS, "a predicate"),
    ("ld.global.u32 %0, %1;", ': "=r"(r) : "l"(x)', "in brackets"),
    ("ld.global.v2.u32 {%0}, [%1];", ': "=r"(r) : "l"(x)', "moves 2, not 1"),
    ("ld.global.u32 %0, [%1];", ': "=h"(h) : "l"(x)', "%0 has 16 bits"),
    ("ld.acquire.u32 %0, [%1];", ': "=r"(r) : "l"(x)', "needs a scope"),
    ("add.f16 %0, %1, %1;", WORDS, "has 32 bits, and .f16 takes 16"),
    ("mul.f32 %0, %0, 2;", ': "+f"(f)', "written 2.0"),
    ("{ .reg .pred p; setp.eq.b32 p, %0, 0;", ':: "r"(r)', "braces"),
]
ACCEPTED = [
    ("cp.async.ca.shared.global [%0], [%1], 0x10, 0;", ':: "l"(x), "l"(x)'),
    ("cp.async.ca.shared.global.L2::256B [%0 + 4 + 4], [%1+-8], 4 + 4;", TO_SHARED),
    ("cp.async.wait_group %0;", ':: "n"(sizeof(int) - 2)'),
    ("lop3.b32 %0, %1, %1, %1, %2;", ': "=f"(f) : "f"(f), "n"(~0xf0)'),
    ("{ .reg.b32 t<2>; prmt.b32 t1, %1, %1, 4; ex2.approx.f32 %0, t1; }", WORDS),
    ("ex2.approx.f32 %0, 1.0;", ': "=f"(f)'),
    ("ldmatrix.sync.aligned.x1.m8n8.b16.shared {%0}, [%1];", WORDS),
    (f"{FLOAT_MMA}, {{%1}}, {{%0,%0,0f00000000,0.0}};", ': "+f"(f) : "r"(r)'),
]


def kernel_with(*statements):
    lines = [f'asm volatile("{text}" {operands});' for text, operands in statements]
    source = f"""__global__ void k(unsigned* x, unsigned r, ushort h, float f) {{
      {"".join(lines)}
      *x = r + h + f;
    }}"""
    return mk.Kernel(source, "k")


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize(("text", "operands", "words"), REFUSED)
def test_the_cpu_device_names_the_broken_rule(text, operands, words):
    with pytest.raises(mk.KernelError, match=f"line 2: inline PTX: .*{words}"):
        kernel_with((text, operands)).compile()


@pytest.mark.parametrize(("text", "operands", "words"), REFUSED)
def test_nvidias_compiler_refuses_the_same(text, operands, words):
    pytest.importorskip("anycuda.gpu.nvrtc")
    with pytest.raises(mk.KernelError, match="does not compile"):
        kernel_with((text, operands)).inspect(80)


@pytest.mark.usefixtures("on_cpu")
def test_unusual_forms_that_are_right_compile_for_both():
    kernel = kernel_with(*ACCEPTED)
    assert len(kernel.compile().parameters) == 4
    nvrtc = pytest.importorskip("anycuda.gpu.nvrtc")
    assert b"lop3" in nvrtc.compile_for(kernel.unit, 80).ptx
