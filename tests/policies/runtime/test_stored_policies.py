"""Policy files of formats 2 and 3, opened by themselves. They are never regenerated."""

import shutil

import numpy as np
import pytest

from barstep.workflows import backtest, inspect, load_policy
from support import ROOT

STORED = ROOT / "tests" / "formats"
PRICES = STORED / "1" / "prices.csv"
FORMAT_2 = STORED / "session-1" / "policies" / "ac3db72d48830a3d.zip"
FORMAT_3 = STORED / "3" / "policy.zip"


@pytest.mark.parametrize("runtime", ["onnx", "torchscript"])
@pytest.mark.parametrize("version, path", [(2, FORMAT_2), (3, FORMAT_3)])
def test_it_acts_as_its_model_did(version, path, runtime):
    policy, samples = load_policy(path, runtime), np.load(path)
    assert policy.format_version == version
    np.testing.assert_allclose(policy.act(samples["observations"]), samples["actions"], atol=1e-5)


def test_a_policy_of_format_2_trades_away_from_its_session(tmp_path):
    alone = shutil.copy(FORMAT_2, tmp_path)
    assert inspect(alone)["export_check"] is None
    assert len(backtest(alone, PRICES, engine="replay").fills) > 20


def test_a_policy_of_format_3_finds_its_column_beside_it_and_trades_as_it_did():
    facts, run = inspect(FORMAT_3), backtest(FORMAT_3, PRICES, engine="replay")
    assert facts["training"]["read"]["columns"] == [str((STORED / "3" / "mood.csv").resolve())]
    assert facts["export_check"]["worst_error"] == 2**-23
    assert run.metrics["final_equity"] == pytest.approx(96568.60, rel=1e-5)
