"""Files that earlier releases wrote. They are never regenerated."""

import shutil

import numpy as np
import pytest

from barstep.workflows import backtest, read_run, report
from barstep.workflows.sessions import paper, read_session, status, swap
from support import ROOT
from support.sessions import assert_same_orders

STORED = ROOT / "tests" / "formats"
PRICES = STORED / "1" / "prices.csv"


def test_a_policy_and_a_run_of_format_1_open_and_trade_as_they_did(tmp_path):
    then, now = read_run(STORED / "1" / "run"), backtest(STORED / "1" / "policy.zip", PRICES)
    np.testing.assert_allclose(now.equity.equity, then.equity.equity, rtol=1e-6)
    assert len(then.fills) == len(now.fills) > 20
    assert "Sortino" in report(then, out=tmp_path / "page.html").page.read_text()


def test_a_journal_of_format_1_resumes_with_its_policies_of_formats_1_and_2(tmp_path):
    session = shutil.copytree(STORED / "session-1", tmp_path / "session")
    before = status(session)
    assert before["equity"] == pytest.approx(98211.37, abs=0.01)
    assert before["shadow"]["bars"] == 3
    assert any(order["is_open"] for order in before["orders"])
    assert paper(None, session, replay=PRICES)["bars"] == 32
    assert read_session(session).metrics["drift"]["total"] == 0
    swaps = {
        "2020-06-01": next(p for p in session.glob("policies/*") if p.stem[:8] in before["policy"])
    }
    assert_same_orders(session, backtest(STORED / "1" / "policy.zip", PRICES, swaps=swaps))
    assert "policy" in swap(session, rollback=True)
