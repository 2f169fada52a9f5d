"""The headline figures as text, for the terminal and the pages alike."""

from collections.abc import Mapping, Sequence
from typing import Any

Table = list[list[str]]

_HEADLINES = (
    ("Total return", "total_return", ".1%"),
    ("CAGR", "cagr", ".1%"),
    ("Volatility", "volatility", ".1%"),
    ("Sharpe", "sharpe", ".2f"),
    ("Sortino", "sortino", ".2f"),
    ("Max drawdown", "max_drawdown", ".1%"),
    ("Annual alpha", "alpha", "+.1%"),
    ("Beta", "beta", ".2f"),
    ("Mean net exposure", "net_exposure", ".0%"),
    ("Mean gross exposure", "exposure", ".0%"),
    ("Annual turnover", "turnover", ".0%"),
    ("Annual costs", "cost_per_year", ".2%"),
    ("Fills", "fills", ",d"),
)
_TRADES = (
    ("Fills", "fills", ",d"),
    ("Mean fill", "mean_fill", ",.2f"),
    ("Round trips closed", "round_trips", ",d"),
    ("Win rate", "win_rate", ".1%"),
    ("Mean win", "mean_win", ",.2f"),
    ("Mean loss", "mean_loss", ",.2f"),
    ("Profit factor", "profit_factor", ".2f"),
    ("Mean days held", "mean_days_held", ".1f"),
    ("Commission paid", "commission_paid", ",.2f"),
    ("Slippage paid", "slippage_paid", ",.2f"),
    ("Borrow fees paid", "borrow_paid", ",.2f"),
)
_IF_ANY = (
    ("Net interest paid", "interest_paid", ",.2f"),
    ("Net funding paid", "funding_paid", ",.2f"),
    ("Stops reached", "stops", ",d"),
    ("Liquidations", "liquidations", ",d"),
)
_DRIFT = (
    ("Prices", "price"),
    ("Fees", "fees"),
    ("Interest, funding and borrow fees", "financing"),
    ("Missed orders", "missed_orders"),
    ("Dividends", "dividends"),
    ("Later decisions that differed", "knock_on"),
    ("Total", "total"),
)


def _cell(figures: Mapping[str, Any], key: str, form: str) -> str:
    if key not in figures:
        return ""
    return "n/a" if figures[key] is None else format(figures[key], form)


def headline_table(columns: Mapping[str, Mapping[str, Any]]) -> Table:
    """A header, then a row for each figure, with a column for each set of figures."""
    return [["", *columns]] + [
        [label, *(_cell(figures, key, form) for figures in columns.values())]
        for label, key, form in _HEADLINES
    ]


def run_table(metrics: Mapping[str, Any], title: str) -> Table:
    columns = {title: metrics}
    if "without_control" in metrics:
        columns["no turbulence control"] = metrics["without_control"]
    return headline_table(
        columns | {f"benchmark: {metrics['benchmark']['name']}": metrics["benchmark"]}
    )


def drift_table(metrics: Mapping[str, Any]) -> Table:
    drift, start = metrics["drift"], metrics["initial_cash"]
    return [["Session minus backtest", "In cash", "Share of starting equity"]] + [
        [label, f"{drift[key]:+,.2f}", f"{drift[key] / start:+.3%}"]
        for label, key in _DRIFT
        if key in drift
    ]


def trade_table(metrics: Mapping[str, Any]) -> Table:
    rows = [*_TRADES, *(row for row in _IF_ANY if metrics.get(row[1]))]
    return [[label, _cell(metrics, key, form)] for label, key, form in rows]


def conventions(metrics: Mapping[str, Any]) -> str:
    """The dates and conventions behind the figures."""
    periods = round(metrics["periods_per_year"], 1)
    return (
        f"{metrics['start']} to {metrics['end']}, both included: {metrics['bars']:,} bars of "
        f"{metrics['interval']}, annualised at {periods:,.10g} a year. "
        f"Risk-free rate {metrics['risk_free']:.2%}. Prices: {metrics['price_basis']}."
    )


def verdict(metrics: Mapping[str, Any]) -> str:
    """The verdict on a run's alpha, with its reason."""
    if "verdict" not in metrics:
        return "This run is from an earlier barstep, and has no verdict. Run it again to get one."
    text = f"{metrics['verdict'].capitalize()}. {metrics['reason']}"
    if metrics["verdict"] == "edge":
        return f"{text} One run does not show that the edge will last."
    return text


def comparability(runs: Sequence[Mapping[str, Any]]) -> str:
    """A caution if these runs' figures do not cover the same bars."""
    if len({(metrics["start"], metrics["end"], metrics["interval"]) for metrics in runs}) == 1:
        return ""
    return "These runs cover different bars, so their figures are not like for like."
