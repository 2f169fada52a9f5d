"""How one policy takes over an account from another, in a backtest and in a paper session."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..data.symbols import canonical
from ..decision import Accounts, Halt
from ..errors import DataError, SettingsError, listed
from ..settings import Account, Costs
from .setup import Setup


class StrategyState(NamedTuple):
    """What a strategy knows beside its broker's account. It outlives a swap and a restart.

    symbols: those that it has traded, and so must sell if it no longer does.
    recall: what its policy has seen and decided before. This outlives only a restart.
    """

    peak: float = 0.0
    halt: int = int(Halt.NONE)
    symbols: Sequence[str] = ()
    recall: Mapping[str, Any] = {}


def recall_of(accounts: Accounts) -> dict[str, Any]:
    """As plain values; empty for a policy with no window and no pairs trade."""
    return {
        name: own.tolist() for name in ("trail", "pair") if (own := getattr(accounts, name)).any()
    }


def remind(accounts: Accounts, recall: Mapping[str, Any]) -> None:
    for name, values in recall.items():
        getattr(accounts, name)[:] = values


def respelled(symbols: Sequence[str], known: Sequence[str]) -> list[str]:
    """Each symbol as `known` spells it, if it is there."""
    spellings = {canonical(symbol): symbol for symbol in known}
    return [s if s in known else spellings.get(canonical(s), s) for s in symbols]


def successor_symbols(new: Setup, old: Setup, traded: Sequence[str]) -> list[str]:
    """A policy trained on the same symbols carries on with those `traded`; another, its own."""
    same = set(map(canonical, new.symbols)) == set(map(canonical, old.symbols))
    return list(traded if same and new.layout == "per-symbol" else new.symbols)


def mandated(
    setup: Setup, symbols: Sequence[str], offered: Sequence[str], account: Account, costs: Costs
) -> Setup:
    """`setup` as it trades `symbols`, of those `offered`, under an account's rules and costs."""
    if setup.account.shorting and not account.shorting:
        raise SettingsError(
            "The policy sells short, which this account does not allow. "
            "Train it without account.shorting."
        )
    own = respelled(setup.symbols, offered)
    if setup.layout == "flat" and own != sorted(symbols):
        raise DataError(
            f"A flat policy trades exactly the symbols it was trained on, in their order: "
            f"{listed(setup.symbols)}. Here they would be {listed(sorted(symbols))}."
        )
    if missing := sorted(set(symbols) - set(offered)):
        raise DataError(f"The policy trades {listed(missing)}, for which there are no bars.")
    return setup.changed(
        symbols=tuple(own),
        left_out=tuple(sorted(set(offered) - set(symbols))),
        costs=costs,
        account=setup.account.changed(
            cash=account.cash,
            lot_size=account.lot_size,
            min_notional=account.min_notional,
            settle_after_days=account.settle_after_days,
        ),
    )
