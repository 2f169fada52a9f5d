"""Markets in which symbols stop trading, and start again."""

import pandas as pd

from . import smooth_market


def halting_market(seed=0):
    """A coin that trades every day, beside three stocks. Row numbers are calendar days.

    GONE has no bar for 80 days and comes back 40% lower. STILL is suspended with a volume of 0.
    THIN's volumes are smaller than ordinary orders.
    """
    frame = smooth_market(260, ("COIN", "GONE", "STILL", "THIN"), seed, freq="D")
    day, symbol = frame.groupby("symbol").cumcount(), frame["symbol"]
    prices = ["open", "high", "low", "close"]
    frame["volume"] = frame["volume"] * symbol.map({"THIN": 0.02}).fillna(1000)
    frame.loc[(symbol == "GONE") & (day >= 200), prices] *= 0.6
    suspended = (symbol == "STILL") & (day.between(110, 130) | (day % 17 == 0) & (day > 0))
    frame.loc[suspended, "volume"] = 0.0
    weekend = (symbol != "COIN") & (pd.DatetimeIndex(frame["time"]).day_of_week >= 5)
    return frame[~(weekend | (symbol == "GONE") & day.between(120, 199))]
