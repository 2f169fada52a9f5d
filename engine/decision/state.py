"""The arrays that the decision path reads and writes.

Money is float64. Prices are on the total-return basis, and a quantity counts *units* of that
price; `Quotes.shares_per_unit` turns units into the shares that really traded.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

_MARGIN = 1024  # bytes: more than a compiled loop takes in one turn


class ActionKind(IntEnum):
    """The number by which the kernels know an action type."""

    WEIGHTS = 0  # [-1, 1] spans a symbol's range of weights
    EXACT_WEIGHTS = 1  # fractions of equity, as the baselines give them
    SHARES = 2
    CASH = 3
    DISCRETE = 4
    PAIRS = 5  # the number of an arm


class Outcome(IntEnum):
    """What became of an order."""

    NONE = 0
    BELOW_LOT_SIZE = 1
    BELOW_MIN_NOTIONAL = 2
    OPEN = 3
    FILLED = 4
    NO_BAR = 5
    VOLUME_LIMIT = 6
    SHORT_OF_CASH = 7
    NOT_HELD = 8
    CANCELLED = 9
    EXPIRED = 10
    REJECTED = 11
    LATE = 12

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


class Halt(IntEnum):
    """Why an account is out of the market."""

    NONE = 0
    TURBULENCE = 1
    DRAWDOWN = 2


class Quotes(NamedTuple):
    """What orders are sized, filled and valued at. Shaped (bars, symbols) unless noted."""

    fill_price: np.ndarray  # the open, or the close where there is none; NaN with no trading
    close: np.ndarray  # the last close so far; 0 before a listing
    volume: np.ndarray  # units
    has_volume: np.ndarray  # the volume is a known quantity, and so limits fills
    shares_per_unit: np.ndarray
    idle_days: np.ndarray  # since the symbol's last bar
    days: np.ndarray  # (bars,) on any fixed scale
    lot_size: np.ndarray  # (symbols,) shares; 0 allows any fraction
    min_notional: np.ndarray  # (symbols,)
    reinvests: np.ndarray  # (symbols,) dividends grow the holding by fractions of a share


class Conditions(NamedTuple):
    """What is known at each bar's close, beside prices."""

    features: np.ndarray  # (bars, symbols, 1 + features) float32, scaled; room for a holding first
    market_features: np.ndarray  # (bars, features) float32, scaled
    tradable: np.ndarray  # (bars, symbols) traded in this bar, and its features are warm
    live_count: np.ndarray  # (bars,) symbols that are warm and have not ended; at least 1
    turbulence: np.ndarray  # (bars,) NaN until it can be measured
    action_parameters: np.ndarray | None  # a float64 table, if the action type has one


class Rules(NamedTuple):
    """Settings as plain numbers. Infinity switches a limit off."""

    commission: float
    per_share: float
    min_commission: float
    fee_in_asset: bool
    slippage: float  # half the spread included
    impact: float
    volume_limit: float
    borrow: float
    shorting: bool
    cash_buffer: float
    settle_after_days: float

    action: int = int(ActionKind.EXACT_WEIGHTS)
    sets_weights: bool = True  # an action is a target, and not an amount to trade
    flat: bool = False
    concentration: float = 1.0
    scale_weight: float = 1.0  # these two are `Setup.scale`
    scale_gross: float = 1.0
    band: float = 0.0
    max_shares: float = math.inf
    max_cash: float = math.inf  # infinite: an equal share of equity
    max_weight: float = 1.0
    max_gross: float = 1.0
    max_drawdown: float = 1.0
    halt_above: float = math.inf
    reenter_below: float = math.inf


class Accounts(NamedTuple):
    """Independent accounts, each at its own bar. (accounts,) above the gap, then by symbol."""

    bar: np.ndarray
    cash: np.ndarray
    equity: np.ndarray
    peak: np.ndarray
    halt: np.ndarray
    crowded: np.ndarray  # the last targets added up to more than there was room for

    holdings: np.ndarray
    settled: np.ndarray  # holdings that were turned into cash, and return if the symbol does
    targets: np.ndarray  # the last target weights
    waiting: np.ndarray  # a gap, a halt or the volume limit kept the target from being reached
    orders: np.ndarray
    outcome: np.ndarray
    filled: np.ndarray
    price: np.ndarray  # of the fill, after slippage
    fee: np.ndarray
    borrow_fee: np.ndarray
    wanted: np.ndarray  # the holdings that the last plan aimed at
    scratch: np.ndarray  # a kernel's working space

    # (accounts, earlier bars, 1 + symbols): the share not in cash and the holdings, as observed
    trail: np.ndarray
    action_state: np.ndarray  # (accounts, any) what the action type keeps from bar to bar


def new_accounts(
    count: int, symbols: int, cash: float, bar: int = 0, window: int = 1, state_size: int = 0
) -> Accounts:
    """Accounts that hold only cash, and have done so for a whole `window`."""
    shape = (count, symbols)
    accounts = Accounts(
        bar=np.full(count, bar, dtype=np.int64),
        cash=np.full(count, float(cash)),
        equity=np.full(count, float(cash)),
        peak=np.full(count, float(cash)),
        halt=np.zeros(count, dtype=np.int8),
        crowded=np.zeros(count, dtype=np.bool_),
        holdings=np.zeros(shape),
        settled=np.zeros(shape),
        targets=np.zeros(shape),
        waiting=np.zeros(shape, dtype=np.bool_),
        orders=np.zeros(shape),
        outcome=np.zeros(shape, dtype=np.int8),
        filled=np.zeros(shape),
        price=np.zeros(shape),
        fee=np.zeros(shape),
        borrow_fee=np.zeros(shape),
        wanted=np.zeros(shape),
        scratch=np.zeros(shape),
        trail=np.zeros((count, window - 1, 1 + symbols), dtype=np.float32),
        action_state=np.zeros((count, state_size)),
    )
    return copy_of(accounts)


def copy_of(accounts: Accounts) -> Accounts:
    """A copy whose arrays lie well apart from any other in memory.

    A compiled loop takes one symbol at a time if an array that it writes lies close to another.
    Its sums then round differently, so results would depend on where a process put its arrays.
    """

    def apart(values: np.ndarray) -> np.ndarray:
        margin = _MARGIN // values.itemsize
        padded = np.empty(values.size + 2 * margin, values.dtype)
        padded[margin:-margin] = values.ravel()
        return padded[margin:-margin].reshape(values.shape)

    return Accounts(*map(apart, accounts))
