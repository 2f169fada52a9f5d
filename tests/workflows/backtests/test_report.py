"""The pages, as a real browser shows them."""

import pandas as pd
import pytest

from barstep.engine.errors import OutputError
from barstep.workflows import backtest, report
from support import FREE, panel, smooth_market
from support.browser import row


def number(text):
    return float(text.strip("%").replace(",", ""))


def test_the_tearsheet_agrees_with_the_metrics(show, policy, prices, tmp_path):
    overrides = {"risk.turbulence": 0.95, "report.risk_free": 0.02}
    metrics = backtest(
        policy, prices, tmp_path / "run", start="2020-12", overrides=overrides
    ).metrics
    page = show(tmp_path / "run" / "tearsheet.html")
    assert page.inner_text("h1") == "policy (in-sample)"
    sections = ["Allocation", "Turnover and costs", "Trades", "Turbulence", "Symbols"]
    assert page.locator("h2").all_inner_texts()[:5] == sections
    assert page.locator(".quantstats svg").count() >= 12
    elapsed = pd.Timestamp(metrics["end"]) - pd.Timestamp(metrics["start"])
    periods = (metrics["bars"] - 1) / (elapsed.days / 365)
    assert f"annualised at {periods:.1f} a year. Risk-free rate 2.00%" in page.inner_text("body")
    assert row(page, ".symbols", "D (settled)")
    for ours, theirs, key, scale in [
        ("Total return", "Cumulative Return", "total_return", 100),
        ("CAGR", "CAGR", "cagr", 100),
        ("Max drawdown", "Max Drawdown", "max_drawdown", 100),
        ("Sharpe", "Sharpe", "sharpe", 1),
    ]:
        expected = [metrics[key] * scale, metrics["benchmark"][key] * scale]
        assert [number(cell) for cell in row(page, ".figures", ours)[::2]] == pytest.approx(
            expected, abs=0.051
        )
        assert [number(cell) for cell in row(page, ".quantstats", theirs)[::-1]] == pytest.approx(
            expected, abs=0.006
        )
    profits = [number(row(page, ".symbols", symbol)[-1]) for symbol in "ABCD"]
    assert sum(profits) == pytest.approx(metrics["final_equity"] - 100_000, abs=2)


def test_hourly_runs_hand_quantstats_daily_returns(show, tmp_path):
    run = backtest("equal-weight", smooth_market(500, freq="h"), tmp_path / "run", engine="replay")
    page = show(tmp_path / "run" / "tearsheet.html")
    assert "annualised at 8,760 a year" in page.inner_text("body")
    assert number(row(page, ".quantstats", "CAGR")[-1]) == pytest.approx(
        run.metrics["cagr"] * 100, abs=0.006
    )


@pytest.mark.parametrize("closes", [[100, 100, 90, 75] + [80] * days for days in (1, 5, 40)])
def test_a_short_run_shows_its_drawdown(show, tmp_path, closes):
    backtest("buy-and-hold", panel(A=closes), tmp_path / "run", overrides={"costs": FREE})
    page = show(tmp_path / "run" / "tearsheet.html")
    assert row(page, ".figures", "Max drawdown")[0] == "-25.0%"
    if len(closes) > 5:
        assert number(row(page, ".quantstats", "Max Drawdown")[-1]) == -25


def test_symbols_and_names_stay_text(show, tmp_path):
    names = ["<img src=x>", "$\\frac$", "_{{7*7}}"]
    run = backtest("equal-weight", smooth_market(4, names), tmp_path / "<b>run")
    page = show(tmp_path / "<b>run" / "tearsheet.html")
    assert set(names) == set(page.locator(".symbols td:first-child").all_inner_texts())
    assert set(names) < set(page.locator("svg text").all_text_contents())
    page = show(report(tmp_path / "<b>run", run, out=tmp_path / "both.html").page)
    assert page.locator("th").all_inner_texts() == ["", "<b>run", "equal-weight"]


def test_a_comparison_labels_overlap_and_unlike_dates(show, policy, prices, tmp_path):
    runs = [backtest(policy, prices, start=start, engine="replay") for start in ("2020-06", "2021")]
    page = show(report(*runs, out=tmp_path / "both.html").page)
    assert page.locator("th").all_inner_texts() == ["", "policy (in-sample)", "policy 2"]
    assert row(page, ".figures", "Sharpe") == [f"{run.metrics['sharpe']:.2f}" for run in runs]
    assert "not like for like" in page.inner_text("body")


def test_a_tearsheet_can_be_made_later_from_the_folder_alone(tmp_path):
    backtest("equal-weight", smooth_market(4), tmp_path / "run", report=False)
    assert "Allocation" in report(tmp_path / "run").page.read_text()
    (tmp_path / "run" / "equity.csv").write_text("time\n")
    with pytest.raises(OutputError, match="is damaged"):
        report(tmp_path / "run")
