"""The columns of a record that are not numbers."""

from typing import Any

import polars as pl

from online_lr.utils.arrays import Array


class Labels:
    """Records' keys or times. A few may come as a list, since every call of polars is slow."""

    def __init__(self, cells: pl.Series | list[Any]) -> None:
        self._cells = cells

    @property
    def series(self) -> pl.Series:
        cells = self._cells
        return pl.Series("", cells, pl.String) if isinstance(cells, list) else cells

    @property
    def are_text(self) -> bool:
        """Times may have a type of their own."""
        return isinstance(self._cells, list) or self._cells.dtype == pl.String

    def to_list(self) -> list[Any]:
        return self._cells if isinstance(self._cells, list) else self._cells.to_list()

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, rows: slice | Array) -> Labels:
        return Labels(self.series[rows])
