"""How often the review threshold keeps its promise, where the true sensitivity is known exactly."""

import numpy as np
from scipy.stats import expon, norm, poisson

from benchmarks.harness import Row
from periop import stats

CALIBRATIONS = 2000
SCORES = {"normal": norm(), "skewed": expon(), "whole points with ties": poisson(8)}


def measure():
    random, rows = np.random.default_rng(0), []
    for name, scores in SCORES.items():
        samples = [scores.rvs(size, random_state=random) for size in random.integers(59, 501, CALIBRATIONS)]
        ours = [stats.review_threshold(np.ones(len(sample)), sample) for sample in samples]
        plain = [np.quantile(sample, 0.05, method="lower") for sample in samples]
        held, usual = (float(np.mean(scores.sf(np.array(each) - 1e-9) >= 0.95)) for each in (ours, plain))
        rows.append(
            Row(
                "accuracy",
                f"Review threshold at 95% sensitivity and 95% confidence, simulated scores: {name}",
                f"holds in {held:.1%}",
                f"the sample's 5th percentile holds in {usual:.1%}",
                f"{round(held * CALIBRATIONS):,} of {CALIBRATIONS:,}",
                "95%",
                held >= 0.95,
                "Each calibration draws 59 to 500 infections' scores from a known distribution, which "
                "gives the threshold's true sensitivity.",
            )
        )
    return rows
