"""On random walks, about one p-value in twenty must be below 0.05."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from barstep.engine.research.significance import t_test
from barstep.engine.research.views import AcrossSymbols, OverTime

BARS, MARKETS = 1000, 300


def test_without_overlap_it_is_near_students_t():
    series = np.random.default_rng(0).normal(0.02, 1, 200_000)
    assert t_test(series, 1)[0] == pytest.approx(stats.ttest_1samp(series, 0).statistic, rel=0.06)


def test_a_series_of_a_few_horizons_gets_no_t_statistic():
    assert t_test(np.arange(100.0), 20) == (None, None)


@pytest.mark.parametrize(("view", "symbols"), [(OverTime, 1), (AcrossSymbols, 6)])
@pytest.mark.parametrize("window", [5, 250, None], ids=["return-5", "return-250", "price"])
def test_features_of_a_random_walk_pass_by_chance_only(view, symbols, window):
    random, cells = np.random.default_rng(0), []
    for _ in range(MARKETS):
        prices = pd.DataFrame(random.normal(0.05, 1, (BARS, symbols)).cumsum(axis=0))
        returns = {h: prices.diff(h).shift(-1 - h).to_numpy().copy() for h in (1, 20)}
        measured = view(returns, np.zeros(BARS, int))
        values = (prices.diff(window) if window else prices).to_numpy().copy()
        cells.append(measured.measure(measured.scores(values))["horizons"])
    for at_horizon in zip(*cells, strict=True):
        assert 0.015 < np.mean([cell["p"] < 0.05 for cell in at_horizon]) < 0.09
        assert abs(np.mean([cell["t"] for cell in at_horizon])) < 0.25
