"""Which files a policy reads beside its bars, wherever it and they have gone."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from barstep.engine.errors import DataError
from barstep.workflows import backtest, inspect, load_policy, train, tune
from barstep.workflows.sessions import paper, read_session, swap
from support import QUICK, smooth_market
from support.sessions import assert_same_orders, busy_file, table
from support.tampering import in_manifest, rewritten

MARKET = smooth_market(200, "AB")
PRICES, NEGATED = MARKET.drop(columns="mine"), MARKET.assign(mine=-MARKET["mine"])
FEATURES, END = [{"column": "mine"}], "2020-07-31"
DISTANT = "is read from where it was in training"


def write_signal(path, market):
    path.parent.mkdir(parents=True, exist_ok=True)
    market[["time", "symbol", "mine"]].to_csv(path, index=False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Its policy reads `data/signal.csv` and `data/vix.csv`."""
    monkeypatch.chdir(tmp_path)
    write_signal(signal := tmp_path / "project" / "data" / "signal.csv", MARKET)
    PRICES.to_csv(signal.with_name("prices.csv"), index=False)
    vix = PRICES[PRICES["symbol"] == "A"][["time", "close"]]
    vix.to_csv(signal.with_name("vix.csv"), index=False)
    settings = {
        "read": {"columns": "project/data/signal.csv"},
        "risk": {"turbulence_series": "project/data/vix.csv"},
    }
    busy_file(Path("project/models/p.zip"), PRICES, END, 0, [0, 1], features=FEATURES, **settings)
    return tmp_path / "project"


@pytest.fixture
def expected(project):
    """Runs on bars that hold the column: as in training, and negated."""
    runs = [run_of(project / "models" / "p.zip", market) for market in (MARKET, NEGATED)]
    assert abs(runs[0].metrics["total_return"] - runs[1].metrics["total_return"]) > 0.01
    return runs


def run_of(policy, data=PRICES, **options):
    return backtest(policy, data, engine="replay", **options)


def assert_same(run, expected, distant=0):
    np.testing.assert_allclose(run.equity["equity"], expected.equity["equity"], rtol=1e-6)
    assert sum(DISTANT in line for line in run.metrics["warnings"]) == distant


@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_a_project_that_is_copied_or_moved_reads_its_own_files(project, expected, carry):
    assert_same(run_of(project / "models" / "p.zip"), expected[0])
    carry(project, copy := project.parent / "deeper" / "copy")
    write_signal(copy / "data" / "signal.csv", NEGATED)
    assert_same(run_of(copy / "models" / "p.zip"), expected[1])
    facts = inspect(copy / "models" / "p.zip")
    assert facts["training"]["read"]["columns"] == [str(copy / "data" / "signal.csv")]
    assert facts["risk"]["turbulence_series"] == str(copy / "data" / "vix.csv")


def test_a_policy_that_goes_alone_reads_the_originals_and_says_so(project, expected):
    assert_same(run_of(shutil.copy(project / "models" / "p.zip", "alone.zip")), expected[0])
    Path("far/away").mkdir(parents=True)
    assert_same(run_of(shutil.move("alone.zip", "far/away")), expected[0], distant=2)


def test_so_does_one_of_an_earlier_format(project, expected):
    earlier = in_manifest(lambda manifest: manifest["training"].pop("folder"))
    policy = load_policy(project / "models" / "p.zip")
    assert_same(run_of(rewritten(policy, project, *earlier)), expected[0])
    copy = shutil.copytree(project, Path("copy"))
    assert_same(run_of(copy / "p.zip"), expected[0], distant=2)


def test_a_named_file_wins_over_the_data_and_the_data_over_the_remembered_file(project, expected):
    policy, signal = project / "models" / "p.zip", project / "data" / "signal.csv"
    assert_same(run_of(policy, NEGATED, overrides={"read.columns": signal}), expected[0])
    signal.unlink()
    assert_same(run_of(policy, NEGATED), expected[1])
    with pytest.raises(DataError, match=r"No such file.*signal\.csv.*no mine"):
        run_of(policy)
    write_signal(Path("other.csv"), NEGATED)
    assert_same(run_of(policy, overrides={"read.columns": "other.csv"}), expected[1])


