"""A bar is in-sample if the policy has seen it, or its future."""

import json

import pytest

from barstep.workflows import backtest, replay, report, train
from barstep.workflows.sessions import paper, read_session
from support.sessions import assert_same_orders, busy_file

EARLY = {"start": "2020-04-01", "end": "2020-04-30"}  # 22 weekdays, before C lists


@pytest.fixture(scope="module")
def later(prices, tmp_path_factory):
    path = tmp_path_factory.mktemp("later") / "later.zip"
    return busy_file(path, prices, None, train={"start": "2021-01-01", "end": "2021-12-31"})


def test_a_run_before_the_training_dates_is_labelled(later, prices, tmp_path):
    run = backtest(later, prices, tmp_path / "run", report=False, **EARLY)
    stored = json.loads((tmp_path / "run" / "metrics.json").read_bytes())
    assert (stored["in_sample"], stored["in_sample_bars"]) == (True, 22)
    assert run.title == "later (in-sample)"
    assert list(report(tmp_path / "run", run).runs) == ["run (in-sample)", "later (in-sample)"]
    assert any("has seen its future" in line for line in stored["warnings"])
    marks = replay(later, prices, start="2020-04-01")["in_sample"]
    assert marks[:"2021-12-31"].all()
    assert not marks["2022-01-01":].any()


def test_so_are_the_bars_of_a_successor_that_was_trained_later(later, prices, tmp_path):
    first = busy_file(tmp_path / "first.zip", prices, "2020-09-30")
    run = backtest(first, prices, end="2020-11-30", swaps={"2020-11-02": later})
    assert run.metrics["in_sample_bars"] == 21
    assert run.timeline["in_sample"]["2020-11-02":].all()


@pytest.mark.parametrize("layout", ["per-symbol", "flat"])
def test_a_session_is_reported_before_one_of_its_symbols_lists(
    layout, experiment, prices, tmp_path
):
    policy = train(experiment, tmp_path / "p.zip", overrides={"learner.layout": layout})
    paper(policy, session := tmp_path / "session", replay=prices, **EARLY)
    run, expected = read_session(session), backtest(policy, prices, **EARLY)
    assert run.closes["C"].isna().all()
    assert run.metrics["in_sample_bars"] == 22
    assert run.metrics["drift"]["total"] == pytest.approx(0, abs=0.01)
    assert run.metrics["benchmark"]["total_return"] == pytest.approx(
        expected.metrics["benchmark"]["total_return"]
    )
    assert_same_orders(session, expected)
    assert "in-sample" in report(session).page.read_text()
