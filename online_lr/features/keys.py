"""Number the symbols in the order of their first appearance."""

import logging
import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError, shorten

if TYPE_CHECKING:
    import polars as pl

    from online_lr.schema.labels import Labels

log = logging.getLogger(__name__)


class Keys:
    _known: pl.Enum | None

    def __init__(self, names: Iterable[str], most: int) -> None:
        self._numbers = {name: number for number, name in enumerate(names)}
        self._most, self._known = most, None
        self._alike = {_outline(name): name for name in self._numbers}
        self._twins = 0
        self.latest = np.zeros(0, np.int32)
        """What `number` last gave."""

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def names(self) -> list[str]:
        return list(self._numbers)

    def get(self, name: str) -> int | None:
        return self._numbers.get(name)

    def find(self, keys: Labels) -> Array:
        """Each key's number, or -1."""
        if len(keys) > 4 * len(self) + 256:  # Enough to pay for handing polars the whole list.
            import polars as pl

            if self._known is None or len(self._known.categories) < len(self):
                self._known = pl.Enum(self.names)
            found = keys.series.cast(self._known, strict=False).to_physical().cast(pl.Int32)
            return (found.fill_null(-1) if found.has_nulls() else found).to_numpy(writable=True)
        return np.array([self._numbers.get(key, -1) for key in keys.to_list()], np.int32)

    def number(self, keys: Labels) -> Array:
        """Each key's number. New keys get new ones."""
        numbers = self.latest = self.find(keys)
        if len(new := (numbers < 0).nonzero()[0]):
            for key in keys[new].series.unique(maintain_order=True):
                if len(self) >= self._most:
                    raise UsageError(
                        f"Key {shorten(key, 40)!r} is one more than the limit of {self._most:,}. "
                        "Check that --key names the symbol's column. "
                        "If it does, use --expire, or raise --max-keys."
                    )
                self._numbers[key] = len(self)
                self._look_for_twin(key)
            numbers[new] = self.find(keys[new])
        return numbers

    def _look_for_twin(self, key: str) -> None:
        """Some exchanges tell symbols apart by case, so keys are exact. But a slip is likelier."""
        if (twin := self._alike.setdefault(_outline(key), key)) != key and self._twins < 5:
            self._twins += 1
            log.warning("The keys %r and %r look alike, but each has its own model.", twin, key)


def _outline(key: str) -> str:
    return unicodedata.normalize("NFKC", key).casefold().rstrip(".\0")
