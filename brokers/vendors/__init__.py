"""The registry of vendors of bars. A vendor's client library is imported only when it is opened.

To add one, write a class that follows `contract.Vendor`, and give it an entry in `VENDORS`.
"""

from pkgutil import resolve_name
from typing import NamedTuple

from ..network.access import Access
from ..network.clock import Clock
from .contract import BarSpec, Vendor


class VendorEntry(NamedTuple):
    """A vendor, as far as it is known before its module is imported.

    factory: `module:name` of its class, which takes a `BarSpec`, an `Access` and a `Clock`.
    feeds: the values of `access.feed` that it understands.
    """

    factory: str
    feeds: tuple[str, ...] = ()


VENDORS = {
    "binance": VendorEntry(f"{__name__}.binance:BinanceBars"),
    "alpaca": VendorEntry(f"{__name__}.alpaca:AlpacaBars", feeds=("sip", "iex")),
    "yahoo": VendorEntry(f"{__name__}.yahoo:YahooBars"),
    "tiingo": VendorEntry(f"{__name__}.tiingo:TiingoBars"),
}


def open_vendor(name: str, spec: BarSpec, access: Access, clock: Clock) -> Vendor:
    return resolve_name(VENDORS[name].factory)(spec, access, clock)
