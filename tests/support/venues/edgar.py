"""The SEC's list of tickers, and its company facts."""

from .server import Refusal, Server


class EdgarServer(Server):
    def __init__(self, companies, clock):
        super().__init__(None, clock)
        self.companies = companies

    def route(self, request):
        if "@" not in request.headers.get("User-Agent", ""):
            raise Refusal(403, "<html>Your Request Originates from an Undeclared Automated Tool")
        self.limit_rate("requests", 10, 1)
        if request.path == "/files/company_tickers.json":
            rows = ({"cik_str": c["cik"], "ticker": symbol} for symbol, c in self.companies.items())
            return dict(enumerate(rows))
        for company in self.companies.values():
            if request.path == f"/api/xbrl/companyfacts/CIK{company['cik']:010}.json":
                return company
        raise Refusal(404, "<Error>NoSuchKey</Error>")
