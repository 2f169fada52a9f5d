"""The regression behind alpha, against statsmodels and against known error rates."""

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx

from barstep.engine.validation.alpha import regress, running_hedge


def t_of(daily):
    return daily.mean() / daily.std() * np.sqrt(len(daily))


def test_alpha_and_its_error_are_those_of_least_squares_with_a_beta_for_each_fold():
    random = np.random.default_rng(1000)
    market, first = random.normal(0.01, 0.01, 400), np.arange(400) < 150
    returns = 0.001 + np.where(first, 1.2, -0.5) * market + random.normal(0, 0.002, 400)
    fit = regress(returns, market[:, None], [slice(0, 150), slice(150, 400)])
    design = np.c_[np.ones(400), market * first, market * ~first]
    expected = sm.OLS(returns, design).fit(cov_type="HC2")
    assert [fit.hedged.mean(), fit.beta[0], fit.beta[-1]] == approx(expected.params)
    assert fit.estimates.mean() == approx(expected.params[0])
    assert fit.estimates.std() / 20 == approx(expected.bse[0], rel=1e-3)
    # The market's mean is as large as its deviation, so beta's error doubles the variance.
    assert fit.estimates.var() == approx(2 * fit.hedged.var(), rel=0.2)


@pytest.mark.parametrize("difference", [0.0, 1e-12, 1e-6, 0.01])
@pytest.mark.parametrize("share", [0.0, 0.4, 1.0])
def test_a_mix_of_the_baselines_has_no_alpha_however_alike_they_are(difference, share):
    random = np.random.default_rng(1000)
    market = random.normal(0.001, 0.01, 500)
    drifted = market + difference * random.normal(0.3, 1, 500)
    returns = -0.7 * (share * drifted + (1 - share) * market)
    fit = regress(returns, np.c_[market, drifted], [slice(0, 500)])
    assert fit.estimates == approx(0, abs=1e-9)
    assert fit.beta == approx(-0.7)


def test_a_neutral_book_is_not_charged_for_resembling_the_gap_between_baselines():
    random = np.random.default_rng(1000)
    market, book = random.normal(0, 0.01, 1000), random.normal(0.0005, 0.003, 1000)
    fit = regress(book, np.c_[market, market + book / 5], [slice(0, 1000)])
    assert fit.hedged.mean() == approx(book.mean(), rel=0.05)


@pytest.mark.parametrize("days", [-3, -1, 1, 4, 10])
def test_beta_is_found_in_leads_and_lags(days):
    random = np.random.default_rng(1000)
    market = random.normal(0.001, 0.01, 3000)
    stale = np.mean([np.roll(market, np.sign(days) * day) for day in range(abs(days) + 1)], axis=0)
    returns = stale + random.normal(0, 0.002, 3000)
    assert sm.OLS(returns, sm.add_constant(market)).fit().tvalues[0] > 4
    fit = regress(returns, market[:, None], [slice(0, 3000)])
    assert abs(t_of(fit.estimates)) < 2
    assert fit.beta[0] == approx(1, abs=0.15)


def test_buying_after_falls_fools_a_beta_fitted_in_hindsight_but_not_a_running_one():
    random, folds = np.random.default_rng(1000), [slice(at, at + 100) for at in range(0, 500, 100)]
    in_hindsight, running = [], []
    for _ in range(100):
        market = random.normal(0, 0.01, 500)
        weights = 0.5 - 3 * np.convolve(market, np.r_[0, np.ones(60)])[:500]
        in_hindsight.append(t_of(regress(weights * market, market[:, None], folds).estimates))
        running.append(t_of(running_hedge(weights * market, market, weights, folds)))
    assert np.mean(in_hindsight) > 1.5
    assert abs(np.mean(running)) < 0.3  # three standard errors
