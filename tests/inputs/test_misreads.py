"""Files that would give a wrong number in silence, and more of the forms that real ones have."""

import bz2
import json
import lzma
import random
import shlex
import zipfile
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from online_lr.inputs.formats import times
from tests.inputs.test_forms import CLEAN, ROWS, TASK, epoch, messages, table
from tests.support import DATA, index, needs_data, theta

LAGGED = "--target close --features lag(close,1)"


@pytest.fixture
def expected(cli):
    Path("clean.csv").write_text(CLEAN)
    return cli(f"replay clean.csv {TASK}")


def as_pandas():
    return pd.DataFrame(ROWS, columns=["date", "open", "close"])


@needs_data
@pytest.mark.parametrize("name", index("forms/expected.json"))
def test_the_reference_forms(cli, name):
    facts = index("forms/expected.json")[name]
    outcome = cli.run("refit --json " + shlex.join([str(DATA / "forms" / name), *facts["options"]]))
    if outcome.status:
        assert facts["or_a_message_with"] in outcome.err
    else:
        result = json.loads(outcome.out)
        assert result["learned"] == facts["records"]
        assert theta(result) == pytest.approx(theta(facts), rel=1e-8)


FORMS = {
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("utf-16", "utf-16-be", "utf-32")},
    "quoted lines": "".join(
        f'"{line}"\n' for line in CLEAN.replace("open", '""open""').splitlines()
    ),
    "short rows": table("date,open,close,zone"),
    "comma before the fraction": table(time='"%Y-%m-%d %H:%M:%S,000"'),
    "zone in brackets": table(time="%Y-%m-%dT%H:%M:%S+00:00[Europe/London]"),
    "JavaScript": table(
        time=lambda t: (
            f"{t + timedelta(hours=2):%a %b %d %Y %H:%M:%S} GMT+0200 (Eastern European Time)"
        )
    ),
    "MST": table(time=lambda t: f"{t - timedelta(hours=7)} MST"),
    "periods": table(
        time=lambda t: f"{t:%d.%m.%Y %H:%M} - {t + timedelta(hours=1):%d.%m.%Y %H:%M}"
    ),
    "unnamed epochs, newest first": table("时间,open,close", epoch(1000), rows=ROWS[::-1]),
    "envelope": json.dumps({"count": 60, "results": messages()[::-1]}),
    "pretty envelope": json.dumps({"meta": {"n": 1}, "data": {"bars": messages()}}, indent=1),
    "pretty messages": "\n".join(json.dumps(each, indent=2) for each in messages()),
    "keyed by date": json.dumps({"s": {m.pop("date"): m for m in messages()[::-1]}}),
    "pandas columns": as_pandas().set_index("date").to_json(date_format="iso"),
    "pandas split": as_pandas().to_json(orient="split", date_format="iso"),
    "arrays by column": json.dumps(
        {n: [m[n] for m in messages()] for n in messages()[0]} | {"s": "ok"}
    ),
    "row numbers": as_pandas().reset_index().to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(cli, expected, form):
    Path("feed").write_bytes(
        FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode()
    )
    assert cli(f"replay feed {TASK.replace('--features open', '')}") == expected


def test_a_zip_of_one_file_and_feather(cli, expected):
    with zipfile.ZipFile("feed.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bars.csv", CLEAN)
    as_pandas().to_feather("feed.feather")
    assert cli(f"replay feed.zip {TASK}") == cli(f"replay feed.feather {TASK}") == expected


def test_parquet_as_pandas_and_arrow_write_it(cli, expected):
    frame = as_pandas().set_axis([n * n for n in range(60)])
    frame["date"] = frame["date"].dt.tz_localize("UTC").dt.tz_convert("+05:30")
    frame["month"], frame["id"] = pd.Period("2024-01"), b"\0\xff"
    wide = pa.array([Decimal(1)] * 60, pa.decimal256(50, 2))
    pq.write_table(pa.Table.from_pandas(frame).append_column("wide", wide), "feed.parquet")
    result = cli(f"replay feed.parquet {TASK.replace('--features open', '--key id')}")
    assert result["models"] == [expected["models"][0] | {"key": "0x00ff"}]
    as_pandas().assign(date=pd.period_range("2020-01", periods=60, freq="M"))[::-1].to_parquet(
        "months"
    )
    assert cli(f"replay months {LAGGED}") == cli(f"replay clean.csv {LAGGED}")


