"""One reader for every source and command: it decides each file's dialect from its head."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from consumers.source import Block
from online_lr.inputs.batch import Batch
from online_lr.inputs.formats import FORMATS
from online_lr.inputs.formats.conditions import Condition, conditions
from online_lr.inputs.formats.sniffer import HEAD_BYTES, HEAD_LINES, Content, Sniffer
from online_lr.inputs.parser import Parser
from online_lr.inputs.schemas.decoder import Decoder, advice
from online_lr.schema.dialect import Dialect, NoRecords, Undecided
from online_lr.schema.records import Columns
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError

log = logging.getLogger(__name__)

type Chooser = Callable[[Sniffer, bool], Columns]
"""Settles the columns from a file's head. The flag says that no more of the head will come."""
type Parse = Callable[[], Batch]
"""Parses one block. Any thread may call it."""

ENOUGH_TO_FAIL = 50
MOST_UNWANTED_BYTES = 64 << 20
"""How much of a JSON feed may come before the first message that `--where` keeps."""


class Reader:
    def __init__(
        self,
        settings: Settings,
        choose: Chooser,
        columns: Columns | None,
        dialects: dict[int, Dialect],
        live: bool,
        expected: Dialect | None = None,
        twin_of: Reader | None = None,
    ) -> None:
        """`columns` and `dialects` are those that are settled already. The first file that has no
        dialect yet is `expected` to be like this one."""
        self._expected, self._quiet = expected, bool(twin_of)
        self._decoder: Decoder | None = twin_of._decoder if twin_of else Decoder.of(settings)
        self._settings, self._choose, self._live = settings, choose, live
        self._columns, self._dialects = columns, dialects
        self._where = conditions(settings)
        self._parsers: dict[int, Parser] = {}
        self._held: dict[int, _Held] = {}
        self.doubt: str | None = None
        """Why records are being held back, if they are."""
        self._said = ""

    def read(self, block: Block) -> Iterator[Parse]:
        """Blocks are held back until their file's dialect is decided."""
        # A tail still watches the file before for late writes.
        for stream in [each for each in self._held if each < block.stream - self._live]:
            yield from self._give_up(stream, is_last=False)
        if block.stream in self._dialects:
            if not block.sample:
                yield self._parse(block, 0)
        elif block.count:
            held = self._held.setdefault(block.stream, _Held(self._where))
            if held.add(block, self._text(block)):
                try:
                    yield from self._release(block.stream, final=held.is_enough)
                except Undecided as doubt:
                    is_known = self._columns and self._dialects and not isinstance(doubt, NoRecords)
                    if held.is_enough or is_known:
                        raise
                    self.doubt = str(doubt) if held.lines > 1 else None

    def insist(self) -> Iterator[Parse]:
        """Records have been held back for long. With enough of them, decide now or fail."""
        for stream, held in list(self._held.items()):
            if held.lines >= ENOUGH_TO_FAIL:
                yield from self._release(stream, final=True)

    def twin(self) -> Reader:
        """Another that starts as this one stands, and says nothing."""
        known = self._columns, self._dialects
        return Reader(self._settings, self._choose, *known, self._live, self._expected, self)

    @property
    def is_up(self) -> bool:
        """False while it waits for a schema registry."""
        return not self._decoder or self._decoder.is_up

    def close(self) -> None:
        if self._decoder:
            self._decoder.close()

    def columns_used(self, stream: int) -> list[str] | None:
        """Of a file that is being parsed. Its later blocks need have no others."""
        return self._parsers[stream].used if stream in self._parsers else None

    def finish(self) -> Iterator[Parse]:
        for stream in list(self._held):
            yield from self._give_up(stream, is_last=True)

    def _give_up(self, stream: int, is_last: bool) -> Iterator[Parse]:
        """No more of this file will come: make the best of what is held."""
        try:
            if self._live and not is_last:  # Its records would take the position back.
                name = self._held[stream].blocks[0].name
                raise Undecided(f"A rotated file of {name} had no usable record.")
            yield from self._release(stream, final=True)
        except Undecided as doubt:
            if (is_last and not self._columns) or not (self._live or isinstance(doubt, NoRecords)):
                raise
            if (lines := self._held.pop(stream).lines) > 1:
                log.warning("Passing over %d lines. %s", lines, doubt)

    def _release(self, stream: int, final: bool) -> Iterator[Parse]:
        self._columns, dialect = self._decide(self._held[stream], final)
        blocks, skip = self._held.pop(stream).blocks, dialect.skip
        # A new dict, since records that are already handed on keep the dialects as they were.
        self._dialects = dict(sorted(self._dialects.items())[-2:]) | {stream: dialect}
        self._parsers, self.doubt = {}, None
        if (facts := dialect.describe()) != self._said and not self._quiet:
            self._said = facts
            facts = facts.replace("JSON", "messages by their schema") if self._decoder else facts
            log.info("Reading %s: %s.", blocks[0].name, facts)
        for block in blocks:
            if not block.sample and (skip < block.count or block.are_messages):
                yield self._parse(block, min(skip, block.count))
            skip = max(skip - block.count, 0)

    def _decide(self, held: _Held, final: bool) -> tuple[Columns, Dialect]:
        first = held.blocks[0]
        before = self._dialects[max(self._dialects)] if self._dialects else self._expected
        try:
            sniffer = Sniffer(held.head(), self._settings, before, tuple(first.fields()))
            columns = self._columns or self._choose(sniffer, final)
            columns = sniffer.with_its_time(columns)
            dialect = sniffer.conclude(columns)
        except UsageError as error:
            # A live feed goes on as it was, whatever a new file's first messages happen to be.
            if self._live and self._columns and before and FORMATS[before.format].SELF_DESCRIBING:
                with suppress(Undecided):
                    Parser(before, self._columns, self._settings, first)
                    return self._columns, replace(before, skip=0)
            if first.are_messages and (cause := advice(held.blocks, self._decoder)):
                raise (Undecided if held.lines < 3 else UsageError)(
                    f"{first.name}: {cause}"
                ) from None
            raise type(error)(f"{first.name}: {error}") from None
        return columns, dialect

    def _text(self, block: Block) -> Content:
        """In UTF-8. A replay has been decoded already, as a whole."""
        if self._decoder:
            return self._decoder(block)
        encoding = self._live and self._settings.encoding
        text: Content = (
            block.content.decode(encoding, "replace").encode() if encoding else block.content
        )
        return text

    def _parse(self, block: Block, skip: int) -> Parse:
        assert self._columns
        if block.stream not in self._parsers:
            dialect = self._dialects[block.stream]
            self._parsers[block.stream] = Parser(dialect, self._columns, self._settings, block)
        if self._decoder and "@key" in self._parsers[block.stream].used:
            block.read_keys(self._decoder.keys)
        return partial(self._parsers[block.stream], block, self._text(block), skip, self._dialects)


