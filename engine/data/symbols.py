"""One symbol under the many spellings that files and venues give it."""

import re
from collections.abc import Sequence

DOLLARS = ("USD", "USDT", "USDC")

_QUOTES = "FDUSD|USDT|USDC|USD|BTC|ETH|BNB|EUR|TRY|BRL"
_INTERVAL_ONWARDS = re.compile(r"[-_ .]\d+(S|M|MIN|H|D|W)([-_ .].*)?$")
_PAIR = re.compile(rf"([A-Z0-9]+?)([-_/]?)({_QUOTES})|([A-Z0-9]+)(/)([A-Z0-9]{{3,}})")


def _bare(symbol: str) -> str:
    return _INTERVAL_ONWARDS.sub("", symbol.strip().upper())


def pair(symbol: str) -> tuple[str, str] | None:
    """The coin and the currency it is priced in.

    >>> pair("BTC_USDT-1h"), pair("btcusdt"), pair("ETH/BTC"), pair("AAPL"), pair("ABNB")
    (('BTC', 'USDT'), ('BTC', 'USDT'), ('ETH', 'BTC'), None, None)
    """
    found = _PAIR.fullmatch(bare := _bare(symbol))
    if not found:
        return None
    base, separator, quote = found.groups()[:3] if found[1] else found.groups()[3:]
    # A stock's symbol has at most five letters, and some end in a coin's.
    return (base, quote) if separator or len(bare) > 5 or quote == "USDT" else None


def canonical(symbol: str) -> str:
    """The spelling that all others of a symbol share.

    >>> canonical("BTC_USDT-1h"), canonical("brk-b")
    ('BTC/USDT', 'BRK.B')
    """
    coin = pair(symbol)
    return "/".join(coin) if coin else re.sub(r"[-_/]", ".", _bare(symbol).removesuffix(".US"))


def symbol_key(symbol: str) -> str:
    """The same for every spelling. A spreadsheet saves the code 000001 as the number 1."""
    return canonical(re.sub(r"^0*(\d+)(\.0)?$", r"\1", symbol.strip()))


def places_among(names: Sequence[str], symbols: Sequence[str]) -> list[int]:
    """Each name's place among `symbols`, however it is spelled; -1 if it has none.

    >>> places_among(["brk-b", "1", "KO"], ["000001", "BRK.B"])
    [1, 0, -1]
    """
    exact, named = {symbol: at for at, symbol in enumerate(symbols)}, set(names)
    # Another spelling stands in only for a symbol that is not named exactly.
    others = {symbol_key(symbol): at for symbol, at in exact.items() if symbol not in named}
    return [exact[name] if name in exact else others.get(symbol_key(name), -1) for name in names]


def is_foreign(symbol: str) -> bool:
    """Whether, by Yahoo's spelling, it is anything but a US stock or a coin.

    >>> [is_foreign(name) for name in ("7203.T", "EURUSD=X", "^FTSE", "BRK.B", "aapl.us")]
    [True, True, True, False, False]
    """
    return bool(re.search(r"[=^]|\.(?!(A|B|US)$)", symbol.upper()))
