"""The checks on a run's bars, limited to the bars that its decisions read."""

from collections.abc import Collection

from ...engine.data.bars import Bars, ReadOptions
from ...engine.data.checks import checked
from ...engine.features.checks.coverage import checked_coverage
from ...engine.features.checks.leaks import QUICK, check_own_columns
from ...engine.features.compute import check_columns
from ...engine.simulation.setup import Setup


def checked_run(
    bars: Bars,
    options: ReadOptions,
    setup: Setup,
    first: int,
    traded: Collection[str] | None = None,
) -> list[str]:
    """Refuse a fault that a decision from row `first` on would read; give the warnings.

    A turbulence control reads every symbol. Turbulence that is only reported does not count.
    """
    if setup.risk.turbulence and not setup.risk.turbulence_series:
        return checked(bars, options, first - setup.history)
    return checked(bars, options, first - setup.warm_up, traded)


def checked_columns(setup: Setup, bars: Bars, first: int) -> list[str]:
    """Refuse a column that runs out or holds the future from row `first` on; give the warnings.

    Training made the thorough check, but only on its dates, and perhaps on another file.
    """
    check_columns(setup.features, bars)
    warnings = checked_coverage(setup.features, bars, first)
    check_own_columns(setup.features, bars.cut(range(first, len(bars))), QUICK)
    return warnings
