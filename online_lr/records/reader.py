"""One reader for every source and command: it decides each file's dialect from its head."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

from consumers.cursor import FileBlock
from consumers.source import Block
from online_lr.errors import Mistake
from online_lr.flow import Columns, Records
from online_lr.records import parquet
from online_lr.records.dialect import Dialect, Undecided
from online_lr.records.parser import Parser
from online_lr.records.survey import HEAD_BYTES, HEAD_LINES, Survey, conditions, head_of
from online_lr.settings import Settings

log = logging.getLogger(__name__)

Chooser: TypeAlias = Callable[[Survey, bool], Columns]
"""Settles the columns from a survey, and from whether that is all there will be to go on."""
Parse: TypeAlias = Callable[[], Records]
"""Parses one block. Any thread may call it."""


class Reader:
    def __init__(
        self,
        settings: Settings,
        choose: Chooser,
        columns: Columns | None,
        dialects: dict[int, Dialect],
        encoding: str | None = None,
    ) -> None:
        self._settings, self._choose, self._encoding = settings, choose, encoding
        self._columns, self._dialects = columns, dialects
        self._parsers: dict[int, Parser] = {}
        self._held: list[Block] = []
        self.doubt: str | None = None
        """Why records are being held back, if they are."""
        self._said = ""
        self._began: int | None = None

    def read(self, block: Block) -> Iterator[Parse]:
        """Blocks are held back until their file's dialect is decided."""
        if self._held and self._held[0].stream != block.stream:
            yield from self.finish()
        if block.stream in self._dialects:
            if not block.sample:
                yield self._parse(block, 0)
            return
        if not block.count:
            return
        self._held.append(block)
        lines, size = sum(b.count for b in self._held), sum(len(b.data) for b in self._held)
        enough = lines >= HEAD_LINES or size > HEAD_BYTES
        try:
            self._decide(final=enough)
        except Undecided as doubt:
            if enough:
                raise
            self.doubt = str(doubt) if lines > 1 else None
        else:
            yield from self._release()

    def finish(self) -> Iterator[Parse]:
        """No more of this file will come: make the best of what is held."""
        if self._held:
            try:
                self._decide(final=True)
            except Undecided:
                if self._columns is None or sum(each.count for each in self._held) > 1:
                    raise
                self._held.clear()  # A later file that has only its header.
            yield from self._release()

    def _decide(self, final: bool) -> None:
        first = self._held[0]
        before = self._dialects[max(self._dialects)] if self._dialects else None
        try:
            if isinstance(first, parquet.FrameBlock):
                survey = parquet.survey(first, self._settings, before)
            else:
                head = head_of(b"".join(map(self._text, self._held)))
                survey = Survey.of_text(head, self._settings, before, first.fields)
            columns = self._columns or self._choose(survey, final)
            dialect = survey.conclude(columns)
        except Mistake as mistake:
            raise type(mistake)(f"{first.name}: {mistake}") from None
        # A new dict, since records that are already handed on keep the dialects as they were.
        self._dialects = dict(sorted(self._dialects.items())[-2:]) | {first.stream: dialect}
        self._columns, self._parsers = columns, {}
        if columns.time and isinstance(first, FileBlock) and not self._settings.order:
            self._check_order(
                first.name, survey.first_time(list(map(survey.names.find, columns.time)))
            )
        if (facts := dialect.describe()) != self._said:
            self._said = facts
            log.info("Reading %s: %s.", first.name, facts)

    def _check_order(self, name: str, start: int | None) -> None:
        if start is None:
            log.warning(
                "The times in %s cannot be read. If it is newest first, give --order.", name
            )
        elif self._began is not None and start < self._began:
            log.warning("%s starts earlier than the file before it. Are they in order?", name)
        self._began = start

    def _release(self) -> Iterator[Parse]:
        held, self._held, self.doubt = self._held, [], None
        skip = self._dialects[held[0].stream].skip if held else 0
        for block in held:
            if not block.sample:
                yield self._parse(block, min(skip, block.count))
            skip = max(skip - block.count, 0)

    def _text(self, block: Block) -> bytes:
        return (
            block.data.decode(self._encoding, "replace").encode() if self._encoding else block.data
        )

    def _parse(self, block: Block, skip: int) -> Parse:
        assert self._columns
        if block.stream not in self._parsers:
            where = conditions(self._settings)
            self._parsers[block.stream] = Parser(
                self._dialects[block.stream], self._columns, where, block.fields
            )
        return partial(self._parsers[block.stream], block, self._text(block), skip, self._dialects)
