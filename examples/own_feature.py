"""Train on a feature of your own, and compare the policy with a baseline."""

from barstep.engine.synthetic import planted_market
from barstep.workflows import backtest, register_feature, report, train

# Any long frame of bars will do. In this artificial one, `signal` predicts the next return.
bars = planted_market(symbols=10, bars=3000, edge=0.001)


@register_feature("smooth_signal")
def smooth_signal(bars, window=3):
    return bars["signal"].rolling(window).mean()


experiment = {"data": bars, "features": ["smooth_signal", "rsi"]}
policy = train(experiment, "own-feature.zip", force=True)

run = backtest(policy, bars)
held = backtest("buy-and-hold", bars, start=run.metrics["start"])
print(run, held, sep="\n")
print(report(run, held, out="comparison.html", force=True).page)
