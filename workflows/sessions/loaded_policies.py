"""A session's policies, loaded, warmed up and tried on the latest bar."""

from dataclasses import dataclass, replace

import numpy as np

from ...brokers.paper.execution.order_manager import OrderManager
from ...engine.errors import DataError, PolicyError, listed
from ...engine.simulation.market_data import MarketData
from ...engine.simulation.quotes import order_rules
from ...engine.simulation.swap import setup_on_account
from ...policies.runtime.policy_file import Policy
from ..data.remembered import distant_notes
from .deployments import Deployments, PolicyVersion
from .session import Session

_SPARE_HISTORY = 2  # times what a decision reads, so that gaps do not leave a symbol cold
_COARSEST_ORDER = 0.5  # of an equal share of the budget


@dataclass(frozen=True)
class LoadedPolicies:
    """Each policy's setup has the session's symbols, account rules and costs."""

    manager: OrderManager
    active: Policy
    challenger: Policy | None
    warnings: list[str]


def load_policies(session: Session, deployments: Deployments) -> LoadedPolicies:
    """Raises if a policy is unfit. Nothing is changed."""
    versions = deployments.running
    policies = [version.load(session.folder, session.settings) for version in versions]
    for version, policy in zip(versions, policies, strict=True):
        _check_interval(session, version, policy)
    manager = session.order_manager(
        [symbol for version in versions for symbol in version.symbols],
        _SPARE_HISTORY * max(policy.setup.history for policy in policies),
        policies,
    )
    account, costs = manager.settings.account, manager.settings.costs
    offered = manager.stream.symbols
    policies = [
        replace(
            policy, setup=setup_on_account(policy.setup, version.symbols, offered, account, costs)
        )
        for version, policy in zip(versions, policies, strict=True)
    ]
    rehearsals = [_rehearse(policy, manager) for policy in policies]
    challenger = policies[1] if deployments.challenger else None
    notes = [note for policy in policies for note in distant_notes(policy, session.files_read)]
    warnings = _warnings(rehearsals[0], manager) + notes
    return LoadedPolicies(manager, policies[0], challenger, warnings)


def _check_interval(session: Session, version: PolicyVersion, policy: Policy) -> None:
    if policy.setup.calendar.seconds != session.settings.seconds:
        raise PolicyError(
            f"{version.name} was trained on {policy.setup.calendar.interval} bars, which this "
            "session does not have. Start a new session for it."
        )


def _rehearse(policy: Policy, manager: OrderManager) -> MarketData:
    """One decision, which also loads the compiled code before a bar is waiting for it."""
    stream, setup = manager.stream, policy.setup
    stop = stream.row + (2 if stream.has_next else 1)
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
        raise PolicyError("The policy's action for the latest bar is not a number. Train it again.")
    market_data.plan(accounts, actions)
    return market_data


def _warnings(market_data: MarketData, manager: OrderManager) -> list[str]:
    bars, warnings = market_data.bars, []
    symbols = np.array(bars.symbols)
    if (cold := ~bars.warm(market_data.setup.warm_up - 1)[-1] & (bars.latest_row[-1] >= 0)).any():
        warnings.append(f"Not traded until they have more history: {listed(symbols[cold])}.")
    lot, min_notional = order_rules(market_data.setup.account, bars.symbols)
    price = market_data.quotes.close[-1] / market_data.quotes.shares_per_unit[-1]
    smallest, equity = np.maximum(lot * price, min_notional), manager.ledger.equity
    if (coarse := smallest > _COARSEST_ORDER * equity / len(symbols)).any():
        needed = smallest.max() * len(symbols) / _COARSEST_ORDER
        warnings.append(
            f"A budget of {equity:,.2f} is too small to hold the target weights: the smallest "
            f"order for {listed(symbols[coarse])} is over half of an equal share. "
            f"It takes {needed:,.0f} or more."
        )
    return warnings
