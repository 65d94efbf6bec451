from math import log

import numpy as np
import pytest
from scipy.stats import poisson

from periop import InputError
from periop.stats.control_charts import cusum, funnel_limits


def test_the_cusum_sums_log_likelihood_ratios_and_restarts():
    # Doubling the odds turns a risk of 1/5 into 1/3.
    event, none = log((1 / 3) / (1 / 5)), log((2 / 3) / (4 / 5))
    chart = cusum([0, 1, 0, 1, 1, 1], [0.2] * 6, limit=1.2)
    assert chart.values == pytest.approx([0, event, event + none, 2 * event + none, 3 * event + none, event])
    assert chart.signals.tolist() == [False, False, False, False, True, False]


def test_the_cusum_refuses_a_risk_that_is_not_one():
    with pytest.raises(InputError):
        cusum([1], [1.5])


@pytest.mark.parametrize("confidence", [0.95, 0.998])
def test_funnel_limits_cut_off_the_stated_mid_p_tails(confidence):
    lower, upper = funnel_limits(40, confidence)
    for curve, tail in ((lower, (1 - confidence) / 2), (upper, (1 + confidence) / 2)):
        counts = np.round(curve.ratio * curve.predicted)
        assert poisson.cdf(counts, curve.predicted) - poisson.pmf(
            counts, curve.predicted
        ) / 2 == pytest.approx(tail)
        assert curve.predicted.max() > 40
