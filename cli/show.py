"""Results on stdout: text to read, or one JSON object."""

import shlex
import shutil
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..engine.errors import listed, printable
from ..engine.reports import summary
from ..engine.reports.run import TEARSHEET, Run
from ..engine.simulation.actions import ACTION_TYPES
from ..workflows.demonstration import Demo
from ..workflows.reporting import Report
from .terminal import UNWRAPPED, console, print_json, print_table


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))


def _figures(run: Run) -> None:
    console().print(summary.conventions(run.metrics))
    print_table(summary.run_table(run.metrics, run.title))
    for line in filter(None, [summary.verdict(run.metrics), *run.metrics["warnings"]]):
        console().print(line)
    if "drift" in run.metrics:
        print_table(summary.drift_table(run.metrics))


def run(run: Run, folder: Path, as_json: bool) -> None:
    page = folder / TEARSHEET
    if as_json:
        print_json({**run.metrics, "run": folder, "tearsheet": page if page.exists() else None})
        return
    _figures(run)
    print(f"Tearsheet: {page}" if page.exists() else f"Run: {folder}")


def demo(demo: Demo, as_json: bool) -> None:
    artificial_page = demo.artificial_files.run / TEARSHEET
    if as_json:
        files = {"experiment": demo.experiment, "policy": demo.policy.path, "run": demo.folder}
        files |= {"session": demo.session, "tearsheet": demo.folder / TEARSHEET}
        artificial = {**demo.artificial_run.metrics, "tearsheet": artificial_page}
        print_json({**demo.run.metrics, **files, "artificial": artificial})
        return
    print("1. An ARTIFICIAL market: random prices, with an edge planted in one of four features.\n")
    _figures(demo.artificial_run)
    print("\n2. Real prices: 20 US stocks, with the default features.\n")
    _figures(demo.run)
    experiment, prices, session = map(_quoted, (demo.experiment, demo.prices, demo.session))
    mine, my_run = (_quoted(demo.folder.with_name(name)) for name in ("mine.zip", "mine"))
    facts = demo.status
    print(f"\nPaper session: {facts['bars']} replayed bars, returning {facts['total_return']:.1%}.")
    print(*(event["text"] for event in facts["events"] if event["kind"] == "swap"))
    print(f"To see it, run: barstep dashboard {session}")
    print(f"\nTo try your own ideas, edit {experiment} and run:")
    print(f"  barstep train {experiment} --out {mine}")
    print(f"  barstep backtest {mine} --data {prices} --out {my_run}")
    print(f"\nArtificial market's tearsheet: {artificial_page}")
    print(f"Tearsheet: {demo.folder / TEARSHEET}")


def report(report: Report, as_json: bool) -> None:
    metrics = {title: run.metrics for title, run in report.runs.items()}
    if as_json:
        print_json({"runs": metrics, "page": report.page})
        return
    if len(metrics) == 1:
        _figures(*report.runs.values())
    else:
        table = summary.headline_table(metrics)
        dates = [[end.title(), *(run[end] for run in metrics.values())] for end in ("start", "end")]
        print_table([table[0], *dates, *table[1:]])
        warnings = [
            f"{title}: {line}"
            for title, run in metrics.items()
            for line in (summary.verdict(run), *run["warnings"])
        ]
        for line in filter(None, [summary.comparability(list(metrics.values())), *warnings]):
            console().print(line)
    print(
        f"Report: {report.page}" if report.page else "For a page with charts, add --out FILE.html."
    )


def experiment(path: Path, as_json: bool) -> None:
    if as_json:
        print_json({"experiment": path})
    else:
        print(f"Wrote {path}. Next: barstep train {_quoted(path)} --out policy.zip")


