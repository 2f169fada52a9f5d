"""Which network never learns from which dates."""

from typing import NamedTuple, Self

import numpy as np

_GAP = 3  # decisions on each side of a held-out block, whose returns overlap its own


class Folds(NamedTuple):
    """Blocks of `days` from `origin`, dealt to the networks in turn.

    They go by the calendar, so each network's held-out dates stay unseen through a fine-tuning.
    """

    networks: int
    origin: float
    days: float

    @classmethod
    def over(cls, days: np.ndarray, count: int) -> Self:
        return cls(count, float(days[0]), float(days[-1] - days[0]) / count + 1e-6)

    def of(self, days: np.ndarray) -> np.ndarray:
        """The fold that holds each decision out."""
        return ((days - self.origin) // self.days).astype(np.int64) % self.networks

    def learnable(self, days: np.ndarray) -> np.ndarray:
        """(folds, decisions): True where the network may learn."""
        held_out = self.of(days) == np.arange(self.networks)[:, None]
        padded = np.pad(held_out, ((0, 0), (_GAP, _GAP)))
        near = np.lib.stride_tricks.sliding_window_view(padded, 2 * _GAP + 1, axis=1)
        return near.sum(axis=2) == 0
