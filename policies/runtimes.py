"""Running an exported actor. Each runtime imports its library only when it is asked for."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.replay import Act

TOLERANCE = 1e-5


def _onnx(actor: bytes) -> Act:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # A decision is too small to share, and one thread gives the same sums on every machine size.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    session: Any = onnxruntime.InferenceSession(actor, options, providers=["CPUExecutionProvider"])
    return lambda observations: session.run(["action"], {"observation": observations})[0]


def _torchscript(actor: bytes) -> Act:
    import torch

    with warnings.catch_warnings(action="ignore"):  # torch.jit is deprecated
        module = torch.jit.load(io.BytesIO(actor), map_location="cpu")

    def act(observations: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return module(torch.from_numpy(observations)).numpy()

    return act


# By runtime: its member of the policy file, and how to start it.
RUNTIMES: dict[str, tuple[str, Callable[[bytes], Act]]] = {
    "onnx": ("actor.onnx", _onnx),
    "torchscript": ("actor.pt", _torchscript),
}


def disagreement(act: Act, observations: np.ndarray, expected: np.ndarray) -> str | None:
    """How `act` departs from the expected actions, in a batch or alone; None if it does not."""
    for rows in (slice(None), slice(-1, None)):
        actions, wanted = act(observations[rows]), expected[rows]
        if actions.shape != wanted.shape:
            return f"its actions are shaped {actions.shape} where {wanted.shape} was expected"
        wrong = ~(np.abs(actions - wanted) <= TOLERANCE)
        if wrong.any():
            return f"it gives {actions[wrong][0]:.7g} where {wanted[wrong][0]:.7g} was expected"
    return None
