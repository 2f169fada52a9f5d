"""Compilation with a cache that notices a change in any file of the decision path."""

import hashlib
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.compiler import Flags
from numba.core.registry import cpu_target

from ..system.compiling import Function, compiled
from ..system.private_parts import require_private

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


def check_reference_counting_option() -> None:
    """Fail if numba's private `_nrt` option has gone, or no longer switches reference counts off.

    The kernels would still be right without it, but much slower.
    """
    require_private("numba", cpu_target.options, "_nrt")
    if cpu_target.options.parse_as_flags(Flags(), {"_nrt": False}).nrt:
        raise ImportError(
            f"barstep relies on '_nrt' in numba, but numba {numba.__version__} ignores it. "
            "Install barstep again, to get a version that it was tested with."
        )


check_reference_counting_option()


def _compiled(function: Function, allocates: bool, **options: Any) -> Function:
    # numba checks only a function's own file, so it would keep the old code of a callee in
    # another. It names cache files after the function: the digest in that name retires them.
    function.__qualname__ += f"_{_DIGEST}"
    options = {"_nrt": allocates, "no_cfunc_wrapper": True, "forceinline": False} | options
    return compiled(function, **options)


def kernel(function: Function) -> Function:
    """Compile a function that makes no array.

    It then counts no references, which for the 45 arrays of a call costs more than a bar's work.
    For the same reason, it is compiled into any other kernel that calls it.
    """
    return _compiled(function, allocates=False, forceinline=True)


def allocating_kernel(function: Function) -> Function:
    return _compiled(function, allocates=True)


def inlined(function: Function) -> Function:
    """Compile a part of a kernel. Python cannot call it, which spares much compiling."""
    return _compiled(function, allocates=False, forceinline=True, no_cpython_wrapper=True)


@inlined
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """To the start of `target`. Assigning a slice would make an array, in case they overlap."""
    for at in range(len(source)):
        target[at] = source[at]


def _plus(total: float, value: float) -> float:
    return total + value


# A sum that may be taken in any order, so that its loop can do several symbols at once.
plus = _compiled(_plus, allocates=False, forceinline=True, fastmath={"reassoc"})
