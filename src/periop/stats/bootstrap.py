"""Percentile bootstrap intervals. With `patients`, whole patients are resampled, not rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from periop.errors import InputError
from periop.stats.cases import Floats, cases, fraction
from periop.stats.ranking import Ranking


@dataclass(frozen=True)
class AucInterval:
    auc: float
    lower: float
    upper: float


@dataclass(frozen=True)
class PrecisionInterval:
    average_precision: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Difference:
    difference: float
    lower: float
    upper: float


def interval(
    measure: Callable[[Floats], float],
    weights: Floats,
    resamples: int = 1000,
    confidence: float = 0.95,
    patients: ArrayLike | None = None,
    seed: int = 0,
) -> tuple[float, float, float]:
    """A measure of weighted rows, and its limits. A resample where it is undefined (NaN) is left out."""
    tail = (1 - fraction(confidence, "Confidence")) / 2
    if resamples < 1:
        raise InputError("Ask for at least one resample.")
    units, owner = len(weights), slice(None)
    if patients is not None:
        if np.shape(patients) != weights.shape:
            raise InputError("Give one patient for each case.")
        distinct, owner = np.unique(np.asarray(patients), return_inverse=True)  # type: ignore[assignment]
        units = len(distinct)
    random = np.random.default_rng(seed)
    values = np.array(
        [
            measure(weights * np.bincount(random.integers(units, size=units), minlength=units)[owner])
            for _ in range(resamples)
        ]
    )
    values = values[~np.isnan(values)]
    lower, upper = np.quantile(values, [tail, 1 - tail]) if len(values) else (np.nan, np.nan)
    return measure(weights), float(lower), float(upper)


def auc_interval(
    labels: ArrayLike,
    scores: ArrayLike,
    resamples: int = 1000,
    *,
    confidence: float = 0.95,
    patients: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> AucInterval:
    checked = cases(labels, scores, weights)
    return AucInterval(
        *interval(Ranking(checked).auc, checked.weights, resamples, confidence, patients, seed)
    )


def precision_interval(
    labels: ArrayLike,
    scores: ArrayLike,
    resamples: int = 1000,
    *,
    confidence: float = 0.95,
    patients: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> PrecisionInterval:
    checked = cases(labels, scores, weights)
    measure = Ranking(checked).average_precision
    return PrecisionInterval(*interval(measure, checked.weights, resamples, confidence, patients, seed))


def auc_difference(
    labels: ArrayLike,
    scores: ArrayLike,
    other_scores: ArrayLike,
    resamples: int = 1000,
    *,
    confidence: float = 0.95,
    patients: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Difference:
    """The AUROC of `scores` less that of `other_scores`, both measured on each resample."""
    checked = cases(labels, scores, weights)
    first, second = Ranking(checked), Ranking(cases(labels, other_scores, weights))

    def gain(counts: Floats) -> float:
        return first.auc(counts) - second.auc(counts)

    return Difference(*interval(gain, checked.weights, resamples, confidence, patients, seed))
