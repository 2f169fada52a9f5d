import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import spearmanr

from barstep.engine.synthetic import SIGNALS, planted_market
from barstep.workflows import BarstepError, feature_matrix, features
from support import smooth_market
from support.browser import row
from support.commands import barstep, succeeds

SYMBOLS = [f"S{number:02}" for number in range(12)]
START, END = "2020-02-03", "2021-06-30"
RETURN = "return(window=3)"


def wide(frame, column):
    return frame.pivot(index="time", columns="symbol", values=column)


def columns(*names):
    return [{"column": name} for name in names]


@pytest.fixture(scope="module")
def frame():
    """`mine` has ties and blanks."""
    frame = smooth_market(500, SYMBOLS)
    blank = np.random.default_rng(1).random(len(frame)) < 0.15
    return frame.assign(mine=frame["mine"].round(1).mask(blank))


@pytest.fixture(scope="module")
def experiment(frame, tmp_path_factory):
    """S00 leaves the universe after 2020, and S01 joins it."""
    spells = {"S00": "2020-01-01,2020-12-31", "S01": "2021-01-01,"}
    lines = [f"{symbol},{spells.get(symbol, '2020-01-01,')}" for symbol in SYMBOLS]
    members = tmp_path_factory.mktemp("universe") / "members.csv"
    members.write_text("\n".join(["symbol,start,end", *lines]))
    return {
        "data": frame,
        "universe": {"members": str(members)},
        "train": {"start": START, "end": END},
        "features": [{"name": "return", "window": 3}, *columns("mine"), "market_return"],
    }


@pytest.fixture(scope="module")
def report(experiment):
    return features(experiment)


@pytest.fixture(scope="module")
def by_pandas(frame):
    """The features and the 5-bar return, wherever an order could be placed and filled."""
    opens, closes = wide(frame, "open")[:END], wide(frame, "close")[:END]
    sample = opens.notna()
    sample.loc["2020-12-31":, "S00"] = sample.loc[:"2020-12-31", "S01"] = False
    tables = {
        RETURN: closes.pct_change(3),
        "column(mine)": wide(frame, "mine")[:END],
        "later": opens.shift(-6) / opens.shift(-1) - 1,
    }
    return {name: table.where(sample)[START:].iloc[:-1] for name, table in tables.items()}


def scores_across(table):
    return (2 * table.rank(axis=1) - 1).div(table.count(axis=1), axis=0) - 1


def scores_so_far(table):
    return (2 * table.expanding().rank() - 1) / table.expanding().count() - 1


@pytest.mark.parametrize("label", [RETURN, "column(mine)"])
def test_across_symbols_it_is_the_mean_of_spearmans_correlation(report, by_pandas, label):
    values, later = by_pandas[label], by_pandas["later"].dropna(how="all")
    daily = pd.Series(
        {
            time: spearmanr(values.loc[time], returns, nan_policy="omit").statistic
            for time, returns in later.iterrows()
            if values.loc[time].count() >= 5
        }
    )
    key = "across_symbols", 5, label
    assert report.table.loc[key, "correlation"] == approx(daily.mean())
    yearly = daily.groupby(daily.index.year).mean()
    assert report.by_year.loc[key].to_dict() == approx(yearly.to_dict())


def test_quantile_returns_turnover_and_overlap_match_pandas(report, by_pandas):
    scores, later = scores_across(by_pandas[RETURN]), by_pandas["later"]
    found = report.table.loc["across_symbols", 5, RETURN]
    fifths = (
        by_pandas[RETURN]
        .rank(axis=1)
        .replace(dict(enumerate([1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 5], 1)))
    )
    # On the last day of 2020 there are only ten.
    fifths.loc["2020-12-31"] = np.ceil(by_pandas[RETURN].loc["2020-12-31"].rank() / 2)
    excess = later.sub(later.mean(axis=1), axis=0).stack().groupby(fifths.stack()).mean()
    assert found.filter(like="quantile").tolist() == approx(excess.tolist())

    held = scores.abs() + scores.shift().abs()
    assert found["turnover"] == approx(scores.diff().abs().sum().sum() / held.sum().sum())
    overlap = scores.stack().corr(scores_across(by_pandas["column(mine)"]).stack())
    assert report.overlap["across_symbols"].loc[RETURN, "column(mine)"] == approx(overlap, abs=1e-3)
    closest = report.figures["views"]["across_symbols"][0]["closest"]
    assert closest == [{"feature": "column(mine)", "correlation": approx(overlap, abs=1e-3)}]


def test_over_time_values_are_ranked_backwards_and_returns_forwards(report, by_pandas):
    later = scores_so_far(by_pandas["later"][::-1])[::-1]
    scores = scores_so_far(by_pandas[RETURN]).where(later.notna())

    def mean(table):
        return table.mean(axis=1).mean()

    expected = mean(scores * later) / np.sqrt(mean(scores**2) * mean(later**2))
    assert report.table.loc[("over_time", 5, RETURN), "correlation"] == approx(expected)


def test_nothing_after_the_training_dates_or_outside_the_universe_counts(experiment, frame, report):
    prices = ["open", "high", "low", "close"]
    changed, later = frame.copy(), frame["time"] > END
    changed.loc[later, prices] *= np.random.default_rng(0).uniform(0.9, 1.1, (later.sum(), 1))
    changed.loc[later | (frame["symbol"] == "S00") & (frame["time"] > "2021"), "mine"] = 9.0
    assert features(experiment | {"data": changed}).figures == report.figures


