"""A venue's lot rules and fees, as the settings of an account."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...brokers.network.access import Access
from ...brokers.network.clock import Clock
from ...brokers.venues import checked_listings, open_venue
from ...brokers.venues.contract import Instrument
from ...engine.errors import VenueError
from ...engine.settings import Account, validated
from ...engine.simulation.market_data import order_rules


def under_listings(account: Account, listings: Mapping[str, Instrument]) -> Account:
    """For each symbol, the stricter of the account's own rule and the venue's."""
    if account.shorting and not any(listing.shortable for listing in listings.values()):
        raise VenueError(
            "The account sells short, which the venue does not allow for these symbols. "
            "Train without account.shorting, or use the simulated venue."
        )
    # Only whole shares can be sold short.
    theirs = [(max(own.lot, account.shorting), own.min_notional) for own in listings.values()]
    lots, least = np.maximum(order_rules(account, list(listings)), np.transpose(theirs)).tolist()
    return account.changed(
        lot_size=dict(zip(listings, lots, strict=True)),
        min_notional=dict(zip(listings, least, strict=True)),
    )


def venue_terms(
    name: str, access: dict[str, Any], symbols: Sequence[str], account: Account
) -> dict[str, Any]:
    """What a backtest must change to trade as a session on this venue would."""
    if not (venue := open_venue(name, validated(Access, access, "--set access"), Clock())):
        return {}
    venue.sync_clock()
    account = under_listings(account, checked_listings(venue, symbols))
    rules = account.model_dump(include={"lot_size", "min_notional"})
    return {"account": rules, "costs": venue.fees(symbols)}
