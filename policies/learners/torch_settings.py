"""The settings of torch that every algorithm shares: its device and its threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ...engine.errors import SettingsError


def check_device(name: str) -> None:
    device = torch.device(name)
    counts = {"cpu": lambda: 1, "cuda": torch.cuda.device_count, "mps": torch.mps.device_count}
    if (device.index or 0) >= counts[device.type]():
        raise SettingsError(
            f"learner.device is {name}, but torch {torch.__version__} finds no such "
            "device. Set it to cpu, or install a torch built for your GPU."
        )


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Sums depend on how they are split, so a seed fixes a policy only with the thread count."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
