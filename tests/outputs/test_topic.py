import json
from types import SimpleNamespace

import polars as pl
import pytest

from online_lr.outputs.table import Table
from online_lr.outputs.topic import Sent, TopicSink


@pytest.mark.parametrize(("first", "published"), [(10, range(15, 20)), (6, range(6, 20))])
def test_only_predictions_that_are_really_out_are_left_out(first, published):
    """Where the records begin before the checkpoint's offset, the log has been cut."""
    values = []
    producer = SimpleNamespace(send_all=lambda _, messages: values.extend(v for _, v in messages))
    sink = TopicSink(producer, "out", Sent(14, 0), start=10)
    sink.checkpointed(first)
    assert sink.sent == (Sent(14, 0) if first == 10 else None)
    for start in range(first, 20, 2):
        sink.write(Table.of(pl.DataFrame({"offset": [start, start + 1]})))
    assert [json.loads(each)["offset"] for each in values] == list(published)
    sink.checkpointed(20)
    assert sink.sent is None
