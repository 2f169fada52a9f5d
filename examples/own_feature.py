"""Train on features of your own, and compare the policy with a baseline."""

from barstep.engine.synthetic import planted_market
from barstep.workflows import backtest, register_feature, report, train

# Any long frame of bars will do. In this artificial one, `signal` predicts the next return.
bars = planted_market(symbols=10, bars=3000, edge=0.001)


@register_feature("smooth_signal")
def smooth_signal(bars, window=3):
    return bars["signal"].rolling(window).mean()


@register_feature("excess_return", scope="panel")
def excess_return(bars, window=20):
    """Each column of `bars` is now a frame of times by symbols."""
    returns = bars["close"] / bars["close"].shift(window) - 1
    return returns.sub(returns.where(bars.members).median(axis=1), axis=0)


features = ["smooth_signal", "excess_return", {"name": "rsi", "cross": "rank"}]
experiment = {"data": bars, "features": features}
policy = train(experiment, "own-feature.zip", force=True)

run = backtest(policy, bars)
held = backtest("buy-and-hold", bars, start=run.metrics["start"])
print(run, held, sep="\n")
print(report(run, held, out="comparison.html", force=True).page)
