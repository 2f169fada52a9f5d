"""Rivals share the account's terms, and a judged policy's file trades as it was judged."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from barstep.engine.errors import OutputError, SettingsError
from barstep.workflows import backtest, load_policy, train, tune, validate
from barstep.workflows.validation import study

BRIEF = {"validation": {"folds": 1, "seeds": 1}, "learner.steps": 2000}


@pytest.mark.parametrize(
    "search, key",
    [
        ({"costs.commission": {"low": 0, "high": 0.001}}, "costs.commission"),
        ({"costs": [{}, {"slippage": 0}]}, "costs.slippage"),
        ({"costs.borrow": [0.01, 0]}, "costs.borrow"),
        ({"costs.volume_limit": [1]}, "costs.volume_limit"),
        ({"account.cash": {"low": 1000, "high": 100_000}}, "account.cash"),
        ({"account": [{"shorting": True, "lot_size": 1}]}, "account.lot_size"),
        ({"account.min_notional.S000": [5]}, "account.min_notional"),
        ({"account.settle_after_days": [5]}, "account.settle_after_days"),
    ],
)
def test_a_search_cannot_vary_what_the_account_pays_or_can_fill(planted, search, key):
    with pytest.raises(SettingsError, match=f"changes {key} from"):
        tune(planted | {"tune": {"search": search}}, "out")
    assert not Path("out").exists()


def test_nor_can_it_inherit_lower_costs_from_a_policy_to_fine_tune(planted):
    free = {"costs.commission": 0, "train.end": "2000", "learner.steps": 300}
    train(planted, "free.zip", overrides=free)
    search = {"learner.start_from": ["free.zip"]}
    with pytest.raises(SettingsError, match=r"changes costs\.commission from 0\.001 to 0"):
        tune(planted | {"tune": {"search": search}}, "out")


def test_nor_can_it_win_with_a_policy_that_has_seen_the_test_dates(planted):
    train(planted, "seen.zip", overrides={"train.end": "latest", "learner.steps": 300})
    search = {"tune": {"trials": 2, "search": {"learner.start_from": ["seen.zip"]}}}
    result = tune(planted | search, "out", overrides=BRIEF, workers=1, report=False)
    assert "dates overlap" in result.figures["search"]["trials"][1]["failure"]


def test_a_candidate_cannot_have_an_account_of_its_own_but_may_short(planted):
    with pytest.raises(SettingsError, match=r"The candidate rich changes account\.cash"):
        validate(planted, overrides={"validation.candidates.rich": {"account.cash": 1e9}})
    changes = BRIEF | {"validation.candidates.short": {"account.shorting": True}}
    assert list(validate(planted, overrides=changes, workers=1).figures["candidates"]) == ["short"]


@pytest.fixture
def from_files(planted):
    """It needs renaming, an adjusted split, a column file, a turbulence file and some symbols."""
    data = planted["data"].copy()
    split = (data["symbol"] == "S001") & (data["time"] >= "2003-02-03")
    data.loc[split, ["open", "high", "low", "close"]] /= 4
    data.loc[split, "volume"] *= 4
    data[["time", "symbol", "signal"]].replace("S000", "FIRST").to_csv("signal.csv", index=False)
    data.drop(columns="signal").to_csv("bars.csv", index=False)
    days = pd.Index(data["time"].unique(), name="date")
    fear = np.random.default_rng(0).uniform(20, 22, len(days))
    pd.Series(fear, days, name="close").to_csv("fear.csv")
    return planted | {
        "data": "bars.csv",
        "read": {"rename": {"S000": "FIRST"}, "jumps": "adjust", "columns": ["signal.csv"]},
        "symbols": ["FIRST", "S001", "S002", "S003"],
        "risk": {"turbulence": 0.95, "turbulence_series": "fear.csv"},
    }


def assert_trades_as_judged(policies, result, monkeypatch):
    here = Path.cwd()
    monkeypatch.chdir(here.parent)
    for policy in policies:
        run = backtest(
            here / policy, here / "bars.csv", start=result.figures["start"], engine="replay"
        )
        assert run.metrics["halted_bars"] > 0
        assert run.metrics["fills"] > 20
        np.testing.assert_allclose(run.equity["equity"], result.equity["seed 0"], rtol=1e-9)
        assert load_policy(here / policy).setup.left_out == ("S004", "S005")


@pytest.mark.parametrize("layout", ["per-symbol", "flat"])
def test_a_folds_file_trades_in_a_backtest_as_it_did_in_validation(from_files, layout, monkeypatch):
    changes = BRIEF | {"learner.layout": layout}
    result = validate(from_files, "out", overrides=changes, workers=1, report=False)
    assert_trades_as_judged(["out/policies/fold-1-seed-0.zip"], result, monkeypatch)


def test_so_do_the_files_of_a_search(from_files, monkeypatch):
    result = tune(from_files, "out", overrides=BRIEF | {"tune.trials": 1}, workers=1, report=False)
    policies = ["out/policies/fold-1-seed-0.zip", "out/policy.zip"]
    assert_trades_as_judged(policies, result, monkeypatch)


def test_so_does_a_fold_that_inherits_it_all_from_a_policy_to_fine_tune(from_files, monkeypatch):
    train(from_files, "parent.zip", overrides={"train.end": "2000", "learner.steps": 2000})
    child = {"data": "bars.csv", "learner": {"start_from": "parent.zip"}}
    result = validate(child, "out", overrides=BRIEF, workers=1, report=False)
    assert_trades_as_judged(["out/policies/fold-1-seed-0.zip"], result, monkeypatch)


def test_unfinished_work_of_an_earlier_format_is_not_resumed(planted, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(study, "FORMAT_VERSION", "")  # Format 1 hashed no version.
        validate(planted, "out", overrides=BRIEF, workers=1, report=False)
    assert json.loads(Path("out/validation.json").read_text())["format_version"] == 2
    Path("out/validation.json").unlink()
    with pytest.raises(OutputError, match="another version of barstep"):
        validate(planted, "out", overrides=BRIEF, workers=1)
