import pytest
from hypothesis import settings

from barstep.workflows import train

pytest.register_assert_rewrite("support")
from support import QUICK, rough_market  # noqa: E402
from support.browser import show  # noqa: E402, F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the long form of the soak")


@pytest.fixture(scope="session")
def prices(tmp_path_factory):
    """600 daily bars from 2020-01-01 to 2022-04-19, with gaps, a listing and a delisting."""
    path = tmp_path_factory.mktemp("data") / "prices.csv"
    rough_market(600).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def experiment(prices):
    return {
        "data": str(prices),
        "train": {"end": "2020-12-31"},
        "features": [{"name": "return", "window": 5}, {"column": "mine"}, "market_return"],
        "action": {"band": 0.0},
        "risk": {"turbulence_window": 40},
        "learner": QUICK
        | {"cost_aversion": 0, "sparsity": 0.05, "options": {"learning_rate": 0.01}},
    }


@pytest.fixture(scope="session")
def policy(experiment, tmp_path_factory):
    return train(experiment, tmp_path_factory.mktemp("policy") / "policy.zip")
