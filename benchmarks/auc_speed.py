"""The bootstrap interval of an AUROC, against a loop over scikit-learn."""

import time

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.harness import Row, timed
from periop import stats

CASES, RESAMPLES = 20_000, 1000


def looped(labels, scores):
    random = np.random.default_rng(0)
    draws = (random.integers(CASES, size=CASES) for _ in range(RESAMPLES))
    return np.quantile([roc_auc_score(labels[rows], scores[rows]) for rows in draws], [0.025, 0.975])


def measure():
    rows = []
    for prevalence in (0.03, 0.5):
        random = np.random.default_rng(1)
        labels = (random.random(CASES) < prevalence).astype(int)
        scores = random.normal(labels)
        first, warm = timed(
            lambda labels=labels, scores=scores: stats.auc_interval(labels, scores, RESAMPLES)
        )
        start = time.perf_counter()
        theirs = looped(labels, scores)
        peer, ours = time.perf_counter() - start, stats.auc_interval(labels, scores, RESAMPLES)
        assert np.allclose([ours.lower, ours.upper], theirs, rtol=0, atol=1e-12)
        rows.append(
            Row(
                "speed",
                f"AUROC interval, 20,000 cases, 1,000 resamples, {prevalence:.0%} events",
                f"{warm:.2f} s",
                f"a loop over scikit-learn, {peer:.1f} s",
                f"{peer / warm:.0f}x",
                "20x",
                peer / warm >= 20,
                f"With {prevalence:.0%} events: random scores, all distinct; both draw the same resamples, "
                f"and their limits agree to 1e-12. First call {first:.2f} s.",
            )
        )
    return rows
