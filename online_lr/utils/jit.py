"""Mark functions for numba. It is loaded when one is first called, so `inspect` never loads it."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any, cast


class Deferred:
    """Stands in for the numba object that `make` returns, given the module `compiler`."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make = make

    @cached_property
    def made(self) -> Any:
        return self._make(import_module("online_lr.utils.compiler"))

    @property
    def _numba_type_(self) -> Any:
        """numba asks for this when compiled code names the object."""
        return import_module("online_lr.utils.compiler").type_of(self.made)

    def __call__(self, *arguments: Any) -> Any:
        return self.made(*arguments)


def inline[F: Callable[..., Any]](function: F) -> F:
    """A piece of a kernel. Only compiled code can call it."""
    return cast(F, Deferred(lambda compiler: compiler.inline(function)))


def kernel[F: Callable[..., Any]](function: F) -> F:
    """A compiled function that Python calls. It releases the GIL, and checks no bounds."""
    return cast(F, Deferred(lambda compiler: compiler.kernel(function)))


def table_kernel[F: Callable[..., Any]](function: F) -> F:
    """A kernel that only reads its last argument, a table. One compilation serves every layout."""
    return cast(F, Deferred(lambda compiler: compiler.table_kernel(function)))
