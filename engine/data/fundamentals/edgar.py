"""The SEC's company facts."""

from collections.abc import Iterator
from datetime import date
from typing import Any

from .facts import BALANCES, Fact

# Companies change tags over the years. The best comes first.
_TAGS = {
    "assets": "Assets",
    "current_assets": "AssetsCurrent",
    "cash": "CashAndCashEquivalentsAtCarryingValue Cash",
    "securities": "MarketableSecuritiesCurrent ShortTermInvestments "
    "AvailableForSaleSecuritiesCurrent AvailableForSaleSecuritiesDebtSecuritiesCurrent",
    "receivables": "AccountsReceivableNetCurrent ReceivablesNetCurrent",
    "inventory": "InventoryNet",
    "liabilities": "Liabilities",
    "current_liabilities": "LiabilitiesCurrent",
    "payables": "AccountsPayableCurrent AccountsPayableTradeCurrent",
    "equity": "StockholdersEquity "
    "StockholdersEquityIncludingPortionAttributableToNoncontrollingInterest",
    "shares": "CommonStockSharesOutstanding",
    "revenue": "Revenues RevenueFromContractWithCustomerExcludingAssessedTax SalesRevenueNet "
    "RevenueFromContractWithCustomerIncludingAssessedTax RevenuesNetOfInterestExpense",
    "cost_of_revenue": "CostOfRevenue CostOfGoodsAndServicesSold CostOfGoodsSold",
    "operating_income": "OperatingIncomeLoss",
    "net_income": "NetIncomeLoss ProfitLoss",
    "dividends_paid": "PaymentsOfDividendsCommonStock PaymentsOfDividends",
    "diluted_shares": "WeightedAverageNumberOfDilutedSharesOutstanding",
    "eps": "EarningsPerShareDiluted EarningsPerShareBasicAndDiluted",
    "dividend_per_share": "CommonStockDividendsPerShareDeclared "
    "CommonStockDividendsPerShareCashPaid",
}


def edgar_facts(company: dict[str, Any]) -> Iterator[Fact]:
    """`fy`, `fp` and `frame` describe filings, not periods, and are not used."""
    periods: dict[str, date] = {}  # that each filing reports on
    for item, tags in _TAGS.items():
        for rank, tag in enumerate(tags.split()):
            for row in _rows(company, "us-gaap", tag):
                end, filed = date.fromisoformat(row["end"]), date.fromisoformat(row["filed"])
                start = date.fromisoformat(row["start"]) if "start" in row else None
                if (start is None) == (item in BALANCES) and end <= filed:
                    yield Fact(item, start, end, row["val"], filed, rank)
                    if item == "assets":
                        periods[row["accn"]] = max(end, periods.get(row["accn"], end))
    # The count on a filing's cover is a few weeks younger than its balance sheet.
    for row in _rows(company, "dei", "EntityCommonStockSharesOutstanding"):
        if end := periods.get(row["accn"]):
            yield Fact("cover_shares", None, end, row["val"], date.fromisoformat(row["filed"]))


def _rows(company: dict[str, Any], group: str, tag: str) -> list[dict[str, Any]]:
    units = company["facts"].get(group, {}).get(tag, {}).get("units", {})
    return max(units.values(), key=len, default=[])
