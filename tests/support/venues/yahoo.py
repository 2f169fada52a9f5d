"""Yahoo's chart API. It has no specification: this is what yfinance reads."""

from .market import FIELDS
from .server import Refusal, Server


class YahooServer(Server):
    venue = "simulated"

    def route(self, request):
        if "/chart/" not in request.path:
            return "crumb"
        if (symbol := request.path.rsplit("/", 1)[1]) not in self.market.tables:
            error = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
            raise Refusal(404, {"chart": {"result": None, "error": error}})
        first = int(request.query.get("period1", self.now - 7 * 86_400))
        rows, adjusted = (self.bars(symbol, first, self.now, basis) for basis in ("split", "all"))
        table = self.market.tables[symbol]
        opens = dict(zip(table["stamp"].tolist(), table["begins"].tolist(), strict=True))
        splits = {
            str(opens[day]): {"date": opens[day], "numerator": ratio, "denominator": 1}
            for name, day, ratio in self.market.splits()
            if name == symbol and first <= day and opens[day] <= self.now
        }
        quote = {name: [row[at] for row in rows] for at, name in enumerate(FIELDS, 1)}
        result = {
            "meta": {
                "currency": "USD",
                "symbol": symbol,
                "instrumentType": "EQUITY",
                "exchangeTimezoneName": "America/New_York",
                "priceHint": 2,
                "validRanges": ["1d", "5d", "max"],
            },
            "timestamp": [opens[row[0]] for row in rows],
            "events": {"splits": splits} if splits else {},
            "indicators": {"quote": [quote], "adjclose": [{"adjclose": [r[4] for r in adjusted]}]},
        }
        return {"chart": {"result": [result], "error": None}}
