"""A roster's policies, loaded, warmed up and tried on the latest bar."""

from dataclasses import dataclass, replace

import numpy as np

from ...brokers.paper.execution.order_manager import OrderManager
from ...engine.errors import DataError, PolicyError, listed
from ...engine.simulation.market_data import MarketData, order_rules
from ...engine.simulation.swap import setup_on_account
from ...policies.runtime.policy_file import Policy
from ..data.remembered import distant_notes
from .deployments import Deployments, PolicyVersion
from .session import Session

_SPARE_HISTORY = 2  # times what a decision reads, so that gaps do not leave a symbol cold
_COARSEST_ORDER = 0.5  # of an equal share of the budget


@dataclass(frozen=True)
class LoadedPolicies:
    """Each policy's setup is the one it trades under here."""

    desk: OrderManager
    active: Policy
    challenger: Policy | None
    warnings: list[str]


def line_up(session: Session, roster: Deployments) -> LoadedPolicies:
    """Raises if a policy is unfit. Nothing is changed."""
    terms = roster.running
    policies = [term.load(session.folder, session.settings) for term in terms]
    for term, policy in zip(terms, policies, strict=True):
        _check_interval(session, term, policy)
    desk = session.wire(
        [symbol for term in terms for symbol in term.symbols],
        _SPARE_HISTORY * max(policy.setup.history for policy in policies),
        policies,
    )
    offered, account, costs = desk.stream.symbols, desk.settings.account, desk.settings.costs
    policies = [
        replace(policy, setup=setup_on_account(policy.setup, term.symbols, offered, account, costs))
        for term, policy in zip(terms, policies, strict=True)
    ]
    each_market_data = [_rehearse(policy, desk) for policy in policies]
    challenger = policies[1] if roster.challenger else None
    notes = [note for policy in policies for note in distant_notes(policy, session.files_read)]
    return LoadedPolicies(
        desk, policies[0], challenger, _warnings(each_market_data[0], desk) + notes
    )


def _check_interval(session: Session, term: PolicyVersion, policy: Policy) -> None:
    if policy.setup.calendar.seconds != session.settings.seconds:
        raise PolicyError(
            f"{term.name} was trained on {policy.setup.calendar.interval} bars, which this "
            "session does not have. Start a new session for it."
        )


def _rehearse(policy: Policy, desk: OrderManager) -> MarketData:
    """One decision, which also loads the compiled code before a bar is waiting for it."""
    stream, setup = desk.stream, policy.setup
    stop = stream.row + 1 + stream.has_next
    bars = stream.bars.cut(range(max(stop - stream.length, 0), stop))
    if (most := bars.select(setup.traded(bars.symbols)).present.sum(axis=0).max()) < setup.warm_up:
        raise DataError(
            f"Too little history: the policy's features need {setup.warm_up} bars before its "
            f"first decision, but there are {most}."
        )
    market_data = MarketData.prepare(setup, bars, first=len(bars) - 1)
    accounts = market_data.new_accounts(bar=len(market_data.bars) - 1)
    actions = policy.act(market_data.observe(accounts))
    if not np.isfinite(actions).all():
        raise PolicyError("The policy gives no number for the latest bar. Train it again.")
    market_data.plan(accounts, actions)
    return market_data


def _warnings(market_data: MarketData, desk: OrderManager) -> list[str]:
    bars, warnings = market_data.bars, []
    symbols = np.array(bars.symbols)
    if (cold := ~bars.warm(market_data.setup.warm_up - 1)[-1] & (bars.latest_row[-1] >= 0)).any():
        warnings.append(f"Not traded until they have more history: {listed(symbols[cold])}.")
    lot, min_notional = order_rules(market_data.setup.account, bars.symbols)
    price = market_data.quotes.close[-1] / market_data.quotes.shares_per_unit[-1]
    smallest, equity = np.maximum(lot * price, min_notional), desk.book.equity
    if (coarse := smallest > _COARSEST_ORDER * equity / len(symbols)).any():
        needed = smallest.max() * len(symbols) / _COARSEST_ORDER
        warnings.append(
            f"A budget of {equity:,.2f} is too small to hold the target weights: the smallest "
            f"order for {listed(symbols[coarse])} is over half of an equal share. "
            f"It takes {needed:,.0f} or more."
        )
    return warnings
