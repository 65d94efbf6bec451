"""Binary logistic regression by Newton's method, with the information matrix that selection needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit

from periop.learn.encoding import Encoder
from periop.learn.features import TableClassifier


@dataclass(frozen=True)
class Fit:
    coefficients: np.ndarray
    """The intercept comes first."""
    log_odds: np.ndarray
    deviance: float
    covariance: np.ndarray
    separated: bool
    """Whether some terms split the classes perfectly, so that the likelihood has no maximum."""


def deviance(log_odds: np.ndarray, events: np.ndarray, weights: np.ndarray) -> float:
    softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
    return 2 * float(weights @ (softplus - events * log_odds))


def both_classes(log_odds: np.ndarray) -> np.ndarray:
    return np.column_stack([expit(-log_odds), expit(log_odds)])


def fit_logistic(
    terms: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray | None = None,
    firth: bool = False,
) -> Fit:
    """Maximum likelihood; with `firth`, Firth's penalised likelihood, which always has a maximum."""
    centres = weights @ terms / weights.sum()
    design = np.ones((len(events), terms.shape[1] + 1), order="F")
    design[:, 1:] = terms - centres
    spreads = np.sqrt(weights @ design**2 / weights.sum())
    spreads[1:][spreads[1:] <= 1e-12 * np.abs(centres)] = np.inf  # A constant term gets no coefficient.
    design /= spreads
    to_original = np.diag(1 / spreads)
    to_original[0, 1:] = -centres / spreads[1:]

    beta = np.zeros(design.shape[1])
    beta[0] = logit(np.average(events, weights=weights))
    log_odds = design @ beta
    loss = deviance(log_odds, events, weights)
    if start is not None:
        given = np.r_[start[0] + centres @ start[1:], start[1:] * np.nan_to_num(spreads[1:], posinf=0)]
        if (given_loss := deviance(design @ given, events, weights)) < loss:
            beta, log_odds, loss = given, design @ given, given_loss
    for _ in range(100):
        risk = expit(log_odds)
        rooted = design * np.sqrt(weights * risk * (1 - risk))[:, None]
        covariance = np.linalg.inv(rooted.T @ rooted + 1e-9 * np.eye(len(beta)))
        residuals = weights * (events - risk)
        if firth:
            residuals += ((rooted @ covariance) * rooted).sum(axis=1) * (0.5 - risk)
        gradient = residuals @ design
        step = covariance @ gradient
        change = design @ step
        largest = np.abs(change[weights > 0]).max()
        size = min(1, (2 if firth else 10) / max(largest, 1))
        while not firth and size > 1e-6:
            if (new_loss := deviance(log_odds + size * change, events, weights)) <= loss + 1e-9:
                loss = new_loss
                break
            size /= 2
        beta, log_odds = beta + size * step, log_odds + size * change
        if gradient @ step < 1e-7:
            break
    # At a true maximum the steps vanish. Under separation they keep their length while the gain vanishes.
    return Fit(
        to_original @ beta,
        log_odds,
        deviance(log_odds, events, weights),
        to_original @ covariance @ to_original.T,
        separated=bool(largest > 0.1),
    )


def finite_fit(terms: np.ndarray, events: np.ndarray, weights: np.ndarray) -> Fit:
    """Maximum likelihood where it exists. A code seen only in infected patients would get infinite odds."""
    fit = fit_logistic(terms, events, weights)
    return fit_logistic(terms, events, weights, firth=True) if fit.separated else fit


class LinearOdds(TableClassifier):
    """A binary classifier whose log-odds are a weighted sum of the terms of `encoder_`."""

    _binary = True
    encoder_: Encoder

    def _keep(self, terms: Any, intercept: float, slopes: np.ndarray) -> None:
        self.terms_ = self.encoder_.get_feature_names_out()
        self.intercept_, self.coef_ = np.array([intercept]), np.zeros((1, len(self.terms_)))
        self.coef_[0, terms] = slopes
        used = np.flatnonzero(self.coef_[0])
        self.selected_ = self.terms_[used]
        self.support_ = np.isin(np.arange(self.n_features_in_), self.encoder_.sources_[used])

    def _log_odds(self, values: Any) -> np.ndarray:
        used = np.flatnonzero(self.coef_[0])
        return self.encoder_.encode(values, used) @ self.coef_[0, used] + self.intercept_[0]

    def decision_function(self, X: Any) -> np.ndarray:
        return self._log_odds(self._read_columns(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return both_classes(self.decision_function(X))

    def coefficients(self) -> pl.DataFrame:
        """The intercept and each term in the model, in log-odds per unit of the input."""
        slopes = self.coef_[self.coef_ != 0]
        return pl.DataFrame(
            {"term": ["intercept", *self.selected_], "coefficient": [*self.intercept_, *slopes]}
        )
