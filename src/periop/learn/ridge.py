"""Logistic regression with a Gaussian prior of its own on each coefficient."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax


def log_probabilities(lines: np.ndarray) -> np.ndarray:
    """From one column of log-odds for two classes, or a column of scores for each of more."""
    if lines.shape[1] == 1:
        return -np.logaddexp(0, np.column_stack([lines, -lines]))
    return log_softmax(lines, axis=1)


def log_loss(logs: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """Summed over rows, from log-probabilities."""
    return -float(weights @ logs[np.arange(len(labels)), labels])


def fit_ridge(
    matrix: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    classes: int,
    spread: np.ndarray,
    *,
    offset: np.ndarray | float = 0.0,
    start: np.ndarray | None = None,
    tolerance: float = 1e-13,
) -> np.ndarray:
    """The likeliest coefficients: a row for each term, then intercepts. `spread` is each prior's SD."""
    targets = np.eye(classes)[labels][:, classes == 2 :]
    width = targets.shape[1]
    shares = np.clip(weights @ targets / weights.sum(), 1e-6, 1 - 1e-6)
    # Working in units of each coefficient's posterior SD takes far fewer steps. The intercept is free.
    precision = np.append(spread**-2.0, 0.0)[:, None]
    mass = np.append(np.einsum("i,ij,ij->j", weights.astype(matrix.dtype), matrix, matrix), weights.sum())
    unit = (mass[:, None] * shares * (1 - shares) + precision) ** -0.5

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(-1, width) * unit
        logs = log_probabilities(matrix @ coefficients[:-1].astype(matrix.dtype) + coefficients[-1] + offset)
        errors = (np.exp(logs[:, -width:]) - targets) * weights[:, None]
        slope = np.vstack([matrix.T @ errors.astype(matrix.dtype), errors.sum(axis=0)])
        penalty = np.sum(precision * coefficients**2) / 2
        return log_loss(logs, labels, weights) + penalty, ((slope + precision * coefficients) * unit).ravel()

    if start is None:
        start = np.zeros((len(precision), width))
        start[-1] = np.log(shares / (1 - shares) if width == 1 else shares)
    options = {"ftol": tolerance, "gtol": 1e-8, "maxiter": 2000}
    found = minimize(loss, (start / unit).ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(-1, width) * unit
