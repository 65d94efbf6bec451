"""Irregular readings as a grid, summaries and time under a limit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from periop.signals.spans import grid, summaries, time_under
from periop.signals.traces import MINUTE, NEVER, Readings

NAN = np.nan


def trace(readings, at, known=None, sources=None):
    """`readings` maps a minute to a value."""
    n = len(readings)
    time = (np.array(list(readings), float) * MINUTE).astype(np.int64)
    held = Readings(
        series=np.zeros(n, np.int64),
        time=time,
        known=time if known is None else np.array(known) * MINUTE,
        until=np.full(n, NEVER),
        value=np.array(list(readings.values()), float),
        source=np.array(sources or [0] * n, np.int8),
        artefact=np.zeros(n, bool),
    )
    moment = np.array([at * MINUTE])
    return held.traces(np.array([0]), np.array([-1000 * MINUTE]), moment, moment)


def test_a_short_gap_is_interpolated_and_one_of_forty_minutes_is_not():
    line = grid(trace({1: 80, 5: 60, 45: 100, 46: 90}, at=46), 46, 1, bridge=10, carry=5)[0]
    assert_allclose(line, [80, 75, 70, 65, 60, *[NAN] * 39, 100, 90])


def test_interpolation_never_reaches_forward():
    line = grid(trace({1: 80, 9: 40}, at=8), 8, 1, bridge=10, carry=5)[0]
    assert_allclose(line, [80] * 6 + [NAN] * 2)


def test_a_reading_is_unseen_until_it_is_reported():
    readings, known = {1: 80, 2: 20, 3: 90}, [1, 4, 3]
    assert_allclose(grid(trace(readings, 3, known), 3, 1, bridge=10, carry=0)[0], [80, 85, 90])
    assert_allclose(grid(trace(readings, 4, known), 4, 1, bridge=10, carry=0)[0], [80, 20, 90, NAN])


def test_within_a_minute_repeats_are_averaged_and_the_higher_device_wins():
    merged = trace({1: 60, 1.25: 62, 1.5: 70, 2: 50, 2.5: 90}, at=3, sources=[0, 1, 0, 0, 1])
    assert_allclose(merged.values[merged.starts[0] : merged.ends[0]], [65, 90])
    assert_allclose(np.ravel(merged.last()), [90, 0.5])


def test_a_coarse_cell_is_the_mean_of_its_readings_and_includes_its_end():
    line = grid(trace({0: 1, 30: 2, 60: 4, 61: 10}, at=120), 2, 60, bridge=0, carry=0)[0]
    assert_allclose(line, [3, 10])


def test_summaries_describe_the_readings_of_the_span():
    t, x = [10, 12, 25, 40], [70.0, 90, 65, 80]
    found = summaries(trace({9: 500} | dict(zip(t, x, strict=True)), at=40), 30)
    assert {name: values[0] for name, values in found.items()} == pytest.approx(
        {
            "count": 4,
            "total": 305,
            "mean": 76.25,
            "lowest": 65,
            "highest": 90,
            "first": 70,
            "sd": np.std(x),
            "slope": 60 * stats.linregress(t, x).slope,
        }
    )


def test_a_low_reading_counts_until_the_next_one_for_five_minutes_at_most():
    # 60 for the 1 minute inside the span, 55 for 5 minutes of a long gap, 65 is not under, 50 for 2.
    found = time_under(trace({-2: 60, 1: 55, 20: 65, 23: 50}, at=25), 25, 65)
    area = 1 * 5 + 5 * 10 + 2 * 15
    assert {name: values[0] for name, values in found.items()} == pytest.approx(
        {"minutes": 8, "area": area, "depth": area / 11}
    )


def test_no_readings_are_missing_and_not_zero_minutes_of_hypotension():
    empty = trace({}, at=25)
    assert np.isnan(time_under(empty, 25, 65)["minutes"][0])
    assert np.isnan(empty.last()).all()
    assert summaries(empty, 25)["count"][0] == 0


@pytest.mark.parametrize(
    ("readings", "kept"),
    [
        ({1: 70, 2: 240, 3: 72}, [70, 72]),
        ({1: 70, 2: 10, 3: 72}, [70, 72]),
        ({1: 70, 2: 170, 3: 172}, [70, 170, 172]),
        ({1: 70, 2: 170}, [70]),
        ({1: 100, 2: 30}, [100, 30]),
        ({1: 70, 5: 170, 9: 70}, [70, 170, 70]),
        ({}, []),
    ],
)
def test_a_lone_spike_is_masked_and_a_lasting_change_or_a_collapse_is_not(readings, kept):
    traces = trace(readings, at=10)
    traces.drop_spikes(50)
    assert traces.values[traces.starts[0] : traces.ends[0]].tolist() == kept
    assert traces.artefacts[0] == len(readings) - len(kept)
