import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from online_lr.outputs.table import Table
from online_lr.outputs.topic import Sent, TopicSink


@pytest.mark.parametrize("cut", [11, 14, 15, 17])
def test_only_predictions_that_are_really_out_are_left_out(cut):
    """From the `cut` on, the offsets are those of a later leader."""
    values = []
    producer = SimpleNamespace(send_all=lambda _, messages: values.extend(v for _, v in messages))
    sink = TopicSink(producer, "out", Sent(14, 0, 3))
    sink.checkpointed()
    assert sink.sent == Sent(14, 0, 3)
    for offsets in np.arange(10, 20).reshape(-1, 2):
        rows = Table.of(pl.DataFrame({"y": [1.0, 2.0]}))
        sink.write(rows.beside({"offset": offsets}, 3 + (offsets >= cut)))
    assert [json.loads(each)["offset"] for each in values] == list(range(min(cut, 15), 20))
    assert sink.sent == Sent(19, 0, 4)
    sink.checkpointed()
    assert sink.sent is None
