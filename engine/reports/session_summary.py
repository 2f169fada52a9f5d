"""A session's status as text, for the terminal and the dashboard alike."""

from collections.abc import Mapping
from typing import Any

from .summary import Table

Status = Mapping[str, Any]


def state(status: Status) -> str:
    where = "replayed bars" if status["replay"] else status["venue"]
    latest = f"to {status['last_bar']}" if status["last_bar"] else "so far"
    return (
        f"{status['state'].title()}. {status['policy'] or 'Your own strategy'} on {where}: "
        f"{status['bars']:,} bars of {status['interval']} {latest}."
    )


def account_table(status: Status) -> Table:
    risk = status["risk"]
    return [
        ["Equity", "Cash", "Return", "Drawdown", "Turbulence", "Risk halt"],
        [
            f"{status['equity']:,.2f}",
            f"{status['cash']:,.2f}",
            f"{status['total_return']:.2%}",
            f"{risk['drawdown']:.2%}",
            "n/a" if risk["turbulence"] is None else f"{risk['turbulence']:.2f}",
            risk["halt"],
        ],
    ]


def detail_tables(status: Status) -> dict[str, Table]:
    """Tables by heading. One with no rows still has its header."""
    tables = {}
    if comparison := status["shadow"]:
        tables["Champion against challenger"] = [
            [f"{comparison['bars']:,} bars", "Policy", "Return", "Max drawdown"],
            *(
                [
                    role,
                    result["policy"],
                    f"{result['total_return']:.2%}",
                    f"{result['max_drawdown']:.2%}",
                ]
                for role, result in comparison.items()
                if role != "bars"
            ),
        ]
    tables["Holdings"] = [
        ["Symbol", "Quantity", "Entry price", "Last close", "Weight"],
        *(
            [
                holding["symbol"],
                *map(_number, (holding["quantity"], holding["entry"], holding["price"])),
                f"{holding['weight']:.1%}",
            ]
            for holding in status["holdings"]
        ),
    ]
    tables["Orders"] = [
        ["Decided on", "Symbol", "Kind", "Quantity", "Filled", "Price", "Outcome", "Policy"],
        *(
            [
                order["bar"] or "",
                order["symbol"],
                order["kind"],
                *map(_number, (order["quantity"], order["filled"], order["price"])),
                "open" if order["is_open"] else order["outcome"],
                (order["policy"] or "")[:8],
            ]
            for order in status["orders"]
        ),
    ]
    tables["Events"] = [
        ["Time", "What happened"],
        *([event["time"], event["text"]] for event in status["events"]),
    ]
    return tables


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.7g}"
