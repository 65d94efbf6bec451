"""The second stage of density-based regression: a logistic model on the inputs' log-odds."""

from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit, logit

from periop.learn.likelihood import deviance

BLOCK = 4096
BATCH = 256
SGD_STEPS = 2000


class Weights:
    """Non-negative weights with a Gaussian prior, on features held as inputs by rows.

    A weight below zero would turn an input's curve upside down, against what was seen of it.
    """

    def __init__(
        self, features: np.ndarray, events: np.ndarray, cases: np.ndarray, variance: float | None
    ) -> None:
        self.features, self.events, self.cases = features, events, cases
        self.learn_prior, self.precision = variance is None, 1 / (variance or 0.1)
        self.slopes = np.zeros(len(features))
        self.intercept = float(logit(np.clip(np.average(events, weights=cases), 1e-9, 1 - 1e-9)))
        self.refresh()

    def refresh(self) -> None:
        self.log_odds = self.intercept + (self.slopes.astype(np.float32) @ self.features).astype(float)

    def loss(self) -> float:
        return (
            deviance(self.log_odds, self.events, self.cases) + self.precision * self.slopes @ self.slopes
        ) / 2

    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's share of the slope and the curvature of the log-likelihood."""
        risk = expit(self.log_odds)
        return self.cases * (self.events - risk), self.cases * np.maximum(risk * (1 - risk), 1e-9)

    def newton(self, tolerance: float) -> None:
        for _ in range(30):
            residuals, variances = self.derivatives()
            total = variances.sum()
            centres = (self.features @ variances.astype(np.float32)).astype(float) / total
            # The intercept is profiled out, so that only the slopes are constrained.
            curvature = self._gram(np.sqrt(variances).astype(np.float32)) - total * np.outer(centres, centres)
            gradient = self.features @ residuals.astype(np.float32) - centres * residuals.sum()
            step = self._constrained(curvature, gradient + curvature @ self.slopes) - self.slopes
            shift = residuals.sum() / total - centres @ step
            before, slopes, intercept = self.loss(), self.slopes, self.intercept
            for size in (*0.5 ** np.arange(12), 0):
                self.slopes, self.intercept = slopes + size * step, intercept + size * shift
                self.refresh()
                if self.loss() <= before:
                    break
            if before - self.loss() < tolerance * before:
                return

    def _gram(self, roots: np.ndarray) -> np.ndarray:
        gram = np.zeros((len(self.features),) * 2)
        for first in range(0, len(roots), BLOCK):
            block = self.features[:, first : first + BLOCK] * roots[first : first + BLOCK]
            gram += block @ block.T
        return gram

    def _constrained(self, curvature: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The best non-negative slopes under the quadratic approximation."""
        rounding = 1e-5 * np.abs(curvature.diagonal()).max()
        matrix = curvature + max(self.precision, rounding) * np.eye(len(target))
        if self.learn_prior:  # MacKay's evidence update, on the slopes that are free to move.
            free = np.flatnonzero(self.slopes)
            inverse = (
                cho_solve(cho_factor(matrix[np.ix_(free, free)]), np.eye(len(free)))
                if len(free)
                else np.eye(0)
            )
            determined = len(free) - self.precision * inverse.trace()
            self.precision = (determined + 1) / (self.slopes @ self.slopes + 0.1)
            matrix = curvature + max(self.precision, rounding) * np.eye(len(target))
        root = cholesky(matrix)
        return nnls(root, solve_triangular(root, target, trans="T"), maxiter=30 * len(target))[0]

    def descend(self, random: Any) -> None:
        """Projected stochastic gradient descent with AdaGrad steps, averaged over its second half."""
        rows, total = len(self.events), self.cases.sum()
        by_row = np.ascontiguousarray(self.features.T)
        centres = self.features @ self.cases / total
        point, average = (
            np.r_[self.intercept + centres @ self.slopes, self.slopes],
            np.zeros(len(centres) + 1),
        )
        squares, steps = np.full(len(point), 1e-12), max(SGD_STEPS, 4 * rows // BATCH)
        for step in range(steps):
            batch = random.randint(rows, size=BATCH)
            features = by_row[batch] - centres
            errors = (
                self.cases[batch]
                * (expit(point[0] + features @ point[1:]) - self.events[batch])
                * rows
                / BATCH
            )
            gradient = np.r_[errors.sum(), errors @ features + self.precision * point[1:]]
            squares += gradient**2
            point -= 0.2 * gradient / np.sqrt(squares)
            point[1:] = np.maximum(point[1:], 0)
            if step >= steps // 2:
                average += point / (steps - steps // 2)
        self.slopes, self.intercept = average[1:], average[0] - centres @ average[1:]
        self.refresh()