def test_the_remembered_file_fills_in_a_symbol_that_the_data_lacks(project):
    policy, is_a = project / "models" / "p.zip", MARKET["symbol"] == "A"
    mixed = MARKET.assign(mine=NEGATED["mine"].where(is_a, MARKET["mine"]))
    assert_same(run_of(policy, NEGATED.assign(mine=NEGATED["mine"][is_a])), run_of(policy, mixed))


def test_training_takes_the_column_that_a_backtest_of_the_same_data_will(project):
    experiment = {"data": MARKET.assign(mine=MARKET["mine"] + 100), "features": FEATURES}
    experiment |= {"read": {"columns": "project/data/signal.csv"}, "learner": QUICK}
    policy = train(experiment, "project/trained.zip")
    assert policy.setup.features[0].mean == pytest.approx(100, abs=0.5)
    assert any("has its own mine" in line for line in policy.training.data_warnings)
    copy = shutil.copytree(project, project.with_name("copy"))
    assert load_policy(copy / "trained.zip").training.read.columns == (f"{copy}/data/signal.csv",)


def test_the_policies_of_a_search_follow_a_copy_even_if_it_was_forced(project):
    write_signal(project / "long.csv", market := smooth_market(400, "AB"))
    experiment = {"data": market.drop(columns="mine"), "features": FEATURES}
    experiment |= {"read": {"columns": "project/long.csv"}, "validation": {"folds": 1, "seeds": 1}}
    experiment["learner"] = {"steps": 300, "checkpoints": 1}
    experiment["tune"] = {"trials": 1, "search": {"learner.cost_aversion": [1, 2]}}
    for force in (False, True):
        tune(experiment, project / "tuned", workers=1, report=False, force=force)
    copy = shutil.copytree(project, project.with_name("copy"))
    for name in ("policy.zip", "policies/fold-1-seed-0.zip"):
        assert load_policy(copy / "tuned" / name).training.read.columns == (f"{copy}/long.csv",)


def test_a_session_reads_what_a_backtest_does(project, expected):
    copy = shutil.copytree(project, Path("copy"))
    write_signal(copy / "data" / "signal.csv", NEGATED)
    paper(copy / "models" / "p.zip", "of-copy", replay=PRICES, end="2020-08-31")
    paper(None, "of-copy", replay=PRICES)
    assert_same_orders(Path("of-copy"), expected[1])
    named = {"read.columns": "project/data/signal.csv"}
    paper(copy / "models" / "p.zip", "named", replay=NEGATED, overrides=named)
    assert_same_orders(Path("named"), expected[0])
    (project / "data" / "signal.csv").unlink()
    paper(project / "models" / "p.zip", "of-data", replay=NEGATED)
    assert_same_orders(Path("of-data"), expected[1])


@pytest.mark.parametrize("named", [{}, {"read.columns": "project/data/signal.csv"}])
def test_a_session_moves_with_its_project(project, expected, named):
    policy, prices = project / "models" / "p.zip", project / "data" / "prices.csv"
    paper(policy, project / "session", replay=prices, end="2020-08-31", overrides=named)
    session = project.rename("moved") / "session"
    paper(None, session)
    assert_same_orders(session, expected[0])
    assert not table(session, "SELECT * FROM events")["text"].str.contains(DISTANT).any()


def test_each_policy_in_a_swap_reads_its_own_file(project):
    copy = shutil.copytree(project, Path("copy"))
    write_signal(copy / "data" / "signal.csv", NEGATED)
    first, second = (folder / "models" / "p.zip" for folder in (project, copy))
    spliced = pd.concat([MARKET[MARKET["time"] < "2020-09"], NEGATED[NEGATED["time"] >= "2020-09"]])
    run = backtest(first, PRICES, swaps={"2020-09-01": second})
    assert_same(run, run_of(first, spliced))
    paper(first, session := Path("session"), replay=PRICES, end="2020-08-31")
    swap(session, second, replay=PRICES)
    paper(None, session, replay=PRICES)
    assert_same_orders(session, run)
    assert read_session(session).metrics["drift"]["total"] == pytest.approx(0, abs=0.01)