def trained(facts: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(facts)
        return
    lines = _describe(facts)
    shown = ("Symbols", "Universe", "Left out", "Trained on", "Learner", "Checkpoint", "Evidence")
    _print_labelled({key: lines[key] for key in shown})
    for warning in facts["training"]["data_warnings"]:
        print(f"Warning: {printable(warning)}")
    print(f"Policy: {facts['file']}")


def policy(facts: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(facts)
    else:
        _print_labelled(_describe(facts))


def _print_labelled(lines: Mapping[str, str]) -> None:
    width = shutil.get_terminal_size((UNWRAPPED, 0)).columns
    for label, text in lines.items():
        if text:
            print(
                textwrap.fill(
                    printable(text), width, initial_indent=f"{label:17}", subsequent_indent=" " * 17
                )
            )


def _describe(facts: Mapping[str, Any]) -> dict[str, str]:
    training, symbols = facts["training"], facts["symbols"]

    def settings(values: Mapping[str, Any]) -> str:
        return ", ".join(
            f"{key} {value}" for key, value in values.items() if value not in (None, 0)
        )

    scope = "exactly these" if facts["layout"] == "flat" else "it can trade others too"
    scores = [point["score"] for point in training["checkpoints"] if point["score"] is not None]
    halt, read = facts["halt_levels"], training["read"]
    sources = [*read["columns"], *read["fundamentals"], *read["funding"]]
    sources += [facts["risk"]["turbulence_series"], facts["universe"]["groups"]]
    action_keys = ("type", *ACTION_TYPES[facts["action"]["type"]].settings)
    bars = f"{facts['interval']}, with {listed(facts['columns'])}"
    if facts["plugin_features"]:
        bars += ", and what its plugin reads"
    observation = f"{facts['layout']}, {len(facts['inputs'])} numbers"
    if facts["window"] > 1:
        observation += f" for each of {facts['window']} bars"
    return {
        "File": f"{facts['file']}, format {facts['format_version']}, verified on its samples",
        "Bars": bars,
        "Warm-up": f"{facts['warm_up']} bars",
        "Symbols": f"{listed(symbols, 50)} ({len(symbols)}; {scope})",
        "Universe": _universe(facts["universe"]),
        "Left out": listed(facts["left_out"], 50) if facts["left_out"] else "",
        "Features": ", ".join(feature["label"] for feature in facts["features"]) or "none",
        "Also reads": ", ".join(filter(None, sources)),
        "Plugin for": ", ".join(facts["plugin_features"]),
        "Observation": observation,
        "Action": settings({key: facts["action"][key] for key in action_keys}),
        "Account": settings(facts["account"]),
        "Costs": settings(facts["costs"]),
        "Risk": settings(facts["risk"]),
        "Turbulence": f"halts above {halt[0]:.2f}, re-enters at {halt[1]:.2f}" if halt else "",
        "Trained on": f"{training['start']} to {training['end']}",
        "Prices": training["price_basis"],
        "Data warnings": " ".join(training["data_warnings"]),
        "Fine-tuned from": training["fine_tuned_from"] or "",
        "Learner": f"{training['algorithm']}, seed {training['seed']}, {training['steps']:,} steps",
        "Checkpoint": f"best of {len(scores)} on held-out dates from {training['held_out_start']}"
        if scores and training["held_out_start"]
        else "",
        "Evidence": _evidence(training["evidence"]),
        "Export check": _export_check(facts.get("export_check")),
        "Data hash": training["data_hash"][:16],
        "Versions": settings(training["versions"]),
    }


def _universe(universe: Mapping[str, Any]) -> str:
    members = f"the members in {universe['members']}" if universe["members"] else ""
    if not universe["top"]:
        return members
    among = f" of {members}" if members else ""
    ranking = f"by value traded in {universe['window']} bars, ranked every {universe['every']}"
    return f"the top {universe['top']}{among}, {ranking}"


def _evidence(evidence: Mapping[str, Any] | None) -> str:
    if not evidence:
        return ""
    baseline, trust = evidence["baseline"], evidence["trust"]
    found = (
        f"alpha of {evidence['alpha']:.1%} a year over {baseline} on {evidence['bars']:,} held-out "
        f"training bars, with a t-statistic of {evidence['t_statistic']:.1f}"
    )
    if not trust:
        return f"{found}. That could be luck, so the policy holds {baseline}."
    share = "in full" if trust == 1 else f"at {trust:.0%} of their size"
    return f"{found}. The policy takes its positions {share}."


def _export_check(check: Mapping[str, Any] | None) -> str:
    if not check:
        return ""
    rows = f"{check['observations']:,} observations"
    if not check["tolerance"]:
        return f"matches the model on {rows}, including {check['ties']} ties"
    worst, tolerance = check["worst_error"], check["tolerance"]
    return f"worst error {worst:.2g} on {rows}, within the tolerance of {tolerance:.2g}"
