# A barstep experiment. Only `data` is required; a commented line shows a default or an example.
# Train it with: barstep train $name --out policy.zip

data: $data  # a file, folder or glob, relative to this file
# symbols: [AAPL, MSFT]  # default: all in the data
# In place of a path: data: {source: yahoo, symbols: [AAPL, MSFT], start: 2010}
# read: {interval: 1w, fundamentals: edgar}  # `barstep data show` says how the data is read

train:  # both ends are included; with no end, the last quarter of the bars stays unseen
  start: $start
  end: $end

features:  # also any `ta` indicator (rsi, {name: macd, window_slow: 30}) or {column: my_signal}
$features

action:
  type: weights  # or shares, cash, discrete
  # concentration: 4  # the largest holding, as a multiple of equal weight
  # band: 0.25  # skip trades below this share of a holding; the default depends on costs

account:
  cash: 100000
  # lot_size: 1  # default: fractions
  # shorting: false

costs:  # fractions of the value traded
  commission: 0.001
  slippage: 0.0005
  # volume_limit: 0.1  # the largest fill, as a share of the bar's volume; default: all

risk:
  turbulence: $turbulence  # go to cash above this quantile of the training dates; null: never
  # max_weight: 0.2
  # max_drawdown: 0.3

learner:
  seed: 0
  # algorithm: direct  # or ppo, a2c, ddpg, td3, sac, dqn
  # cost_aversion: 1.5  # learn as if trading cost this many times as much
  # For Stable-Baselines3. With any of these, or another action type, the default is ppo:
  # sparsity: 0.45  # drops little-used features; a lower value trades more, on noise too
  # layout: per-symbol  # or flat
  # reward: return  # or value, log_return, sharpe, sortino
  # steps: 100000  # bars, summed over accounts; the default depends on algorithm and symbols
  # options: {learning_rate: 0.001}  # passed to Stable-Baselines3

# validation: {folds: 5, seeds: 3}  # for barstep validate and barstep tune
