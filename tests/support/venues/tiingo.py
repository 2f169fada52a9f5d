"""Tiingo's daily and IEX prices."""

import pandas as pd

from .market import FIELDS
from .server import KEY, Refusal, Server


class TiingoServer(Server):
    venue = "tiingo"

    def route(self, request):
        if request.headers.get("Authorization") != f"Token {KEY}":
            raise Refusal(403, {"detail": "Invalid token."})
        if self.strikes("quota"):
            return {"detail": "Error: You have run over your hourly request allocation."}
        if (symbol := request.path.split("/")[-2]) not in self.market.tables:
            raise Refusal(404, {"detail": f"Error: Ticker '{symbol}' not found"})
        first, last = (
            pd.Timestamp(request.query[key]).timestamp() for key in ("startDate", "endDate")
        )
        rows, adjusted = (
            self.bars(symbol, first, last + 86_399, basis) for basis in ("raw", "all")
        )
        return [
            {"date": f"{pd.Timestamp(row[0], unit='s').isoformat()}.000Z"}
            | dict(zip(FIELDS, row[1:], strict=True))
            | ({"adjClose": twin[4]} if "daily" in request.path else {})
            for row, twin in zip(rows, adjusted, strict=True)
        ][-10_000:]
