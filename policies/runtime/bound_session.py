"""An ONNX session that decides bar after bar in the same memory."""

import threading
from typing import Any

import numpy as np
import onnxruntime


class BoundSession(threading.local):
    """Observations to actions. Binding its arrays once halves the time of a small decision.

    Each thread has arrays of its own.
    """

    def __init__(self, session: Any) -> None:
        self._session = session
        self._bound: tuple[np.ndarray, np.ndarray, Any] | None = None

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if self._bound is None or self._bound[0].shape != observations.shape:
            return self._bind(observations)
        inputs, actions, binding = self._bound
        inputs[...] = observations
        self._session.run_with_iobinding(binding)
        return actions.copy()

    def _bind(self, observations: np.ndarray) -> np.ndarray:
        """Only a plain run tells the shape of the actions."""
        inputs = np.array(observations, dtype=np.float32, order="C")
        actions = self._session.run(["action"], {"observation": inputs})[0].copy()
        binding, shared = self._session.io_binding(), onnxruntime.OrtValue.ortvalue_from_numpy
        binding.bind_ortvalue_input("observation", shared(inputs))
        binding.bind_ortvalue_output("action", shared(actions))
        self._bound = inputs, actions, binding
        return actions.copy()
