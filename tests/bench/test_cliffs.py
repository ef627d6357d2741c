from minikernels import bench
from minikernels.bench._cliffs import with_notes
from minikernels.runtime import Timing


def series(name, times):
    return [
        bench.Row(
            f"{name} {size}",
            Timing(ms, ms),
            {},
            None,
            None,
            {"series": name, "size": size},
        )
        for size, ms in times.items()
    ]


def notes(rows):
    return [row.details["note"] for row in with_notes(rows) if "note" in row.details]


def test_flat_times_straight_lines_and_noise_are_no_cliffs():
    rows = series("batch", {1: 4.0, 2: 3.9, 64: 4.4, 128: 8.8}) + series("head", {8: 1})
    assert with_notes(rows) == rows


def test_more_work_in_less_time_is_a_cliff():
    assert notes(series("batch", {1: 4.0, 8: 7.9, 64: 5.3})) == [
        "Cliff: batch 8 takes 1.49 times as long as batch 64."
    ]


def test_a_jump_in_the_time_for_each_unit_is_a_cliff():
    assert notes(series("head", {64: 1.0, 128: 5.0})) == [
        "Cliff: head 128 takes 2.50 times as long for each unit as head 64."
    ]