def test_a_workbook_with_a_hidden_sheet_a_cover_and_percentages(cli, expected):
    with xlsxwriter.Workbook("feed.xlsx", {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        hidden, cover, sheet = (book.add_worksheet() for _ in range(3))
        hidden.write_column(0, 0, range(50))
        cover.write_row(0, 0, ["Version", 2])
        cover.activate()
        hidden.hide()
        sheet.write_row(1, 1, ["date", "open", "close"])
        for number, (when, a, b) in enumerate(ROWS, start=2):
            sheet.write_row(number, 1, [when, a])
            sheet.write(number, 3, b / 100, book.add_format({"num_format": "0.00%"}))
    assert cli(f"replay feed.xlsx {TASK}") == expected


@pytest.mark.parametrize("writer", ["write_csv", "write_ndjson", "write_parquet"])
@pytest.mark.parametrize("way", [1, -1])
def test_pages_out_of_order_are_refused_anywhere_in_a_file_and_can_be_sorted(cli, writer, way):
    whole = pl.DataFrame(
        {
            "time": range(1_700_000_000, 1_700_009_000),
            "close": random.Random(0).sample(range(9000), 9000),
        }
    )
    whole.write_csv("same.csv")
    getattr(pl.concat([page[::way] for page in list(whole.iter_slices(3000))[::-way]]), writer)(
        "feed"
    )
    assert "--order time" in cli.fails(f"replay feed {LAGGED}")
    assert cli(f"replay feed {LAGGED} --order time") == cli(f"replay same.csv {LAGGED}")


def test_symbols_one_after_another_and_a_few_wrong_times_are_in_order(cli):
    rows = [
        (when.replace(year=2099) if n in (9, 10, 11) else when, a, b)
        for n, (when, a, b) in enumerate(ROWS)
    ]
    lines = table(rows=rows).splitlines()
    Path("feed").write_text(
        "\n".join([f"s,{lines[0]}", *(f"{s},{n}" for s in "AB" for n in lines[1:])])
    )
    cli(f"replay feed {LAGGED} --key s")
    assert "Warning" not in cli.messages and "--key" in cli.fails(f"replay feed {LAGGED}")


@pytest.mark.parametrize("title", ["", "Missing values are -999.\n"])
def test_a_marker_is_a_missing_value(cli, expected, title):
    marked = [(ROWS[0][0], -999.0, 1.0)] * 3 + ROWS
    Path("feed").write_text(title + table(rows=marked))
    result = cli(f"replay feed {TASK}")
    assert (result["models"], result["skipped"]) == (expected["models"], {"missing value": 3})
    Path("feed").write_text(
        table(rows=marked).replace("-999.0", "k.A.", 1).replace("-999.0", "-1.00")
    )
    assert cli(f"replay feed {TASK} --missing -1,k.a.") == result


def test_a_marker_that_first_comes_late_is_pointed_out(cli):
    Path("feed").write_text(
        "x,y\n" + "".join(f"{n % 7},{-99.99 if n > 2990 else n % 5}\n" for n in range(3000))
    )
    assert "--missing -99.99" in cli.fails("refit feed --target y")
    assert cli("refit feed --target y --missing -99.99")["learned"] == 2991
    for command in ("replay feed --target y", "refit feed --target y --lenient"):
        assert cli(command) and "--missing -99.99" in cli.messages


@pytest.mark.parametrize("rows", [ROWS, ROWS[::-1]])
@pytest.mark.parametrize("second", ["Annual\ndate,open,close", "date,high,low"])
def test_a_second_table_is_not_learned_with_the_first(cli, expected, rows, second):
    Path("feed").write_text(f"Monthly\n{table(rows=rows)}\n{table(second, rows=ROWS[:5])}")
    assert "ine 64 begins a second table" in cli.fails(f"replay feed {TASK}")
    assert cli(f"replay feed {TASK} --table 1") == expected
    assert cli(f"replay feed --table 2 --target {second.split(',')[-1]}")["records"] == 5


def test_pages_of_one_report_are_one_table(cli, expected):
    Path("feed").write_text(f"Page 1\n{table(rows=ROWS[:30])}\nPage 2\n{table(rows=ROWS[30:])}")
    assert cli(f"replay feed {TASK}")["models"] == expected["models"]


@pytest.mark.parametrize(
    "header", [",Px,Px\n,A,B\ndate,,", ",Px,\ndate,A,B", "date,Open,Px\nTicker,A,B"]
)
def test_two_header_rows_name_a_column_by_both(cli, expected, header):
    Path("feed").write_text(table(header))
    task = TASK.replace("close --features open", "'Px B'")
    assert theta(cli(f"replay feed {task}")) == theta(expected)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("01-Jul-62", datetime(1962, 7, 1)),
        ("01-Jul-24", datetime(2024, 7, 1)),
        ("202401", datetime(2024, 1, 1)),
        ("Mar-21", datetime(2021, 3, 1)),
    ],
)
def test_short_dates(text, moment):
    (spelling,) = times.spellings(stamps := pl.Series([text]), "", None)
    assert (
        times.parse(stamps, spelling)[0] == (moment - datetime(1970, 1, 1)).total_seconds() * 10**6
    )