def test_the_matrix_has_the_members_unscaled_values(experiment, frame):
    matrix = feature_matrix(experiment)
    assert list(matrix) == [RETURN, "column(mine)", "market_return(window=1)"]
    expected = wide(frame, "close").pct_change(3)[START:END]
    expected.loc["2021":, "S00"] = expected.loc[:"2020", "S01"] = np.nan
    assert len(matrix) == expected.count().sum()
    np.testing.assert_allclose(matrix[RETURN].unstack(), expected, atol=1e-7)
    whole = feature_matrix(experiment, overrides={"train.end": "latest"})
    assert whole.index[-1] == (frame["time"].max(), "S11")


def marked(report):
    table = report.table
    return {(view, label) for view, _, label in table.index[table["significant"]]}


@pytest.mark.parametrize(
    ("symbols", "edge", "views"),
    [
        (30, 0.001, {"across_symbols", "over_time"}),
        (3, 0.003, {"over_time"}),
        (1, 0.005, {"over_time"}),
    ],
)
def test_a_planted_signal_is_marked_and_its_decoys_are_not(symbols, edge, views):
    found = features({"data": planted_market(symbols, 2000, edge), "features": columns(*SIGNALS)})
    assert set(found.figures["views"]) == views
    assert marked(found) == {(view, "column(signal)") for view in views}
    signal = found.table.xs("column(signal)", level="feature")
    assert (signal["quantile_5"] > signal["quantile_1"]).all()
    assert found.figures["chance"]["expected_below_level"] == approx(0.05 * 4 * 3 * len(views))


@pytest.mark.parametrize("view", ["over_time", "across_symbols"])
def test_each_view_finds_only_its_own_kind_of_signal(view):
    """One times the whole market. The other tells symbols apart, and never changes."""
    frame, random = planted_market(20, 1500, edge=0), np.random.default_rng(0)
    shape = (1500, 1) if view == "over_time" else (1, 20)
    signal = pd.DataFrame(np.broadcast_to(random.normal(size=shape), (1500, 20)))
    closes = wide(frame, "close") * np.exp(0.002 * signal.shift(2).fillna(0).cumsum().to_numpy())
    data = frame[["time", "symbol"]].assign(
        close=closes.to_numpy().ravel(), mine=signal.to_numpy().ravel(), flat=1.0
    )
    requests = [{"column": "mine", "trusted": True}, {"column": "flat"}]
    found = features({"data": data, "features": requests}, horizons=[1])
    assert marked(found) == {(view, "column(mine)")}
    assert found.figures["not_measured"] == ["column(flat)"]


def test_a_market_wide_feature_is_measured_against_the_mean_return():
    frame, shocks = planted_market(10, 1500, edge=0), np.random.default_rng(0).normal(0, 0.01, 1502)
    closes = wide(frame, "close").mul(np.exp((shocks[2:] - 0.5 * shocks[:-2]).cumsum()), axis=0)
    data = frame[["time", "symbol"]].assign(close=closes.to_numpy().ravel())
    found = features({"data": data, "features": ["market_return"]}, horizons=[1])
    market = closes.pct_change().mean(axis=1).iloc[:1125]
    expected = market.corr(market.shift(-2), method="spearman")
    assert expected < -0.25
    assert found.table["correlation"].to_dict() == {
        ("over_time", 1, "market_return(window=1)"): approx(expected, abs=0.02)
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizons": [0]}, "whole numbers of bars"),
        ({"horizons": [2.5]}, "whole numbers of bars"),
        ({"horizons": []}, "whole numbers of bars"),
        ({"horizons": [200]}, "a horizon of 200 needs over 400 bars"),
        ({"overrides": {"features": []}}, "has no features"),
        ({"overrides": {"features": [{"name": "return", "window": 450}]}}, "Too little history"),
    ],
)
def test_a_mistake_gets_its_cause_and_leaves_no_page(experiment, options, message):
    with pytest.raises(BarstepError, match=message):
        features(experiment, page := Path(experiment["universe"]["members"] + ".html"), **options)
    assert not page.exists()


def test_the_page_shows_the_figures_on_a_phone_and_keeps_text_as_text(frame, tmp_path, show):
    name = "<b>" + "long" * 30
    requests = [{"name": "return", "window": 3}, *columns(name)]
    data = frame.rename(columns={"mine": name})
    report = features({"data": data, "features": requests}, tmp_path / "features.html")
    page = show(report.page)
    page.set_viewport_size({"width": 360, "height": 740})
    entry = page.locator("#across_symbols details").filter(
        has=page.locator("summary", has_text=RETURN)
    )
    entry.locator("summary").click()
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
    assert page.locator("b").count() == 0
    yearly = report.by_year.xs(RETURN, level="feature").loc["across_symbols"][2020]
    assert row(page, "[open] .years", "2020") == [f"{value:+.3f}" for value in yearly]


def test_the_command_prints_tables_or_json_without_torch_and_keeps_a_page(frame, tmp_path):
    frame.to_parquet(tmp_path / "bars.parquet")
    (tmp_path / "e.yaml").write_text("data: bars.parquet\nfeatures: [return]")
    command = "features", "e.yaml", "--out=page.html", "--horizon=10", "--horizon=2"
    first = barstep(tmp_path, *command, "--json", python=["-X", "importtime"])
    assert "torch" not in first.stderr
    figures = json.loads(first.stdout)
    assert (figures["horizons"], figures["report"]) == ([2, 10], "page.html")

    refused = barstep(tmp_path, *command)
    assert (refused.returncode, "--force" in refused.stderr) == (2, True)
    text = succeeds(tmp_path, *command, "--force")
    assert f"{figures['views']['over_time'][0]['horizons'][1]['correlation']:+.3f}" in text
    assert "Chance alone would give 0.2 on average" in text
