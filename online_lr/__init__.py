"""A linear regressor that learns from a live price feed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from online_lr.api.model import Model
    from online_lr.api.offline import compare, refit
    from online_lr.api.regressor import OnlineRegressor

__all__ = ["Model", "OnlineRegressor", "compare", "refit"]
__version__ = "0.2.0"

_HOMES = {
    "Model": "model",
    "OnlineRegressor": "regressor",
    "compare": "offline",
    "refit": "offline",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without river."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"online_lr.api.{_HOMES[name]}"), name)