class _Held:
    """A file's first blocks, and the text of them that its dialect is decided from."""

    def __init__(self, where: dict[str, Condition]) -> None:
        self.blocks: list[Block] = []
        self.lines = self._bytes = self._unwanted = 0
        self._texts: list[bytes] = []
        of_text = [each.allowed for name, each in where.items() if not name.startswith("@")]
        self._signs = [value.encode() for values in of_text for value in values]

    def add(self, block: Block, text: Content) -> bool:
        """Hold a block. Return whether it adds anything to the head."""
        self.blocks.append(block)
        if isinstance(text, pl.DataFrame):
            self.lines += block.count
            return True
        if not isinstance(text, bytes):
            first = np.arange(block.count if self._signs else min(block.count, HEAD_LINES))
            text = b"\n".join([*text.lines(first), b""])
        self._unwanted += len(text)
        if self._signs and text.startswith(b"{") and self._unwanted < MOST_UNWANTED_BYTES:
            # Of mixed messages, only those that `--where` might keep say anything.
            wanted = (line for line in text.splitlines(True) if any(s in line for s in self._signs))
            text = b"".join(wanted)
        self._texts.append(text)
        self.lines, self._bytes = self.lines + text.count(b"\n"), self._bytes + len(text)
        return bool(text)

    @property
    def is_enough(self) -> bool:
        return self.lines >= HEAD_LINES or self._bytes > HEAD_BYTES

    def head(self) -> bytes | pl.DataFrame:
        return b"".join(self._texts) or self.blocks[0].content
