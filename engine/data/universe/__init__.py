"""Which symbols may be held on each bar, and the groups that they belong to."""

from ..bars.options import Universe
from .membership import (
    check_members,
    first_member_row,
    group_labels,
    members_between,
    members_without_bars,
    used_bars,
    with_universe,
    without_universe,
)

__all__ = [
    "Universe",
    "check_members",
    "first_member_row",
    "group_labels",
    "members_between",
    "members_without_bars",
    "used_bars",
    "with_universe",
    "without_universe",
]
