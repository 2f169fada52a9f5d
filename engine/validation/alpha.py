"""An account's daily returns, less the part that the baselines' returns explain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A stale price follows the market late, so beta may lie in these spans of days before and after.
_SPANS = ((1, 1), (2, 5), (6, 20))
_PRIOR_DAYS = 5  # the weight of the net exposure in a running beta
_RANK = 1e-9  # a regressor this much smaller than the others is round-off


class Fit(NamedTuple):
    """Each array has a value for each day. The mean of `hedged` and of `estimates` is the alpha.

    estimates: each day's pull on the intercept. Resampling them allows for the error in beta, as
        fitting each resample again would.
    beta: to the baselines together, with its leads and lags.
    drift: the part of the return that comes from holding the later baselines and not the first.
    """

    hedged: np.ndarray
    estimates: np.ndarray
    beta: np.ndarray
    drift: np.ndarray


def regress(returns: np.ndarray, baselines: np.ndarray, stretches: Sequence[slice]) -> Fit:
    """Least squares with one intercept, and slopes that each of `stretches` has to itself.

    returns: (days,). baselines: (days, baselines), of which the first is the market.
    """
    days, market = len(returns), baselines[:, 0]
    drift, spreads = np.zeros(days), []
    for stretch in stretches:
        drift[stretch], free = _drift(returns[stretch], baselines[stretch])
        spreads.append(free)
    rest = returns - drift
    factors = _with_leads_and_lags(rest, market, stretches)
    designs = [np.c_[factors[s], free] for s, free in zip(stretches, spreads, strict=True)]
    inverses = [np.linalg.pinv(design, rcond=_RANK) for design in designs]

    def unexplained(values: np.ndarray) -> np.ndarray:
        parts = zip(stretches, designs, inverses, strict=True)
        return values - np.concatenate([x @ (inverse @ values[s]) for s, x, inverse in parts])

    # Frisch and Waugh: the intercept is the slope on what the regressors leave of a constant.
    constant = unexplained(np.ones(days))
    size = constant @ constant
    weights = constant / size if size > _RANK else np.zeros(days)
    alpha = weights @ rest
    residuals = unexplained(rest - alpha)
    leverage = weights * constant + np.concatenate(
        [np.vecdot(x, inverse.T) for x, inverse in zip(designs, inverses, strict=True)]
    )
    # A fitted residual is smaller than the true error, by as much as its day has leverage.
    pulls = days * weights * residuals / np.sqrt(np.maximum(1 - leverage, _RANK))
    beta = np.zeros(days)
    for stretch, inverse in zip(stretches, inverses, strict=True):
        beta[stretch] = (inverse @ (rest[stretch] - alpha))[: factors.shape[1]].sum()
    return Fit(alpha + residuals, alpha + pulls - pulls.mean(), beta, drift)


def running_hedge(
    returns: np.ndarray, market: np.ndarray, exposure: np.ndarray, stretches: Sequence[slice]
) -> np.ndarray:
    """The returns less the market's, at a beta that is fitted to each stretch's earlier days.

    A beta that is fitted in hindsight flatters whoever buys after a fall, even on a random walk
    (Stambaugh's bias). This one cannot. `exposure` is the net exposure before each day.
    """
    prior = _PRIOR_DAYS * max(market.var(), _RANK**2)
    beta = np.zeros(len(returns))
    for stretch in stretches:
        products, squares = (
            np.r_[0.0, np.cumsum(market[stretch] * values[stretch])[:-1]]
            for values in (returns, market)
        )
        beta[stretch] = (products + prior * exposure[stretch]) / (squares + prior)
    return returns - beta * market


def slope(returns: np.ndarray, market: np.ndarray) -> float | None:
    """The plain beta, or None if the market does not move."""
    if len(market) < 3 or market.std() < _RANK:
        return None
    return float(np.cov(returns, market)[0, 1] / market.var(ddof=1))


def _drift(returns: np.ndarray, baselines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the other baselines add to the market, and their spreads whose weights are not bound.

    Each may take over any part of the beta, but no more. Baselines differ little, so an unbound
    fit would make a long-short portfolio of past winners out of them, and charge a neutral
    account for it.
    """
    market, spreads = baselines[:, 0], baselines[:, 1:] - baselines[:, :1]
    fitted = _fitted(returns, np.c_[market, spreads])[0]
    weights = np.clip(fitted[1:], min(fitted[0], 0.0), max(fitted[0], 0.0))
    return spreads @ weights, spreads[:, weights == fitted[1:]]


def _with_leads_and_lags(
    returns: np.ndarray, market: np.ndarray, stretches: Sequence[slice]
) -> np.ndarray:
    """The market, and its means over as many of `_SPANS` as Akaike's criterion finds useful."""
    days, reach = len(market), _SPANS[-1][1]
    padded, columns = np.pad(market, reach), [market]
    for near, far in _SPANS:
        for side in (-1, 1):
            starts = (reach + side * distance for distance in range(near, far + 1))
            columns.append(np.mean([padded[start : start + days] for start in starts], axis=0))

    def criterion(factors: np.ndarray) -> float:
        total, terms = 0.0, factors.shape[1] + 2  # with the intercept and the variance
        for stretch in stretches:
            if (count := len(returns[stretch])) <= terms + 1:
                return np.inf
            variance = _fitted(returns[stretch], factors[stretch])[1].var()
            total += count * (np.log(variance + _RANK**2) + 2 * terms / (count - terms - 1))
        return total

    table = np.column_stack(columns)
    return min((table[:, :width] for width in range(1, len(columns) + 1, 2)), key=criterion)


def _fitted(returns: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and the residuals, of a fit with an intercept."""
    returns, factors = returns - returns.mean(), factors - factors.mean(axis=0)
    slopes = np.linalg.lstsq(factors, returns, rcond=_RANK)[0]
    return slopes, returns - factors @ slopes
