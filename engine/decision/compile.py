"""Compilation with a cache that notices a change in any file of the decision path."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable)

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


def kernel(function: Function) -> Function:
    """Compile `function` with numba, cached across runs.

    numba checks only a function's own file, so it would keep the old code of a callee in
    another. It names cache files after the function: the digest in that name retires them.
    """
    function.__qualname__ += f"_{_DIGEST}"
    return cast(Function, njit(cache=True, error_model="numpy")(function))
