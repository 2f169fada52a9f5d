"""A fault in the data refuses a run that would read it, and no other."""

import numpy as np
import pytest

from barstep.engine.errors import DataError, FeatureError
from barstep.workflows import backtest, read_bars, replay, train, tune, validate
from barstep.workflows.sessions import paper
from support import QUICK, smooth_market
from support.sessions import told

MARKET = smooth_market(500)
IS_FAULTY = (MARKET["symbol"] == "B") & (MARKET["time"] == "2020-06-01")
FAULTS = {
    "zero": ({"close": 0.0}, "close is 0"),
    "negative": ({"open": -3.0}, "open is -3"),
    "text": ({"close": "oops"}, "close is 'oops'"),
    "range": ({"high": 0.5}, r"high \(0.5\) is below low"),
    "no adjusted close": ({"adj_close": np.nan}, "no adjusted close"),
}


def with_fault(changes, path):
    frame = MARKET.assign(adj_close=MARKET["close"]).astype(dict.fromkeys(changes, object))
    frame.loc[IS_FAULTY, list(changes)] = list(changes.values())
    frame.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("changes, message", FAULTS.values(), ids=FAULTS)
def test_a_bad_price_refuses_only_a_run_that_reads_it(changes, message, tmp_path):
    path, message = with_fault(changes, tmp_path / "a.csv"), f"row 610: .*{message}"
    with pytest.raises(DataError, match=message):
        read_bars(path)
    for choice in ({}, {"start": "2020-06-01"}, {"end": "2020-06-01"}):
        with pytest.raises(DataError, match=message):
            replay("equal-weight", path, **choice)
    for choice in (
        {"start": "2020-06-02"},
        {"end": "2020-05-29"},
        {"overrides": {"symbols": ["A", "C"]}},
    ):
        found, clean = (replay("equal-weight", data, **choice) for data in (path, MARKET))
        np.testing.assert_allclose(found["equity"], clean["equity"], rtol=1e-9)


@pytest.mark.parametrize("row", [0, 250, -1])
def test_a_bad_price_in_a_lone_symbol_is_not_lost_with_its_row(row):
    frame = MARKET[MARKET["symbol"] == "A"].copy()
    frame.loc[frame.index[row], "close"] = 0.0
    with pytest.raises(DataError, match="close is 0"):
        replay("buy-and-hold", frame)


def test_a_symbol_with_nothing_but_bad_prices_is_not_dropped_in_silence():
    frames = dict(list(MARKET.drop(columns="symbol").groupby(MARKET["symbol"])))
    frames["B"] = frames["B"].assign(close=0.0)
    with pytest.raises(DataError, match="frame of B, row 1: close is 0"):
        replay("equal-weight", frames)
    assert len(replay("equal-weight", frames, overrides={"symbols": ["A"]})) == 500


def test_training_and_replayed_sessions_judge_a_bad_price_by_their_dates(policy, tmp_path):
    path = with_fault({"close": 0.0}, tmp_path / "a.csv")
    experiment = {"data": path, "features": ["return"], "learner": QUICK}
    with pytest.raises(DataError, match="close is 0"):
        train(experiment, tmp_path / "a.zip")
    assert train(experiment | {"train": {"start": "2020-07"}}, tmp_path / "b.zip").setup.symbols
    with pytest.raises(DataError, match="close is 0"):
        paper(policy, tmp_path / "early", replay=path, start="2020-05-01")
    assert paper(policy, tmp_path / "late", replay=path, start="2021-11-01")["bars"] == 22


def test_a_listing_that_opens_at_zero_has_no_open():
    frame = MARKET.copy()
    frame.loc[0, ["open", "low"]] = 0.0
    bars = read_bars(frame)
    assert np.isnan(bars.columns["open"][0, 0])
    assert bars.columns["close"][0, 0] == frame.loc[0, "close"]


ENDING = MARKET.assign(mine=MARKET["mine"].where(MARKET["time"] < "2021-09-01"))
RUNS_OUT = "'mine' runs out: .* from 2021-09-01 to 2021-11-30"


def test_a_column_that_runs_out_refuses_a_backtest(policy):
    for run in (backtest, replay):
        with pytest.raises(DataError, match=RUNS_OUT):
            run(policy, ENDING)
    with pytest.raises(DataError, match=RUNS_OUT):
        backtest(policy, ENDING, swaps={"2021-06-01": policy})
    assert backtest(policy, ENDING, end="2021-08-31").metrics["end"] == "2021-08-31"


def test_a_column_may_end_with_its_policys_term(policy, tmp_path):
    experiment = {"data": MARKET, "train": {"end": 2020}, "features": ["return"], "learner": QUICK}
    successor = train(experiment, tmp_path / "plain.zip")
    assert backtest(policy, ENDING, swaps={"2021-09-01": successor}).metrics["end"] == "2021-11-30"


@pytest.mark.parametrize("command", [validate, tune])
def test_a_column_file_that_runs_out_refuses_a_validation(command, tmp_path):
    ENDING[["time", "symbol", "mine"]].dropna().to_csv(path := tmp_path / "mine.csv", index=False)
    experiment = {
        "data": MARKET.drop(columns="mine"),
        "read": {"columns": path},
        "features": [{"column": "mine"}],
    }
    with pytest.raises(DataError, match="'mine' runs out"):
        command(experiment, tmp_path / "out")


def test_a_session_tells_of_a_column_that_has_run_out(policy, tmp_path):
    paper(policy, tmp_path / "session", replay=ENDING, start="2021-08-02", end="2021-09-20")
    assert (
        sum("'mine' has had no value" in text for text in told(tmp_path / "session", "features"))
        == 1
    )


def test_a_leak_that_begins_after_training_is_refused(policy, tmp_path):
    tomorrow = MARKET.groupby("symbol")["close"].pct_change().shift(-1).fillna(0)
    leaking = MARKET.assign(mine=MARKET["mine"].where(MARKET["time"] < "2021", 50 * tomorrow))
    with pytest.raises(FeatureError, match="looks ahead"):
        backtest(policy, leaking)
    experiment = {"data": leaking, "features": [{"column": "mine"}], "train": {"end": 2020}}
    with pytest.raises(FeatureError, match="looks ahead"):
        validate(experiment | {"validation": {"folds": 1}})
