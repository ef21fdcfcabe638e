"""Read JSON messages straight into types that hold only the fields in use.

This is the quick way where polars has none: through arrays, and for a few messages at a time.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from online_lr.inputs.formats import documents
from online_lr.inputs.formats.documents import Path
from online_lr.inputs.formats.nesting import EACH, in_message
from online_lr.schema.dialect import Dialect
from online_lr.utils.arrays import Array, Floats

_NUMBER, _TEXT = (float | None, math.nan), (str | int | float | None, None)
"""A field's type, and its value where it is absent."""


class Typed:
    def __init__(
        self,
        dialect: Dialect,
        values: Sequence[str],
        texts: Sequence[str],
        leaves_items: bool = False,
    ) -> None:
        """A `ValueError` if no one type has all these fields. If it `leaves_items`, the fields are
        the envelope's, and the records stay as text."""
        if dialect.decimal == "," or set(values) & set(texts):
            raise ValueError("the numbers need their text")
        self._paths = {n: in_message(dialect.paths[n], dialect.records) for n in (*values, *texts)}
        self._values, self._texts, self._names = values, texts, dict[str | int, str]()
        tree: dict[Any, Any] = {}
        kinds = {path: _NUMBER if name in values else _TEXT for name, path in self._paths.items()}
        kinds |= {tuple(dialect.records): (msgspec.Raw, None)} if leaves_items else {}
        for (*parents, leaf), kind in kinds.items():
            level = tree
            for step in parents:
                if type(level := level.setdefault(step, {})) is not dict:
                    raise ValueError("a field is also an object")
            level[leaf] = kind
        kind, self._nothing = self._type(tree)
        self._decode = msgspec.json.Decoder(kind, strict=False).decode
        arrays = [
            (*dialect.records[:at],) for at, step in enumerate(dialect.records) if step == EACH
        ]
        self._entries = [self._getter([path]) for path in arrays]
        depths = {name: path.count(EACH) for name, path in self._paths.items()}
        self._levels = [[n for n in values if depths[n] == at] for at in range(len(arrays) + 1)]
        self._numbers = [self._getter([self._paths[n] for n in each]) for each in self._levels]
        self._words = [(depths[name], self._getter([self._paths[name]])) for name in texts]

    def _type(self, tree: Any) -> tuple[Any, Any]:
        if type(tree) is not dict:
            return tree  # type: ignore[no-any-return]
        if EACH in tree:
            return list[self._type(tree[EACH])[0]], ()  # type: ignore[misc]
        if len(kinds := {*map(type, tree)}) > 1:
            raise ValueError("an array is also an object")
        steps = range(max(tree) + 1) if int in kinds else tree
        names = {self._name(step): step for step in steps}
        unused = msgspec.Raw, None
        fields: Any = [(name, *self._type(tree.get(step, unused))) for name, step in names.items()]
        how: Any = {"array_like": True} if int in kinds else {"rename": names}
        kind = msgspec.defstruct("Fields", fields, frozen=True, gc=False, **how)
        return kind, kind()

    def _name(self, step: str | int) -> str:
        return self._names.setdefault(step, f"f{len(self._names)}")

    def _getter(self, paths: Sequence[Path]) -> Callable[[Any], Any]:
        """Of the item of the last array on these paths."""
        rests = (path[len(path) - (*path[::-1], EACH).index(EACH) :] for path in paths)
        names = [".".join(map(self._name, rest)) for rest in rests]
        return attrgetter(*names) if any(names) else lambda item: item

    def _alone(self, message: bytes) -> Any:
        with suppress(ValueError, RecursionError):
            return self._decode(message)
        return self._nothing

    def few(self, messages: list[bytes]) -> tuple[Floats, list[list[str | None]]]:
        """The values and texts of messages that are each a record, or else a `ValueError`."""
        try:
            items = list(map(self._decode, messages))
        except RecursionError as error:
            raise ValueError from error
        values = np.array(list(map(self._numbers[0], items)), float, ndmin=2)
        texts = [[documents.text(get(item)) for item in items] for _, get in self._words]
        return values if self._values[1:] else values.T, texts

    def __call__(
        self, messages: list[bytes]
    ) -> tuple[Floats, list[list[str | None]], Array, list[Any]]:
        """The records' values and texts, each one's message, and the records. A message that does
        not fit the types has no records, or where each is a record, one with no values."""
        try:
            levels = [list(map(self._decode, messages))]
        except ValueError, RecursionError:
            levels = [list(map(self._alone, messages))]
        parents: list[Any] = [np.arange(len(messages))]
        for enter in self._entries:
            arrays = list(map(enter, levels[-1]))
            counts = np.fromiter(map(len, arrays), np.intp, len(arrays))
            levels.append(list(chain.from_iterable(arrays)))
            parents = [*(each.repeat(counts) for each in parents), np.arange(len(levels[-1]))]
        values = np.empty((len(levels[-1]), len(self._values)), order="F")
        for items, names, get, rows in zip(
            levels, self._levels, self._numbers, parents, strict=True
        ):
            if names:
                cells = chain.from_iterable(map(get, items)) if names[1:] else map(get, items)
                table = np.fromiter(cells, float, len(items) * len(names)).reshape(-1, len(names))
                table = table if items is levels[-1] else table[rows]
                if names == self._values:
                    values = table
                else:
                    values[:, [*map(self._values.index, names)]] = table
        texts = []
        for depth, get in self._words:
            words = list(map(get, levels[depth]))
            words = words if {*map(type, words)} <= {str} else list(map(documents.text, words))
            texts.append(
                words
                if depth == len(self._entries)
                else [words[n] for n in parents[depth].tolist()]
            )
        return values, texts, parents[0], levels[-1]
