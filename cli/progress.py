"""Progress on stderr: a bar in a terminal, a line for each stage elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as rich
from rich.console import Console

from ..engine.system.progress import Progress


@contextmanager
def progress_bar(interrupted: str = "") -> Iterator[Progress]:
    console = Console(stderr=True, highlight=False)
    columns = (
        rich.TextColumn("{task.description}"),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(),
    )
    bar = rich.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    tasks: dict[str, rich.TaskID] = {}

    def report(stage: str, done: float) -> None:
        if stage not in tasks:
            if tasks:
                bar.remove_task(tasks.popitem()[1])
            tasks[stage] = bar.add_task(stage, total=None)
            if not console.is_terminal and stage != "Preparing":  # Keep an input error to one line.
                console.print(f"{stage}...")
        if done:
            bar.update(tasks[stage], total=1, completed=done)

    if console.is_terminal:
        bar.start()
    try:
        yield report
    except KeyboardInterrupt:
        console.print(f"Interrupted. {interrupted}".strip())
        raise SystemExit(130) from None
    finally:
        if console.is_terminal:
            bar.stop()
