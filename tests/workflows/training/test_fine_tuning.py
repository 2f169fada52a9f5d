"""A fine-tuning follows each setting that it is given, and inherits the others."""

import pytest

from barstep.engine.errors import FeatureError, SettingsError
from barstep.workflows import backtest, train
from support import smooth_market

MARKET = smooth_market(500)
BASE = {"data": MARKET, "features": [{"name": "return", "window": 2}]}
BASE["learner"] = {"steps": 300, "checkpoints": 1}


def child_of(parent, **changes):
    learner = BASE["learner"] | {"start_from": str(parent.path)}
    experiment = {"data": MARKET, "learner": learner} | changes
    return train(experiment, parent.path.with_name("child.zip"), force=True)


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    return train(BASE | {"symbols": ["A", "B"]}, tmp_path_factory.mktemp("parent") / "p.zip")


@pytest.mark.parametrize("symbols", [None, ["A"], ["B", "C"], ["C", "D"], ["A", "B", "C", "D"]])
def test_it_learns_on_the_symbols_that_it_is_given_and_trades_those(parent, symbols):
    child = child_of(parent, symbols=symbols)
    traded = backtest(child, MARKET, engine="replay").settings["symbols"]
    assert list(child.setup.symbols) == traded == (symbols or ["A", "B"])


def test_a_flat_policy_cannot_change_its_symbols(tmp_path):
    flat = {"symbols": ["A", "B"], "learner.layout": "flat"}
    parent = train(BASE, tmp_path / "p.zip", overrides=flat)
    assert child_of(parent, symbols=["B", "A"]).setup.symbols == ("A", "B")
    for symbols in (["A"], ["A", "B", "C"]):
        with pytest.raises(SettingsError, match="flat policy for exactly A, B"):
            child_of(parent, symbols=symbols)


def test_it_reads_the_bars_as_its_parent_did(tmp_path):
    MARKET[["time", "symbol", "mine"]].to_csv(signal := tmp_path / "signal.csv", index=False)
    read = {"interval": "1w", "rename": {"A": "Z"}, "columns": signal}
    data = MARKET.drop(columns="mine")
    changes = {"data": data, "read": read, "features": [{"column": "mine"}]}
    parent = train(BASE | changes, tmp_path / "p.zip")
    child = child_of(parent, data=data, read={"jumps": "keep"})
    assert child.training.read == parent.training.read.changed(jumps="keep")
    assert child.training.data_hash == parent.training.data_hash


def test_a_column_that_has_come_to_hold_the_future_is_refused(tmp_path):
    parent = train(BASE | {"features": [{"column": "mine"}]}, tmp_path / "p.zip")
    tomorrow = MARKET.groupby("symbol")["close"].shift(-1) / MARKET["close"] - 1
    with pytest.raises(FeatureError, match="looks ahead"):
        child_of(parent, data=MARKET.assign(mine=tomorrow))


def test_a_default_band_follows_the_costs_and_a_chosen_one_stays(parent, tmp_path):
    dearer = {"commission": 0.012, "slippage": 0}  # eight times the default: twice the band
    assert child_of(parent, costs=dearer).setup.action.band == pytest.approx(0.52, abs=0.011)
    assert child_of(parent, action={"band": None}).setup.action.band == 0.26
    chosen = train(BASE | {"action": {"band": 0.1}}, tmp_path / "p.zip")
    assert child_of(chosen, costs=dearer).setup.action.band == 0.1


def test_a_family_of_features_cannot_be_added(parent):
    with pytest.raises(SettingsError, match="features differ"):
        child_of(parent, features=[*BASE["features"], "covariances"])


def test_turbulence_levels_are_not_kept_for_another_measure(parent):
    assert parent.setup.turbulence_levels
    assert not child_of(parent, risk={"turbulence_window": 400}).setup.turbulence_levels
