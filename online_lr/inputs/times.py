"""Read only the times of a topic's messages, by which its partitions are merged."""

from collections.abc import Iterable, Iterator

import numpy as np

from consumers.source import Block
from online_lr.inputs.reader import Parse, Reader
from online_lr.schema.counts import Reason
from online_lr.utils.arrays import Array


class RecordClock:
    """It has a reader of its own, since the run's takes the messages once they are merged."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def read(self, block: Block) -> Iterator[tuple[Block, Array]]:
        return _times(self._reader.read(block))

    def finish(self) -> Iterator[tuple[Block, Array]]:
        return _times(self._reader.finish())


def _times(parses: Iterable[Parse]) -> Iterator[tuple[Block, Array]]:
    for parse in parses:
        batch = parse()
        times, records = np.full(batch.block.count, -1), batch.records
        assert records.times is not None
        times[batch.messages] = np.where(records.reasons == Reason.NONE, records.times, -1)
        yield batch.block, times
