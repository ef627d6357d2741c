"""How a report shows itself."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import minikernels as mk
from anycuda.xray.views import pictures, view
from minikernels.drawing import WIDGET_VIEW
from tools.xray_cases import read

pytestmark = pytest.mark.usefixtures("on_cpu")
FAULTY, PROFILED = read("faulty.cu"), read("profiled.cu")
MARKUP = '<script>alert("&")</script>'


def parsed(markup):
    """Fails unless every tag is closed and every `<` and `&` of the text is escaped."""
    return ElementTree.fromstring(
        "<all>" + re.sub(r"<(br|img [^>]*)>", r"<\1/>", markup) + "</all>"
    )


def text_of(markup):
    return "".join(parsed(markup).itertext())


def stepper_of(report):
    return view.request_stepper(report.requests, report.counters)


def test_a_report_gives_a_widget_a_still_page_and_text():
    report = FAULTY["reverse_without_barrier"].xray()
    bundle = report._repr_mimebundle_()
    assert set(bundle) == {WIDGET_VIEW, "text/html", "text/plain"}
    for text in text_of(bundle["text/html"]), bundle["text/plain"]:
        assert (
            "X-ray of reverse_without_barrier, 1 block of 128 threads: 1 finding"
            in text
        )
        assert report.findings[0].message in text
    assert len(parsed(bundle["text/html"]).findall(".//img")) == 2


def test_the_listing_puts_cost_beside_a_line_and_findings_under_it():
    report = FAULTY["reverse_without_barrier"].xray()
    rows = list(parsed(report.html()).find("div/div"))
    texts = ["".join(row.itertext()) for row in rows]
    at = [text.split()[0] for text in texts].index(str(report.findings[0].line))
    code, cost = ("".join(part.itertext()) for part in rows[at])
    assert "copy[127 - threadIdx.x]" in code
    assert "shared loads: 4 requests, 4 wavefronts" in cost
    assert report.findings[0].message in texts[at + 1]


def test_the_readers_text_is_escaped():
    source = (
        f"// {MARKUP}\x0c\x00\ntemplate <int N> __global__ void k(int* x) {{ *x ="
        " threadIdx.x < N && threadIdx.x; }"
    )
    report = mk.Kernel(source.replace("\x00", ""), "k<2>").xray(
        1, 4, (np.zeros(1, np.int32),)
    )
    report.source = source
    report.findings = [replace(report.findings[0], message=MARKUP, element=MARKUP)]
    report.requests = [replace(report.requests[0], lanes={0: (0, MARKUP)})]
    for markup in (
        report.html(live=True),
        report._repr_mimebundle_()["text/html"],
        stepper_of(report).draw(0).svg(),
    ):
        assert MARKUP in text_of(markup)
        assert "<script" not in markup
    assert "X-ray of k<2>" in text_of(report.html())


@pytest.mark.parametrize("name", ["small_tile", "to_grey", "vector_lookup"])
def test_the_stepper_draws_every_request_and_joins_each_lane_to_memory(name):
    report = PROFILED[name].xray()
    slider, *_, screen = stepper_of(report).widget().children
    requests = sorted(report.requests, key=lambda request: request.line)
    assert (slider.min, slider.max) == (1, len(requests))
    for slider.value, request in enumerate(requests, 1):
        assert f"warp {request.warp} of block {request.block}" in text_of(screen.value)
        assert f"costs {request.cost} " in text_of(screen.value)
        solid = [
            line
            for line in parsed(screen.value).findall(".//{*}polyline")
            if not line.get("stroke-dasharray")
        ]
        assert len(solid) == len(request.lanes)


@pytest.mark.parametrize("type_", ["char", "float", "double", "float4"])
def test_the_banks_have_a_row_for_each_wavefront(type_, rng):
    source = """__global__ void k(const int* index) {
      __shared__ T tile[256];
      tile[threadIdx.x] = T{};
      __syncthreads();
      if (int i = index[threadIdx.x]) T value = tile[i];
    }"""
    kernel = mk.Kernel(source, "k", {"T": type_})
    for repeats in 1, 2, 32:
        report = kernel.xray(
            1,
            256,
            (rng.integers(256, size=256 // repeats, dtype=np.int32).repeat(repeats),),
        )
        shared = [request for request in report.requests if request.space == "shared"]
        assert {request.action for request in shared} == {"load", "store"}
        for request in shared:
            words = parsed(pictures.request_picture(request).svg()).findall(
                ".//{*}rect"
            )
            assert (
                len({word.get("y") for word in words if not word.get("stroke")})
                == request.cost
            )


def test_the_stepper_says_so_if_it_leaves_requests_out():
    kernel = mk.Kernel("__global__ void k(float* x) { x[threadIdx.x] = 1; }", "k")

    def text_around_the_picture(warps):
        report = kernel.xray(1, 32 * warps, (np.zeros(32 * warps, np.float32),))
        _, *notes, _ = stepper_of(report).widget().children
        return "".join(text_of(note.value) for note in notes)

    assert text_around_the_picture(8) == ""
    assert "8 of the 9 requests" in text_around_the_picture(9)


def test_the_stepper_starts_at_the_bank_conflict():
    screen = stepper_of(PROFILED["small_tile"].xray()).widget().children[-1]
    assert "a shared load that costs 8 wavefronts" in text_of(screen.value)


@pytest.mark.parametrize(
    ("name", "caption"),
    [
        ("scratch_reused", "no barrier in this stretch"),
        ("index_without_block", "two blocks"),
    ],
)
def test_a_race_is_drawn_on_two_timelines(name, caption):
    (race,) = FAULTY[name].xray().findings
    text = text_of(pictures.race_picture(race).svg())
    assert caption in text
    for access in race.accesses:
        assert f"thread {access.thread}, block {access.block}" in text
        assert f"line {access.line} {access.action} {race.element}" in text


def test_a_kernel_that_touches_no_memory_shows_itself():
    bundle = mk.Kernel("__global__ void k() {}", "k").xray(1, 1, ())._repr_mimebundle_()
    assert "In all: no memory traffic." in text_of(bundle["text/html"])
