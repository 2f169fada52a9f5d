"""Alpha Vantage's statements. Only its earnings reply says when they were published."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from .facts import Fact

# Not `reportedEPS`, which is restated for later splits.
_FIELDS = {
    "assets": "totalAssets",
    "current_assets": "totalCurrentAssets",
    "cash": "cashAndCashEquivalentsAtCarryingValue",
    "securities": "shortTermInvestments",
    "receivables": "currentNetReceivables",
    "inventory": "inventory",
    "liabilities": "totalLiabilities",
    "current_liabilities": "totalCurrentLiabilities",
    "payables": "currentAccountsPayable",
    "equity": "totalShareholderEquity",
    "shares": "commonStockSharesOutstanding",
    "revenue": "totalRevenue",
    "cost_of_revenue": "costofGoodsAndServicesSold costOfRevenue",
    "operating_income": "operatingIncome",
    "net_income": "netIncome",
    "dividends_paid": "dividendPayoutCommonStock dividendPayout",
}
_SAME_QUARTER = timedelta(20)  # Its period ends are rounded to month ends, but not always.


def alpha_vantage_facts(replies: list[dict[str, Any]], lag: timedelta) -> Iterator[Fact]:
    """All the replies about one company."""
    releases = [
        (date.fromisoformat(row["fiscalDateEnding"]), date.fromisoformat(row["reportedDate"]))
        for reply in replies
        for row in reply.get("quarterlyEarnings", ())
        if row.get("reportedDate", "None") != "None"
    ]
    for report in (report for reply in replies for report in reply.get("quarterlyReports", ())):
        end = date.fromisoformat(report["fiscalDateEnding"])
        days = (
            day
            for quarter_end, day in releases
            if abs(quarter_end - end) <= _SAME_QUARTER and day > end
        )
        published = max(days, default=end + lag)
        for item, fields in _FIELDS.items():
            for rank, field in enumerate(fields.split()):
                if report.get(field) not in (None, "None", ""):
                    yield Fact(item, None, end, float(report[field]), published, rank)
