"""Paper sessions: running, swapping, stopping and watching them."""

from .checking import check_paper
from .control import stop, swap
from .dashboard import Dashboard
from .own_strategy import paper_session
from .reporting import read_session
from .running import paper
from .watching import status

__all__ = [
    "Dashboard",
    "check_paper",
    "paper",
    "paper_session",
    "read_session",
    "status",
    "stop",
    "swap",
]
