"""The refusal of work that would not fit in memory, and the return of what is free."""

import ctypes
import platform
import sys
from functools import cache
from pathlib import Path

import psutil

from ..errors import BarstepError, DataError

_SHARE = 1 / 3  # Reading takes about three times the result.
_LESS_DATA = "Use fewer symbols, dates or columns, or a longer interval."


def most_bytes() -> float:
    return _SHARE * min(psutil.virtual_memory().total, *_caps(), float("inf"))


def check_fits(
    what: str, numbers: float, remedy: str = _LESS_DATA, kind: type[BarstepError] = DataError
) -> None:
    """`numbers` take 8 bytes each."""
    if 8 * numbers > (most := most_bytes()):
        raise kind(
            f"{what} would take {8 * numbers / 1e9:,.1f} GB, which is over a third of the memory "
            f"allowed here ({most / 1e9:,.1f} GB). {remedy}"
        )


def release_free_memory() -> None:
    """Before a long wait. Arrow and glibc keep what has been freed, for this process to reuse."""
    import pyarrow

    pyarrow.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _caps() -> list[int]:
    """A container's limits, and what `ulimit -v` leaves."""
    if sys.platform != "linux":
        return []
    process, caps = psutil.Process(), _group_limits(Path("/"))
    if (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) == psutil.RLIM_INFINITY:
        return caps
    return [*caps, address_space - process.memory_info().vms]


@cache
def _group_limits(root: Path) -> list[int]:
    """Of this process's control group and those above it, in cgroup's versions 2 and 1."""
    places = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}
    listing, files = root / "proc/self/cgroup", []
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in places:
            (mount, name), place = places[controller], Path(group.lstrip("/"))
            files += [
                root / "sys/fs/cgroup" / mount / each / name for each in (place, *place.parents)
            ]
    limits = (file.read_text().strip() for file in files if file.exists())
    return [int(limit) for limit in limits if limit != "max"]
