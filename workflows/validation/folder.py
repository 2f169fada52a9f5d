"""The folder of a validation or a study, which is also what lets it resume."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from ...engine.errors import OutputError
from ...engine.files import check_output, staged

RESULT, PAGE = "validation.json", "report.html"
_OWN = (RESULT, PAGE, "equity.csv", "job.json", "lock", "policies")
_OWN += ("study.sqlite", "study.sqlite-journal", "best.yaml", "bars.parquet", "policy.zip")


@contextmanager
def claimed(folder: Path, job: str, force: bool) -> Iterator[str]:
    """Hold the folder for this job, and give a name that is the same whenever it resumes."""
    is_ours = (folder / "job.json").is_file()
    check_output(folder, force or is_ours, (*_OWN, *(_by_products(folder) if is_ours else ())))
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / "lock").acquire(0)
    except Timeout:
        raise OutputError(f"{folder} is in use by another process. Give another folder.") from None
    with held:
        record, result = (_read(folder / name) for name in ("job.json", RESULT))
        if record and not force and record["job"] != job:
            raise OutputError(
                f"{folder} holds work with other settings or data. "
                "Choose another folder, or pass --force to start over."
            )
        if result and not force and not result["failed_jobs"]:
            raise OutputError(f"{folder} already exists. Choose another name, or pass --force.")
        if force or not record:
            for path in (path for path in folder.iterdir() if path.name != "lock"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            write_text(
                folder / "job.json", json.dumps(record := {"job": job, "id": secrets.token_hex(6)})
            )
        yield record["id"]


def write_results(folder: Path, figures: dict[str, Any], equity: pd.DataFrame, page: bool) -> None:
    """The figures come last, and show that the work is finished."""
    write_text(folder / "equity.csv", equity.to_csv(lineterminator="\n"))
    if page:
        from ...engine.reports.pages import validation_page

        write_text(folder / PAGE, validation_page(folder.resolve().name, figures, equity))
    write_text(folder / RESULT, json.dumps({"format_version": 1} | figures, indent=1))


def write_text(path: Path, text: str) -> None:
    with staged(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _by_products(folder: Path) -> list[str]:
    """Checkpoints and scratch files."""
    return [path.name for pattern in ("policy.*", ".*.*") for path in folder.glob(pattern)]


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}
