"""Shapelets and the network, on windows where a dip marks the event."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from periop.signals import find_shapelets, shapelet_distance
from periop.signals.network import fit_network


def dipping(rows, seed):
    """Both classes have the same mean, so only the shape tells them apart."""
    random = np.random.default_rng(seed)
    windows, labels = random.normal(80, 3, (rows, 60)), random.random(rows) < 0.3
    for row in np.flatnonzero(labels):
        start = random.integers(50)
        windows[row, start : start + 10] -= 12
        windows[row] += 2
    return windows, labels


def test_the_distance_is_the_least_over_every_stretch_without_a_gap():
    windows, _ = dipping(20, 0)
    windows[:, 25] = windows[0] = np.nan
    shape = np.linspace(80, 70, 7)
    each = np.linalg.norm(sliding_window_view(windows, 7, axis=1) - shape, axis=2)
    assert_allclose(shapelet_distance(windows, shape), np.fmin.reduce(each, axis=1))


def test_the_search_finds_a_planted_dip():
    best = find_shapelets(*dipping(600, 0))[0]
    windows, labels = dipping(300, 1)
    assert roc_auc_score(labels, -np.sign(best.separation) * shapelet_distance(windows, best.shape)) > 0.95


def test_a_shapelet_is_no_patients_own_trace():
    windows, labels = dipping(200, 0)
    found = find_shapelets(windows, labels)
    assert found
    assert all(shapelet_distance(windows, each.shape).min() > 1 for each in found)
    assert find_shapelets(windows, labels, patients=np.arange(200) % 19) == []


def test_the_network_learns_the_dip_and_scores_a_window_alone_as_in_a_batch():
    pytest.importorskip("jax")
    windows, labels = dipping(400, 0)
    network = fit_network(windows[..., None], np.empty((400, 0)), labels, watched=np.arange(80))
    windows, labels = dipping(200, 1)
    responses = network.responses(windows[..., None])
    assert roc_auc_score(labels, network.log_odds(responses, np.empty((200, 0)))) > 0.95
    assert_allclose(network.responses(windows[7:8, :, None])[0], responses[7], atol=1e-12)
