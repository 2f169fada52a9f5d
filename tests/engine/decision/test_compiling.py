import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numba.core.errors import NumbaError

from barstep.engine.decision import compile as compiling


def test_a_kernel_really_has_no_reference_counts():
    def tail(values):
        return values[1:]  # A view needs a counted reference to what it is a view of.

    with pytest.raises(NumbaError, match="Only accept returning of array passed"):
        compiling.kernel(tail)(np.ones(3))
    assert compiling.allocating_kernel(tail)(np.ones(3)).tolist() == [1, 1]


@pytest.mark.parametrize(
    "options, message",
    [
        (SimpleNamespace(), "does not have it"),
        (SimpleNamespace(_nrt=1, parse_as_flags=lambda *_: SimpleNamespace(nrt=True)), "ignores"),
    ],
)
def test_a_numba_that_drops_the_option_is_refused(monkeypatch, options, message):
    monkeypatch.setattr(compiling, "cpu_target", SimpleNamespace(options=options))
    with pytest.raises(ImportError, match=message):
        compiling.check_reference_counting_option()


def test_other_action_types_do_not_compile_the_pairs_kernels(tmp_path):
    script = """
import numpy as np
from barstep.engine.data.bars import read_bars
from barstep.engine.decision.actions import pairs, weights
from barstep.engine.simulation.market_data import MarketData
from barstep.engine.simulation.setup import Setup
from barstep.engine.synthetic import planted_market

bars = read_bars(planted_market(2, 9))
market_data = MarketData.prepare(Setup(symbols=bars.symbols, calendar=bars.calendar), bars)
market_data.plan(market_data.new_accounts(), np.zeros(2))
print(len(weights.want_weights.signatures), len(pairs.want_pair.signatures))
"""
    empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    found = subprocess.check_output([sys.executable, "-c", script], env=empty_cache, text=True)
    assert found.split() == ["1", "0"]
