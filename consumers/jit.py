"""How this project compiles with numba: the options and the cache, in one place.

Nothing uses fastmath. Sums keep their order, so results do not depend on block boundaries.
"""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import NativeValue, unbox

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they run without numba's reference counting.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_njit: Any = numba.njit
_Base: Any = FunctionCache

# A module can be an argument. The kernel is compiled anew for each, and calls its functions.
unbox(numba.types.Module)(lambda kind, module, call: NativeValue(call.context.get_dummy_value()))


def inline(function: F) -> F:
    """Compile a piece of a kernel. Only compiled code can call it."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, _njit(forceinline=True, **wrappers, **_OPTIONS)(function))


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = _njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile at every start.
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


class _Cache(_Base):  # type: ignore[misc]
    """numba's cache, made to notice edits to callees and to survive a damaged or full disk."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        file = Path(self._py_func.__code__.co_filename)
        return (*super()._index_key(signature, codegen), _sources_digest(file))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first loads every compiler registry, which finished code does not need.
        try:
            return self._load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def _sources_digest(file: Path) -> str:
    """Hash the files that a kernel can be built from: its folder, and what its file imports."""
    imported = re.findall(
        r"^from ((?:consumers|online_lr)\S*) import", file.read_text("utf-8"), re.M
    )
    files = {*file.parent.glob("*.py"), *(Path(str(sys.modules[m].__file__)) for m in imported)}
    return hashlib.sha256(b"".join(each.read_bytes() for each in sorted(files))).hexdigest()
