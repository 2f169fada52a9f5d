"""Targets that move part of the way to their aims at each decision, for many decisions at once."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .network import by_fold

_CHUNK = 64  # decisions that are summed by one product of matrices
_WIDE = 1000  # numbers in a row, from which a loop over the rows is quicker
_LEAST_POWER = -30  # Beyond e to this power, products would be subnormal numbers, which are slow.


def targets_of(aims: Tensor, speeds: Tensor) -> Tensor:
    """A new account's, for aims of (folds, decisions, symbols), and with a gradient."""
    steps = torch.cat([aims[:, :1], by_fold(speeds) * aims[:, 1:]], dim=1)
    return _decayed_sums(steps, speeds)


def followed(aims: Tensor, speed: float, before: Tensor) -> Tensor:
    """The targets that go on from `before`, for aims of (decisions, ...), which it overwrites."""
    if before.numel() >= _WIDE:
        for row in aims:
            before = row.lerp_(before, 1 - speed)
        return aims
    aims[0].lerp_(before, 1 - speed)
    return targets_of(aims.reshape(1, len(aims), -1), aims.new_tensor([speed])).reshape(aims.shape)


def _decayed_sums(steps: Tensor, speeds: Tensor, span: int = 1) -> Tensor:
    """y[t] = steps[t] + (1 - speed) ** span * y[t - 1], without a loop over t."""
    folds, length, symbols = steps.shape
    log_decay = by_fold(torch.log1p(-speeds.clamp_max(1 - 1e-6))) * span
    ages = torch.arange(min(length, _CHUNK), device=steps.device)
    lags = ages[:, None] - ages
    powers = log_decay * lags.clamp_min(0)
    decays = powers.clamp_min(_LEAST_POWER).exp() * ((lags >= 0) & (powers > _LEAST_POWER))
    if length <= _CHUNK:
        return decays @ steps
    chunks = pad(steps, (0, 0, 0, -length % _CHUNK)).reshape(folds, -1, _CHUNK, symbols)
    within = decays[:, None] @ chunks
    carried = pad(_decayed_sums(within[:, :-1, -1], speeds, span * _CHUNK), (0, 0, 1, 0))
    fading = decays[:, :, :1] * log_decay.clamp_min(_LEAST_POWER).exp()
    return (within + fading[:, None] * carried[:, :, None]).flatten(1, 2)[:, :length]
