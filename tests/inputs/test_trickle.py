"""A few records are read and written without polars. They must come out as a block's would."""

import csv
import io
import json
import random
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from online_lr.inputs import parser, trickle
from online_lr.outputs.table import PLAIN_SIZE, Table
from online_lr.pipeline import rows

NUMBERS = [
    None,
    "",
    " 7",
    "+7",
    "7.",
    ".5",
    "-0",
    "-0.0",
    "1e2",
    "1E-3",
    "1_0",
    "1,5",
    "0x1",
    "٣",
    "nan",
]
NUMBERS += ["1e31", "007", "0.1234567890123456789012345", 9007199254740993, True, 1e-9, 4e16, [1]]
KEYS = [
    None,
    "",
    " A",
    "a",
    "=A",
    "-1",
    "null",
    "annulled",
    "A,B",
    'A"',
    "é",
    "A\\",
    "[A]",
    7,
    "x" * 1001,
]
STAMPS = [
    None,
    "",
    "Total",
    "1",
    "9" * 19,
    "2024-02-30T10:00:00Z",
    "2024-01-01T24:00:00Z",
    "2024-01-01",
]
STAMPS += [
    "2024-01-01T10:00:60Z",
    "2024-01-01T10:00:00+05:30",
    "2024-01-01 10:00:00.123456789",
    1.7e9,
]
TIMES = {
    "epoch": lambda n: 1_700_000_000_000 + 700 * n,
    "seconds": lambda n: 1_700_000_000 + 0.7 * n,
    "zoned": lambda n: (
        f"2024-01-01T09:{n // 60:02}:{n % 60:02}.{n * 7919 % 10**9:09}" + ["Z", "+00:00"][n % 2]
    ),
    "local": lambda n: f"2024-01-01 09:{n // 60:02}:{n % 60:02}",
}
TASKS = [
    "--target y --features a,b",
    "--target y,b --features a,lag(y) --key symbol --where kind=trade --theta",
    "--target y --features mean(a,5s),b --key symbol --horizon 3s --where kind!=quote",
    "--target A --features B --join symbol --price a",
]


def records(seed, time):
    draw = random.Random(seed)
    for n in range(500):
        record = {
            "time": TIMES[time](n),
            "symbol": draw.choice("AB"),
            "kind": draw.choice(["trade"] * 5 + ["quote"]),
        }
        record |= {name: draw.gauss(5, 1) * 10.0 ** -(seed % 2 * 6) for name in "aby"}
        if n > 60 and draw.random() < 0.25:
            name = draw.choice(list(record))
            record[name] = draw.choice(
                {"time": STAMPS, "symbol": KEYS, "kind": KEYS}.get(name, NUMBERS)
            )
        yield record


def written(form, feed):
    if form == "arrays":
        return "".join(
            json.dumps({"time": each.pop("time"), "data": [each] * (n % 3)}) + "\n"
            for n, each in enumerate(feed, 1)
        )
    if form == "json":
        return "".join(json.dumps(each) + "\n" for each in feed)
    table = csv.writer(
        text := io.StringIO(), delimiter=form, lineterminator="\r\n" if form == ";" else "\n"
    )
    table.writerows([list(feed[0]), *(each.values() for each in feed)])
    return text.getvalue()


CASES = list(product([",", ";", "json", "arrays"], TASKS))


@pytest.mark.parametrize("seed", range(2 * len(CASES)))
def test_a_trickle_gives_the_same_bytes(cli, small_blocks, monkeypatch, seed):
    (form, task), time = CASES[seed // 2], list(TIMES)[(seed + seed // 8) % 4]
    Path("feed").write_text(written(form, list(records(seed, time))), newline="")
    output, taken, read = f"out.{['csv', 'jsonl'][seed // 3 % 2]}", [], trickle.Trickle.__call__

    def run():
        result = cli(f"replay feed {task} --output {output} --rejects bad.csv --lenient")
        return result, Path(output).read_bytes(), Path("bad.csv").read_bytes()

    def counted(*arguments):
        taken.append(read(*arguments))
        return taken[-1]

    small_blocks(150)
    monkeypatch.setattr(trickle.Trickle, "__call__", counted)
    quick = run()
    assert len(taken) > 30
    monkeypatch.setattr(parser, "FEW", 0)
    monkeypatch.setattr(rows, "FEW", -1)
    assert quick == run()


def test_numbers_are_spelled_alike():
    draw = np.random.default_rng(0)
    bits = draw.integers(2**63, size=50_000).view(float)
    numbers = np.r_[bits, 10.0 ** np.arange(-20, 16), draw.normal(size=5000).round(3), -0.0, np.nan]
    numbers = np.r_[numbers, draw.normal(size=20_000) * 10.0 ** draw.integers(-9, 16, 20_000)]
    frame = pl.DataFrame({"a": numbers[~(np.abs(numbers) >= PLAIN_SIZE)], "b": 1.0})
    plain, whole = (
        Table(pl.DataFrame, frame.columns, frame.to_numpy().tolist()),
        Table.of(frame.fill_nan(None)),
    )
    assert plain.json_lines()[0] == b"".join(whole.json_lines())
    assert plain.csv(False, False)[0] == b"".join(whole.csv(False, False))


def test_half_a_character_and_a_date_beyond_pythons(cli, small_blocks):
    Path("feed").write_text("".join(f'{{"k":"\\ud800","a":{n % 7},"y":{n}}}\n' for n in range(900)))
    whole = cli("replay feed --target y --key k")
    small_blocks(150)
    assert cli("replay feed --target y --key k") == whole
    days = pl.Series([*range(29), 3_000_000], dtype=pl.Int32).cast(pl.Date)
    pl.DataFrame({"date": days, "a": range(30), "y": range(30)}).write_parquet("feed.parquet")
    assert cli("replay feed.parquet --target y --output out.csv")["records"] == 30
