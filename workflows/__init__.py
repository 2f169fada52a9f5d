"""The Python API: one function for each command, and the pieces to build your own.

Paper trading is in `barstep.workflows.sessions`.
"""

from ..engine.bars import Bars
from ..engine.errors import BarstepError
from ..engine.features import feature_names, register_feature
from ..engine.reports.run import Run, read_run
from ..policies.policy_file import Policy, load_policy
from .backtesting import backtest, replay
from .data import fetch_data, import_data, read_ratios, scan_pairs, show_data
from .demonstration import demo
from .environments import export_policy, make_env, make_vec_env
from .experiment import Experiment, load_experiment
from .inspection import inspect
from .market_data import read_bars
from .reporting import report
from .templates import init
from .training import train
from .validation.tuning import tune
from .validation.validating import Verdict, validate

__all__ = [
    "Bars",
    "BarstepError",
    "Experiment",
    "Policy",
    "Run",
    "Verdict",
    "backtest",
    "demo",
    "export_policy",
    "feature_names",
    "fetch_data",
    "import_data",
    "init",
    "inspect",
    "load_experiment",
    "load_policy",
    "make_env",
    "make_vec_env",
    "read_bars",
    "read_ratios",
    "read_run",
    "register_feature",
    "replay",
    "report",
    "scan_pairs",
    "show_data",
    "train",
    "tune",
    "validate",
]
