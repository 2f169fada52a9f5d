# A bandit that sets up a pairs trade on one-minute closes. barstep data pairs ranks the pairs.
# Train it with: barstep train $name --out policy.zip

data: $data
symbols: [JNJ, PG]
train: {end: 2018-05-28}
features: []  # add some, such as [market_volatility], for a contextual bandit

action:
  type: pairs
  arms:  # every combination is one arm: 3,000
    history: [60, 120, 180, 240, 300, 360, 420, 480, 540, 600]  # bars to test and fit on
    window: [120, 240, 360, 480, 600, 720, 840, 960, 1080, 1200]  # bars to trade for
    entry: [1, 2, 3, 4, 5]  # the spread's z-score
    stop: [1, 1.5, 2]  # standard deviations beyond the entry
    confidence: [0.9, 0.95]
account: {shorting: true}
costs: {commission: 0.001, slippage: 0}

learner:
  algorithm: bandit
  layout: flat
  options: {exploration: boltzmann}  # or epsilon-greedy, greedy, random
