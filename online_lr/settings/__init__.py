"""What a run is asked to do: `options` declares each option, and `values` reads them from text."""

from online_lr.settings.options import Settings

__all__ = ["Settings"]
