from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from online_lr.inputs.formats import times

FRACTIONS = ["", ".5", ".125", ".123456", ".123456789"]


@pytest.mark.parametrize("last", FRACTIONS)
@pytest.mark.parametrize("zone", ["", "Z", "+02:00"])
@pytest.mark.parametrize("joint", ["T", " "])
def test_a_time_is_read_the_same_whatever_its_neighbours(last, zone, joint):
    texts = [f"2024-02-29{joint}23:59:07{fraction}{zone}" for fraction in [*FRACTIONS, last]]
    (spelling,) = times.spellings(pl.Series(texts), "time", None)
    moments = [
        each.replace(tzinfo=each.tzinfo or UTC) for each in map(datetime.fromisoformat, texts)
    ]
    expected = [(each - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(0, 0, 1) for each in moments]
    impossible = texts[-1].replace("02-29", "02-30")
    read = times.parse(pl.Series([impossible, *texts]), spelling)
    assert read.tolist() == [times.NO_TIME, *expected]
