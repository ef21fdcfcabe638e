"""numba's options and its cache on disk, in one place. `jit` is the way in.

Nothing uses fastmath. Sums keep their order, so results do not depend on block boundaries.
"""

import hashlib
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.extending import NativeValue, unbox

from online_lr.utils import intrinsics as intrinsics

# Kernels allocate nothing, so they run without numba's reference counting.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}

_TABLE = numba.types.Array(numba.float64, 2, "A", readonly=True)

# A module can be an argument. The kernel is compiled anew for each, and calls its functions.
unbox(numba.types.Module)(lambda kind, module, call: NativeValue(call.context.get_dummy_value()))


def type_of(value: Any) -> Any:
    return cpu_target.typing_context.resolve_value_type(value)


def inline(function: Callable[..., Any]) -> Any:
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(forceinline=True, **wrappers, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Any:
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile at every start.
        dispatcher._cache = _Cache(function)
    return dispatcher


def table_kernel(function: Callable[..., Any]) -> Any:
    dispatcher, lock = kernel(function), threading.Lock()

    def call(*arguments: Any) -> Any:
        with lock:
            if not dispatcher.overloads:
                dispatcher.compile((*map(numba.typeof, arguments[:-1]), _TABLE))
                dispatcher.disable_compile()
        return dispatcher(*arguments)

    return call


def entry_point(kernel: Any, module: Any, *examples: Any) -> Any:
    """A kernel for a module, arguments like `examples`, and last a table of any layout that it only
    reads. Calling it skips numba's dispatch, which costs more than learning a record."""
    return kernel.made.compile((numba.types.Module(module), *map(numba.typeof, examples), _TABLE))


class _Cache(FunctionCache):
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
    """Hash what a kernel can be built from: its folder, this one, and what its file imports."""
    imported = re.findall(r"^from (online_lr\S*) import", file.read_text("utf-8"), re.M)
    files = {*file.parent.glob("*.py"), *Path(__file__).parent.glob("*.py")}
    files.update(Path(str(sys.modules[module].__file__)) for module in imported)
    return hashlib.sha256(b"".join(each.read_bytes() for each in sorted(files))).hexdigest()
