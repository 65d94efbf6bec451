import copy
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy import stats as scipy_stats
from statsmodels.stats.proportion import proportion_confint

from periop import InputError, stats


@pytest.mark.parametrize(
    ("observed", "predicted", "published"),
    [(8, 18.05, (0.44, 0.21, 0.84)), (3, 4.77, (0.63, 0.16, 1.71)), (0, 2.04, (0, 0, 1.47))],
)
def test_the_ratio_matches_californias_published_intervals(observed, predicted, published):
    found = stats.sir(observed, predicted)
    assert (found.ratio, found.lower, found.upper) == pytest.approx(published, abs=0.005)


def test_the_ratios_limits_solve_the_mid_p_equations():
    observed = np.array([1, 2, 17, 400, 250_000])
    found = stats.sir(observed, 2.0)
    low, high = scipy_stats.poisson(2 * found.lower), scipy_stats.poisson(2 * found.upper)
    assert low.sf(observed) + low.pmf(observed) / 2 == pytest.approx(0.025)
    assert high.cdf(observed) - high.pmf(observed) / 2 == pytest.approx(0.025)


def test_there_is_no_ratio_below_the_least_predicted():
    assert np.isnan(stats.sir([1, 1, 1], [0, 0.9, 1], minimum=1).upper).tolist() == [True, True, False]


@pytest.mark.parametrize(("observed", "predicted"), [(-1, 2), (1.5, 2), (None, 2), (1, -2), ("many", 2)])
def test_impossible_counts_are_refused(observed, predicted):
    with pytest.raises(InputError):
        stats.sir(observed, predicted)


@pytest.mark.parametrize(("ours", "theirs"), [("wilson", "wilson"), ("exact", "beta")])
def test_proportions_agree_with_statsmodels(ours, theirs):
    count, total = np.array([0, 1, 2, 30, 950]), np.array([30, 1, 30, 30, 1000])
    found = stats.proportion(count, total, 0.9, ours)
    assert np.array([found.lower, found.upper]) == pytest.approx(
        np.array(proportion_confint(count, total, 0.1, theirs))
    )


def test_a_proportion_of_nothing_is_unknown():
    found = stats.proportion(0, 0)
    assert np.isnan([found.value, found.lower, found.upper]).all()


def test_a_proportion_does_not_load_scipy():
    program = "import sys, periop; periop.stats.proportion(1, 2); sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_fifty_nine_infections_are_the_least_for_a_guarantee():
    too_few = stats.review_threshold([1] * 58 + [0], [*range(58), -1e300])
    assert (too_few, too_few.needed, too_few.guaranteed) == (-np.inf, 1, False)
    assert "1 more" in too_few.message
    assert stats.review_threshold([0, 0], [1, 2]).needed == 59
    enough = stats.review_threshold([1] * 59, range(59))
    assert (enough, enough.needed) == (0, 0)


@pytest.mark.parametrize(("infections", "misses"), [(92, 0), (93, 1), (123, 1), (124, 2), (153, 3)])
def test_the_threshold_follows_wilks_sample_sizes(infections, misses):
    assert stats.review_threshold([1] * infections, range(infections)) == misses


def test_the_threshold_is_an_ordinary_number():
    threshold = stats.review_threshold([1] * 59, range(1, 60))
    assert pl.select(pl.Series([0.5, 1.0]) >= threshold).to_series().to_list() == [False, True]
    assert copy.deepcopy(threshold).infections == 59


@pytest.mark.parametrize("scores", [scipy_stats.norm(), scipy_stats.poisson(8)], ids=["distinct", "tied"])
def test_the_guarantee_holds_in_two_thousand_calibrations(scores):
    samples = scores.rvs((2000, 140), random_state=np.random.default_rng(1))
    thresholds = np.array([stats.review_threshold(np.ones(140), sample) for sample in samples])
    assert np.mean(scores.sf(thresholds - 1e-9) >= 0.95) >= 0.95
