"""The venues, and the vendors of bars. A client library is imported only when it is needed."""

from collections.abc import Mapping, Sequence
from typing import Literal, get_args

from ...engine.calendars.calendar import DAY, interval_name
from ...engine.data.symbols import pair
from ...engine.errors import SettingsError, VenueError, listed, suggest
from ..network.access import Access
from ..network.clock import Clock
from .contract import Instrument, Vendor, Venue

VenueName = Literal["simulated", "binance", "alpaca"]


def open_venue(name: str, access: Access, clock: Clock) -> Venue | None:
    """None for the simulated venue, whose fills are local."""
    if name not in get_args(VenueName):
        raise SettingsError(f"Unknown venue '{name}'. {suggest(name, get_args(VenueName))}")
    if name == "binance":
        from .binance import Binance

        return Binance(access, clock)
    if name == "alpaca":
        from .alpaca import Alpaca

        return Alpaca(access, clock)
    return None


def open_vendor(
    venue: str, symbols: Sequence[str], seconds: int, dividends: bool, access: Access, clock: Clock
) -> Vendor:
    """The bars that go with a venue. Prices are adjusted for splits, and for `dividends` if so."""
    if seconds > DAY:
        raise VenueError(
            f"Live bars are a day long at most, not {interval_name(seconds)}. Use --replay."
        )
    coins = _are_coins(symbols)
    if venue == "alpaca":
        from ..vendors.alpaca import AlpacaBars

        return AlpacaBars(seconds, coins, dividends, access, clock)
    if venue == "binance" or coins:
        from ..vendors.binance import BinanceBars

        return BinanceBars(seconds, access, clock)
    from ..vendors.yahoo import YahooBars

    return YahooBars(seconds, dividends, access)


def checked_listings(
    venue: Venue, symbols: Sequence[str], known: Mapping[str, Instrument] | None = None
) -> dict[str, Instrument]:
    """A listing for every symbol, all different and all in one currency.

    One that is `known` from before may since have been delisted, and must not stop a restart.
    """
    _are_coins(symbols)
    found = {**(known or {}), **venue.listings(symbols)}
    listings = {symbol: found[symbol] for symbol in symbols if symbol in found}
    if unknown := [symbol for symbol in symbols if symbol not in listings]:
        raise VenueError(
            f"{venue.title} does not list {listed(unknown)}. Choose others with --symbols."
        )
    if len(quotes := sorted({listing.quote for listing in listings.values()})) > 1:
        raise VenueError(f"A session has one currency, but its symbols use {listed(quotes)}.")
    codes = [listing.code for listing in listings.values()]
    if twins := [symbol for symbol in symbols if codes.count(listings[symbol].code) > 1]:
        raise VenueError(f"{listed(twins)} are the same thing on {venue.title}. Keep one of each.")
    return listings


def _are_coins(symbols: Sequence[str]) -> bool:
    coins = [symbol for symbol in symbols if pair(symbol)]
    if coins and len(coins) < len(symbols):
        raise VenueError(
            f"A session trades stocks or coins, which keep different hours, but {listed(coins)} "
            f"read as coins and {listed(sorted(set(symbols) - set(coins)))} as stocks."
        )
    return bool(coins)
