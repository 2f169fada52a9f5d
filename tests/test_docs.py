import re
import subprocess
import sys

import pytest
import yaml

from barstep.brokers.venues.access import Access
from barstep.engine.features.builtin import BUILT_IN
from barstep.workflows import Experiment, load_experiment
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_an_example_runs(example, tmp_path):
    result = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert [*tmp_path.glob("*.zip"), *tmp_path.glob("*/journal.sqlite")]


def test_every_setting_and_feature_is_documented():
    for name, value in load_experiment({"data": "x"}).model_dump().items():
        for key in [f"{name}.{key}" for key in value] if isinstance(value, dict) else [name]:
            assert f"`{key}`" in MANUAL
    for name in ["lateness", "pace", *(f"access.{key}" for key in Access.model_fields)]:
        assert f"`{name}`" in MANUAL
    for name in BUILT_IN.keys() - {"column"}:
        assert f"`{name}`" in MANUAL


def test_experiments_in_the_docs_are_valid():
    blocks = re.findall(r"```yaml\n(.*?)```", MANUAL, re.S)
    assert blocks
    for block in blocks:
        assert isinstance(load_experiment({"data": "x"} | yaml.safe_load(block)), Experiment)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()
