"""The signal kernels beside antropy and tsfresh, on the same windows and with the same answers."""

import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from benchmarks.harness import HERE, Row, peer_python, timed
from periop import signals

WINDOWS = 1000


def _peer(name: str, windows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "windows.npz"), Path(folder, "found.npz")
        np.savez(given, **windows)
        script = HERE / "peers" / f"{name}_signals.py"
        subprocess.run([peer_python(name, name), script, given, found], check=True)
        return dict(np.load(found))


def _agree(ours: np.ndarray, theirs: np.ndarray) -> None:
    # Where sample entropy is undefined, the peers give infinity and periop gives NaN.
    assert_allclose(ours, np.where(np.isinf(theirs), np.nan, theirs), rtol=1e-5, atol=1e-7)


def _row(work: str, run: Callable[[], object], peer: str, seconds: float, target: int, note: str = "") -> Row:
    first, warm = timed(run, runs=9)
    return Row(
        "speed",
        work,
        f"{warm * 1000:.2f} ms",
        f"{peer} {seconds * 1000:,.1f} ms",
        f"{seconds / warm:.0f}x",
        f"{target}x",
        bool(seconds / warm >= target),
        f"{WINDOWS:,} random walks with noise. First call {first * 1000:,.1f} ms. {note}".strip(),
    )


def _as_tsfresh(pool: dict[str, np.ndarray], n: int) -> dict[str, np.ndarray]:
    """tsfresh corrects moments for sample size, and divides autocorrelation by the number of pairs."""
    same = ("mean", "minimum", "median", "maximum", "variance")
    return {name: pool[name] for name in same} | {
        "mean_abs_change": pool["mean_step"],
        "quantile__q_0.25": pool["lower_quartile"],
        "quantile__q_0.75": pool["upper_quartile"],
        'linear_trend__attr_"slope"': pool["trend"],
        "skewness": pool["skewness"] * np.sqrt(n * (n - 1)) / (n - 2),
        "kurtosis": ((n + 1) * pool["kurtosis"] + 6) * (n - 1) / ((n - 2) * (n - 3)),
        "approximate_entropy__m_2__r_0.2": np.abs(pool["approximate_entropy"]),
        **{f"autocorrelation__lag_{k}": pool[f"autocorrelation_{k}"] * n / (n - k) for k in (1, 2, 5, 10)},
    }


def _both_entropies(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return signals.sample_entropy(windows), signals.approximate_entropy(windows)


def measure() -> list[Row]:
    random = np.random.default_rng(7)
    windows = {
        str(n): 80 + random.normal(size=(WINDOWS, n)).cumsum(axis=1) + random.normal(size=(WINDOWS, n))
        for n in (60, 720)
    }
    antropy, tsfresh, rows = _peer("antropy", windows), _peer("tsfresh", windows), []
    for n, each in windows.items():
        seconds = antropy[f"sample_entropy {n} seconds"] + antropy[f"app_entropy {n} seconds"]
        work = f"Sample plus approximate entropy, windows of {n}"
        rows.append(_row(work, partial(_both_entropies, each), "antropy", seconds, 10))
        seconds = antropy[f"detrended_fluctuation {n} seconds"]
        work = f"Detrended fluctuation, windows of {n}"
        rows.append(_row(work, partial(signals.dfa, each), "antropy", seconds, 3))
        _agree(signals.sample_entropy(each), antropy[f"sample_entropy {n}"])
        _agree(signals.approximate_entropy(each), antropy[f"app_entropy {n}"])
        _agree(signals.dfa(each), antropy[f"detrended_fluctuation {n}"])
    pool = signals.feature_pool(windows["60"])
    shared = _as_tsfresh(pool, 60)
    for name, values in shared.items():
        _agree(values, tsfresh[name])
    note = f"periop works out all {len(pool)} features; tsfresh, the {len(shared)} that both define alike."
    run = partial(signals.feature_pool, windows["60"])
    return [
        *rows,
        _row("The whole feature pool, windows of 60", run, "tsfresh", tsfresh["seconds"], 20, note),
    ]
