"""Qlib's side, with the settings of its own benchmark of LightGBM on Alpha158."""

import logging
import os
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import worker
from worker import CASH, COMMISSION, CSI300, PRICE_LIMIT, TESTED_FROM, TESTED_TO, cpu_seconds

FOLDER, INDEX = Path("qlib_data"), "SH000300"
LIGHTGBM = {
    "loss": "mse",
    "colsample_bytree": 0.8879,
    "learning_rate": 0.2,
    "subsample": 0.8789,
    "lambda_l1": 205.6999,
    "lambda_l2": 580.9768,
    "max_depth": 8,
    "num_leaves": 210,
    "num_threads": 1,
}
SEGMENTS = {
    "train": ("2010-01-01", "2014-12-31"),
    "valid": ("2015-01-01", worker.TRAINED_TO),
    "test": (TESTED_FROM, TESTED_TO),
}
ALL_DATES = (SEGMENTS["train"][0], TESTED_TO)


def files():
    """The bars and members in Qlib's format: adjusted prices, and no bar in a suspension."""
    bars = pd.read_parquet(CSI300 / "bars.parquet").query("volume > 0")
    days = pd.DatetimeIndex(bars["time"].unique()).sort_values()
    for symbol, frame in bars.groupby("symbol"):
        factor = frame["adj_close"] / frame["close"]
        fields = frame[["open", "high", "low", "close"]].mul(factor, axis=0)
        fields["gap"] = fields["open"] / fields["close"].shift() - 1
        fields = fields.assign(volume=frame["volume"] / factor, factor=factor)
        _write_fields(symbol, fields.set_axis(frame["time"]), days)
    index = pd.read_parquet(CSI300 / "index.parquet").set_index("time")
    _write_fields(INDEX, index[["close"]], days)

    members = pd.read_csv(CSI300 / "members.csv").fillna({"end": TESTED_TO})
    tables = {
        "instruments/csi300.txt": members[members["symbol"].isin(bars["symbol"].unique())],
        "instruments/all.txt": bars.groupby("symbol")["time"].agg(["min", "max"]).reset_index(),
        "calendars/day.txt": days.to_series(),
        # Its backtest asks when the last day ends.
        "calendars/day_future.txt": days.union([days[-1] + pd.offsets.BDay()]).to_series(),
    }
    for name, table in tables.items():
        (FOLDER / name).parent.mkdir(exist_ok=True)
        table.to_csv(FOLDER / name, sep="\t", header=False, index=False)
    yield {}


def _write_fields(symbol, fields, days):
    """Each file holds the number of the symbol's first day, and then a value for each day."""
    (folder := FOLDER / "features" / symbol.lower()).mkdir(parents=True, exist_ok=True)
    first, last = days.searchsorted(fields.index[[0, -1]])
    for name, values in fields.reindex(days[first : last + 1]).items():
        np.r_[first, values].astype("<f4").tofile(folder / f"{name}.day.bin")


def _start():
    """With no Redis cache, no MLflow telemetry, and its records in the race's folder."""
    switches = ("MLFLOW_DISABLE_TELEMETRY", "MLFLOW_ALLOW_FILE_STORE", "TQDM_DISABLE")
    os.environ |= dict.fromkeys(switches, "1")
    import qlib
    from qlib.workflow.recorder import MLflowRecorder

    MLflowRecorder._log_uncommitted_code = lambda _: None  # It runs git, outside any repository.
    caches = dict.fromkeys(("expression_cache", "dataset_cache"))
    qlib.init(provider_uri=FOLDER, region="cn", kernels=1, logging_level=logging.ERROR, **caches)


def broad():
    """One round only, since it remembers what it has computed."""
    _start()
    from qlib.contrib.data.handler import Alpha158
    from qlib.data import D

    expressions = Alpha158(init_data=False).get_feature_config()[0]
    started = cpu_seconds()
    table = D.features(D.instruments("csi300"), expressions, *ALL_DATES)
    yield {"seconds": cpu_seconds() - started, "features": table.shape[1]}


def stocks():
    """Each round is a seed. Alpha158 is computed once, and its time counts in every round."""
    _start()
    from qlib.contrib.data.handler import Alpha158
    from qlib.contrib.model.gbdt import LGBModel
    from qlib.data.dataset import DatasetH

    dataset = DatasetH(Alpha158("csi300", *ALL_DATES), SEGMENTS)
    shared = cpu_seconds()
    for seed in count():
        started, model = cpu_seconds(), LGBModel(seed=seed, **LIGHTGBM)
        model.fit(dataset)
        positions = _backtest(model.predict(dataset))
        seconds = shared + cpu_seconds() - started
        _save_choices(positions, f"qlib_{seed}")
        yield {"seconds": seconds}


def _backtest(scores):
    """Its position at each close. The limit is judged at the open, where the orders fill."""
    from qlib.contrib.evaluate import backtest_daily
    from qlib.contrib.strategy import TopkDropoutStrategy

    strategy = TopkDropoutStrategy(
        signal=scores, topk=50, n_drop=5, forbid_all_trade_at_limit=False
    )
    exchange = {
        "codes": "all",
        "deal_price": "open",
        "limit_threshold": (f"$gap >= {PRICE_LIMIT}", f"$gap <= -{PRICE_LIMIT}"),
        "open_cost": COMMISSION,
        "close_cost": COMMISSION,
        "min_cost": 0,
    }
    return backtest_daily(
        TESTED_FROM, TESTED_TO, strategy, account=CASH, benchmark=INDEX, exchange_kwargs=exchange
    )[1]


def _save_choices(positions, name):
    """The shares held at each close, and the equity."""
    shares = pd.DataFrame({day: held.get_stock_amount_dict() for day, held in positions.items()}).T
    np.savez(
        name,
        times=shares.index.to_numpy(),
        symbols=shares.columns.to_numpy(str),
        shares=shares.fillna(0).to_numpy(float),
        equity=[held.calculate_value() for held in positions.values()],
    )


if __name__ == "__main__":
    worker.serve(files, broad, stocks)
