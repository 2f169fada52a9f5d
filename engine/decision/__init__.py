"""The decision path: observe, plan and fill, compiled once for every driver.

Kernels change an `Accounts` in place and trust their caller to have checked the input.
"""

from .fill import fill, fit_buys_to_cash
from .ledger import charge_financing, has_margin_call, mark, pay_funding, settle
from .observe import observe
from .plan import plan
from .sizing import admit
from .state import (
    Accounts,
    ActionKind,
    Conditions,
    Halt,
    Outcome,
    Quotes,
    Rules,
    copy_of,
    new_accounts,
)
from .step import next_bar, reopen

__all__ = [
    "Accounts",
    "ActionKind",
    "Conditions",
    "Halt",
    "Outcome",
    "Quotes",
    "Rules",
    "admit",
    "charge_financing",
    "copy_of",
    "fill",
    "fit_buys_to_cash",
    "has_margin_call",
    "mark",
    "new_accounts",
    "next_bar",
    "observe",
    "pay_funding",
    "plan",
    "reopen",
    "settle",
]
