"""The checks on a run's bars, held to those that its decisions read."""

from collections.abc import Collection

from ..engine.bars import Bars, ReadOptions
from ..engine.bars.checks import checked
from ..engine.setup import Setup


def checked_run(
    bars: Bars,
    options: ReadOptions,
    setup: Setup,
    first: int,
    traded: Collection[str] | None = None,
) -> list[str]:
    """Refuse a fault that a decision from row `first` on would read; give the warnings.

    Turbulence that is only reported decides nothing. A control on it reads every symbol.
    """
    if setup.risk.turbulence and not setup.risk.turbulence_series:
        return checked(bars, options, first - setup.history)
    return checked(bars, options, first - setup.warm_up, traded)
