"""Compiling with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first use, and keep the code on disk until the function's own file changes."""
    try:
        return cast(Function, numba.njit(cache=True, error_model="numpy", **options)(function))
    except RuntimeError:  # No folder is writable, as for a container's user with no home.
        return cast(Function, numba.njit(error_model="numpy", **options)(function))
