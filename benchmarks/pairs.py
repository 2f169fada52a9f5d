"""The cointegration test beside statsmodels, and the bandit beside trying all 3,000 arms.

python benchmarks/pairs.py PATH_TO_ONE_MINUTE_CLOSES
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from statsmodels.tsa.stattools import coint

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from barstep.engine.spreads import cointegration
from barstep.policies.learners.bandit.training import rewards_of, starts_of
from barstep.workflows import load_experiment, read_bars, train
from barstep.workflows.training.preparation import training_data
from support.pairs import pair_market


def against_statsmodels(path):
    closes = read_bars(path).last_close[9:, :2]
    starts = np.random.default_rng(0).integers(len(closes) - 300, size=300)
    results, seconds = [], []
    for test in (cointegration, lambda first, second: coint(first, second)[:2]):
        test(*closes[:300].T)
        started = time.perf_counter()
        results.append([test(*closes[start : start + 300].T) for start in starts])
        seconds.append((time.perf_counter() - started) / len(starts))
    print(
        f"300 bars: {seconds[0] * 1e6:.0f} us against {seconds[1] * 1e6:.0f}, "
        f"{seconds[1] / seconds[0]:.0f}x; they differ by {np.abs(np.subtract(*results)).max():.1e}"
    )


def against_every_arm():
    """Every arm is tried from 30 starts; the best 100 of them, and the bandit's, from 1,000."""
    settings = {"data": pair_market(30_000), "train": {"end": "2100"}, "features": []}
    settings |= {"action": {"type": "pairs"}, "account": {"shorting": True}}
    experiment = load_experiment(settings | {"learner": {"algorithm": "bandit", "layout": "flat"}})
    data = training_data(experiment, 0.0)

    def mean_reward(arm, count):
        starts = np.random.default_rng(count).choice(starts_of(data.market_data, data.learn), count)
        return rewards_of(data.market_data, starts, 0 * starts + arm).mean()

    finalists = np.argsort([mean_reward(arm, 30) for arm in range(3000)])[-100:]
    best = max(mean_reward(arm, 1000) for arm in finalists)
    with tempfile.TemporaryDirectory() as folder:
        chosen = train(experiment, Path(folder) / "p.zip").act(np.zeros((1, 3), np.float32)).item()
    print(
        f"The bandit's arm earns {mean_reward(chosen, 1000) / best:.0%} of the best's {best:.3%}."
    )


if __name__ == "__main__":
    against_statsmodels(sys.argv[1])
    against_every_arm()
