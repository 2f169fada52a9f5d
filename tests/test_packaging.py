import doctest
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from barstep.engine.data import symbols
from barstep.engine.data.bars import read
from barstep.engine.features import registry
from support import ROOT

PACKAGES = ("engine", "policies", "brokers", "strategies", "workflows", "cli")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Where a built wheel, which holds every file, is unpacked. Nothing can be cached in it."""
    tmp_path = tmp_path_factory.mktemp("wheel")
    source, site = tmp_path / "source", tmp_path / "site"
    for package in PACKAGES:
        shutil.copytree(
            ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    expected = {
        f"barstep/{p.relative_to(source).as_posix()}" for p in source.rglob("*") if p.is_file()
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if "dist-info" not in name} == expected
        wheel.extractall(site)
    for package in site.rglob("__init__.py"):
        package.with_name("__pycache__").touch()  # Permissions would not stop root.
    return site


def test_the_wheel_runs_outside_the_checkout(site, tmp_path, prices):
    script = f"import barstep.workflows as w; w.init(data={str(prices)!r}); print(w.__file__)"
    environment = os.environ | {"PYTHONPATH": str(site)}
    found = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert found.startswith(str(site))
    assert (tmp_path / "experiment.yaml").is_file()


def compiling(site, home):
    """What numba says of its cache while a small kernel runs."""
    script = (
        "from barstep.engine import decision, synthetic;"
        "from barstep.engine.data import bars;"
        "from barstep.engine.simulation import market_data, setup;"
        "bars = bars.read_bars(synthetic.planted_market(2, 9));"
        "plain = setup.Setup(symbols=bars.symbols, calendar=bars.calendar);"
        "prepared = market_data.MarketData.prepare(plain, bars);"
        "decision.mark(prepared.new_accounts(), prepared.quotes)"
    )
    environment = {"PYTHONPATH": str(site), "HOME": str(home), "NUMBA_DEBUG_CACHE": "1"}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)


def test_a_read_only_install_keeps_its_compiled_code_for_the_next_run(site, tmp_path):
    first, second = compiling(site, tmp_path), compiling(site, tmp_path)
    assert f"data saved to '{tmp_path}" in first
    assert f"data loaded from '{tmp_path}" in second
    assert "saved" not in second


def test_a_read_only_install_runs_for_a_user_with_no_home(site):
    assert compiling(site, os.devnull) == ""


@pytest.mark.parametrize("module", [read, registry, symbols])
def test_docstring_examples(module):
    failed, tried = doctest.testmod(module)
    assert tried > failed == 0
