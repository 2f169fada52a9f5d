"""The command line, in processes of its own."""

import json
import re
import shlex
import signal
import subprocess
import time
from importlib.metadata import version

import pytest

from barstep.cli.main import app
from barstep.workflows import BarstepError, init, load_experiment, read_run
from support import smooth_market
from support.commands import BARSTEP, barstep, succeeds


def test_the_demo_and_the_commands_it_suggests(tmp_path):
    (tmp_path / "strategies").mkdir()
    (tmp_path / "strategies" / "__init__.py").write_text("raise SystemExit('the wrong package')")
    output = succeeds(tmp_path, "demo")
    assert output.splitlines()[-1] == "Tearsheet: barstep-demo/run/tearsheet.html"
    assert "no turbulence control" in output
    artificial = read_run(tmp_path / "barstep-demo" / "artificial-run")
    assert (artificial.metrics["verdict"], artificial.metrics["warnings"]) == ("edge", [])
    assert artificial.metrics["turnover"] > 2
    assert re.search(r"ARTIFICIAL market.*\nEdge\..*Real prices", output, re.S)
    assert re.search(r"retrained \(\w+\) takes over from policy", output)
    status = json.loads(succeeds(tmp_path, "status", "barstep-demo/session", "--json"))
    assert (status["bars"], status["last_bar"]) == (249, "2022-12-28")
    assert "QuantStats" in (tmp_path / "barstep-demo" / "run" / "tearsheet.html").read_text()

    experiment = tmp_path / "barstep-demo" / "experiment.yaml"
    experiment.write_text(edited := experiment.read_text().replace("# steps: 100000", "steps: 999"))
    train, backtest = (shlex.split(line)[1:] for line in re.findall(r"^  barstep .*", output, re.M))
    assert json.loads(succeeds(tmp_path, *train, "--json"))["training"]["learner"]["steps"] == 999
    assert "Run: barstep-demo/mine" in succeeds(tmp_path, *backtest, "--no-report")
    assert re.search(
        r"run +mine", succeeds(tmp_path, "report", "barstep-demo/run", "barstep-demo/mine")
    )

    assert "already exists" in barstep(tmp_path, "demo").stderr
    assert experiment.read_text() == edited


def test_inspect_says_what_a_file_needs(policy, tmp_path):
    output = succeeds(tmp_path, "inspect", policy.path)
    for fact in (
        "1d, with close, mine",
        "5 bars",
        "A, B, C, D",
        "2020-01-08 to 2020-12-31",
        "ppo, seed 0",
    ):
        assert fact in output


def test_two_processes_give_identical_runs_without_torch(policy, prices, tmp_path):
    arguments = ["backtest", policy.path, "--data", prices, "--start", "2020-12", "--no-report"]
    first = barstep(tmp_path, *arguments, "--out", "a", "--json", python=["-X", "importtime"])
    assert json.loads(first.stdout)["in_sample"] is True
    assert re.search(r"\| +onnxruntime$", first.stderr, re.M)
    assert not re.search(r"\| +torch$", first.stderr, re.M)
    assert "policy (in-sample)" in succeeds(tmp_path, *arguments, "--out", "b")
    for name in ("orders.csv", "fills.csv", "equity.csv", "metrics.json"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def test_help_imports_no_heavy_library(tmp_path):
    result = barstep(tmp_path, "--help", python=["-X", "importtime"])
    assert "backtest" in result.stdout
    assert not re.search(r"\| +(numpy|pandas|torch|pydantic)$", result.stderr, re.M)
    assert "..." not in result.stdout.partition("Commands:")[2]


def test_init_takes_a_path_from_home_and_no_frame(prices, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(prices.parent))
    monkeypatch.chdir(tmp_path)
    written = init(data="~/prices.csv", out="ideas/e.yaml")
    assert prices.samefile(load_experiment(written).data)
    with pytest.raises(BarstepError, match="needs a path to its bars, not a DataFrame"):
        init(data=smooth_market(9))


def test_the_version(tmp_path):
    assert succeeds(tmp_path, "--version") == f"barstep {version('barstep')}\n"


def test_a_plugin_imports_its_neighbours(prices, tmp_path):
    (tmp_path / "ideas" / "strategies").mkdir(parents=True)
    (tmp_path / "ideas" / "strategies" / "__init__.py").write_text("raise ValueError('found')")
    (tmp_path / "ideas" / "mine.py").write_text("import strategies")
    (tmp_path / "ideas" / "e.yaml").write_text(f"data: {prices}\nplugins: [mine.py]")
    result = barstep(tmp_path, "train", "ideas/e.yaml", "--out", "p.zip")
    assert "failed with ValueError: found" in result.stderr


def test_a_glob_that_the_shell_has_expanded_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for symbol, frame in smooth_market(60).groupby("symbol"):
        frame.to_csv(f"{symbol}.csv", index=False)
    command = "backtest equal-weight --data A.csv B.csv C.csv --out run --no-report"
    app(command.split(), standalone_mode=False)
    assert set(read_run("run").fills["symbol"]) == {"A", "B", "C"}


@pytest.mark.parametrize(
    "command, message",
    [
        ("train absent.yaml --out p.zip", "No such experiment file"),
        ("inspect absent.zip", "No such policy file"),
        ("backtest equal-weight --data absent --out run --json", "No such file or folder"),
        ("report .", "not a run folder"),
        ("status .", "not a session folder"),
        ("swap absent --rollback", "not a session folder"),
        ("paper absent.zip --session s", "No such policy file"),
        ("paper --session s", "not a session folder"),
        ("init dow --out e.yaml", "Unknown recipe"),
        ("init .", "Put --data before"),
    ],
)
def test_a_mistake_prints_one_line_and_exits_with_2(tmp_path, command, message):
    result = barstep(tmp_path, *command.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(f"Error: .*{message}.*\n", result.stderr)
    assert not list(tmp_path.iterdir())


def test_ctrl_c_leaves_a_training_that_the_same_command_finishes(prices, tmp_path):
    succeeds(tmp_path, "init", "--data", prices)
    arguments = ["train", "experiment.yaml", "--out", "p.zip", "--set", "learner.steps=200000"]
    with subprocess.Popen(
        [*BARSTEP, *arguments],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (tmp_path / "p.zip.resume").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1].endswith("Run the same command again to resume.\n")
    assert process.returncode == 130
    assert "Policy: p.zip" in succeeds(tmp_path, *arguments)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "experiment.yaml",
        "p.sb3.zip",
        "p.zip",
    ]
