"""The files that a policy reads beside its bars, found again after a copy or a move.

A manifest names each by its absolute path, and also the folder that the policy was written to.
If the policy is now elsewhere, a file that came along with it is read in place of the original.
"""

import glob
import os
from pathlib import Path, PurePath

from ...engine.data.bars import ReadOptions
from ...engine.data.bars.options import FILE_SETTINGS
from ...engine.data.tables.files import files_at
from ...engine.errors import DataError
from ...engine.settings import Risk
from ...engine.simulation.setup import Setup


def places_named(read: ReadOptions, setup: Setup) -> list[str]:
    """Everything that is read beside the bars."""
    series = setup.risk.turbulence_series
    return [*read.files, *setup.universe.files, *([series] if series else [])]


def files_named(read: ReadOptions, setup: Setup) -> list[str]:
    """Not `edgar`, nor a turbulence series that is a column: those are not absolute paths."""
    return [place for place in places_named(read, setup) if PurePath(place).is_absolute()]


def without_files(read: ReadOptions) -> ReadOptions:
    return read.changed(**dict.fromkeys(FILE_SETTINGS, ()))


def with_absolute_series(risk: Risk) -> Risk:
    """A backtest must find the turbulence series from any working directory."""
    if risk.turbulence_series and Path(risk.turbulence_series).is_file():
        return risk.changed(turbulence_series=str(Path(risk.turbulence_series).absolute()))
    return risk


def searches_whole_disk(place: str) -> bool:
    path = PurePath(place)
    return bool(path.anchor) and glob.has_magic("".join(path.parts[1:2]))


def holds_data(place: str) -> bool:
    try:
        return bool(files_at(Path(place)))
    except DataError:
        return False


def followed(place: str, before: str, now: Path) -> str | None:
    """The data with the same path from the folder `now` as `place` had from `before`, or None."""
    if not PurePath(place).is_absolute() or PurePath(place).anchor != PurePath(before).anchor:
        return None
    if os.path.realpath(before) == os.path.realpath(now):
        return place
    found = os.path.normpath(now.resolve() / os.path.relpath(place, before))
    return found if not searches_whole_disk(found) and holds_data(found) else None


def with_places(read: ReadOptions, places: dict[str, str]) -> ReadOptions:
    """With its files replaced by those that `places` gives for them."""
    files = {key: tuple(places.get(p, p) for p in getattr(read, key)) for key in FILE_SETTINGS}
    return read.changed(**files)


def setup_with_places(setup: Setup, places: dict[str, str]) -> Setup:
    """The same for the files of its universe and its turbulence series."""

    def moved(place: str | None) -> str | None:
        return place and places.get(place, place)

    universe, risk = setup.universe, setup.risk
    return setup.changed(
        universe=universe.changed(members=moved(universe.members), groups=moved(universe.groups)),
        risk=risk.changed(turbulence_series=moved(risk.turbulence_series)),
    )
