import pytest

from barstep.engine.synthetic import SIGNALS, planted_market
from barstep.workflows import validate


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def planted():
    """A short training on a blatant edge."""
    return {
        "data": planted_market(6, 900, edge=0.004),
        "features": [{"column": name} for name in SIGNALS[:2]],
        "risk": {"turbulence_window": 40, "turbulence": 0.99},
        "learner": {"steps": 8000, "checkpoints": 1, "options": {"learning_rate": 0.02}},
        "validation": {"folds": 3, "seeds": 2},
    }


@pytest.fixture(scope="session")
def validated(planted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("validation") / "planted"
    return folder, validate(planted, folder, workers=1)