def test_milliseconds_since_midnight_need_their_unit(cli):
    Path("feed").write_text(
        "time,y\n" + "".join(f"{34_200_000 + 500 * n},{n}\n" for n in range(30))
    )
    assert "--time-unit ms" in cli.fails("replay feed --target y --horizon 1s")
    assert cli("replay feed --target y --horizon 1s --time-unit ms")["waiting"] == 2


@pytest.mark.parametrize("options", ["--target close", "--target close --features open"])
def test_bytes_that_are_not_utf_8_name_the_encoding(cli, options):
    Path("feed").write_bytes(table(number=lambda v: f"{v} €").encode("cp1252"))
    assert "--encoding" in cli.fails(f"replay feed {options}")


def test_names_that_differ_in_case_are_both_listed(cli):
    Path("feed").write_text('{"b":1,"B":2}\n' * 5)
    assert "There are: b, B." in cli.fails("replay feed --target price")


def test_a_variable_in_a_config(cli, monkeypatch):
    Path("feed").write_text(CLEAN)
    Path("config.yaml").write_text("replay: feed\ntarget: close\nstate: ${STATE_DIR}/m")
    assert "STATE_DIR is not set" in cli.fails("run")
    monkeypatch.setenv("STATE_DIR", "there")
    assert cli("run") and Path("there/m").is_dir()


def newest_first(header, row):
    return "\n".join([header, *(row(*each) for each in ROWS[::-1])]) + "\n"


def millis(date):
    return int(pd.Timestamp(date).timestamp() * 1000)


HIDDEN_TIMES = {
    "a split frame's index": as_pandas()
    .set_index("date")[::-1]
    .to_json(orient="split", date_format="iso"),
    "after an expiry": newest_first(
        "Expiry,Trade Date,open,close",
        lambda d, *prices: ",".join(map(str, ("2030-01-18", d, *prices))),
    ),
    "in three columns": newest_first(
        "Year,Month,Day,open,close",
        lambda d, *prices: ",".join(map(str, (d.year, d.month, d.day, *prices))),
    ),
    "beside a download's own time": json.dumps(
        {"list": [[millis(d), o, c] for d, o, c in ROWS[::-1]], "time": 1_700_000_000_000}
    ),
}


@pytest.mark.parametrize("form", HIDDEN_TIMES)
def test_the_time_that_shows_a_file_to_be_newest_first_is_found(cli, form):
    Path("clean.csv").write_text(CLEAN), Path("feed").write_text(HIDDEN_TIMES[form])
    task = "--target 2 --features lag(`2`,1)" if "download" in form else LAGGED
    assert theta(cli(f"replay feed {task}")) == theta(cli(f"replay clean.csv {LAGGED}"))


def test_files_in_the_wrong_order_are_refused_even_if_each_is_sorted(cli):
    as_pandas()[:30].to_csv("old.csv"), as_pandas()[30:].to_csv("new.csv")
    assert "files oldest first" in cli.fails(f"replay new.csv old.csv {LAGGED} --order time")


@pytest.mark.parametrize("name", ["Ticker", "who"])
def test_a_lag_does_not_reach_across_symbols(cli, name):
    parts = (as_pandas().assign(**{name: symbol}) for symbol in "AB")
    pd.concat(parts).sort_values("date").to_csv("feed.csv", index=False)
    assert f"{name!r} has several symbols" in cli.fails(f"replay feed.csv {LAGGED}")
    for task in (f"{LAGGED} --lenient", TASK):
        assert cli(f"replay feed.csv {task}") and "will mix them" in cli.messages
    for more in (f"--key {name}", f"--where {name}=A"):
        assert "Warning" not in cli.run(f"replay feed.csv {LAGGED} {more}").err


def test_two_header_rows_have_the_same_names_in_parquet(cli):
    frame = as_pandas().set_index("date")
    frame.columns = pd.MultiIndex.from_product([frame.columns, ["AAPL"]])
    frame.to_csv("feed.csv"), frame.to_parquet("feed.parquet")
    task = "--target 'close AAPL' --features 'open AAPL'"
    assert cli(f"replay feed.parquet {task}") == cli(f"replay feed.csv {task}")
