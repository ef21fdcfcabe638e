"""A file as people really save it gives the clean file's θ, or a message that names the cause."""

import bz2
import gzip
import json
import lzma
import shlex
from compression import zstd
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from online_lr.inputs.files import workbook
from tests.support import DATA, frame, index, needs_data, theta

RANDOM = np.random.default_rng(0)
TIMES = [datetime(2024, 1, 3, 9, 30) + timedelta(hours=13 * step) for step in range(60)]
OPENS = (1500 + 40 * RANDOM.normal(size=60)).round(2)
ROWS = list(
    zip(
        TIMES,
        OPENS.tolist(),
        (OPENS - 1490 + RANDOM.normal(size=60)).round(2).tolist(),
        strict=True,
    )
)
# A duration makes θ depend on the times as well as on the numbers.
TASK = "--target close --features open --learner rls --half-life 5d"


def table(header="date,open,close", time="%Y-%m-%d %H:%M:%S", number=str, mark=",", rows=ROWS):
    spell = time if callable(time) else lambda each: each.strftime(time)
    lines = [mark.join([spell(when), number(a), number(b)]) for when, a, b in rows]
    return "\n".join([header.replace(",", mark), *lines]) + "\n"


def messages(shape=lambda t, a, b: {"date": t, "open": a, "close": b}):
    return [shape(when.isoformat(), a, b) for when, a, b in ROWS]


def json_lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def epoch(unit):
    return lambda when: str(int((when - datetime(1970, 1, 1)).total_seconds()) * unit)


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


CLEAN = table()
FORMS = {
    "semicolons": table(mark=";"),
    "tabs": table(mark="\t"),
    "pipes": table(mark="|"),
    "spaces after commas": table(mark=", "),
    "padded and quoted": table(mark=" , ", number=lambda v: f'"{v}"'),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "titles": "Prices, daily\nExported,2024-05-01,\n\n" + CLEAN,
    "separator hint": "sep=;\n" + table(mark=";"),
    "more header rows": table("date,open,close\nTicker,SPY,SPY\nunit,,"),
    "empty rows": CLEAN.replace("0\n", "0\n\n,,\n") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below only": "date,open,close\n"
    + CLEAN.partition("\n")[2].replace("\n", ",\n"),
    "header again": table(rows=ROWS[:30]) + table(rows=ROWS[30:]),
    "other case": table(" Date ,OPEN,Close "),
    "all quoted": table('"date","open","close"', '"%Y-%m-%d %H:%M"', lambda v: f'"{v}"'),
    "index column": "".join(
        f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())
    ),
    "text column": CLEAN.replace("\n", ',"a, ""b""; c"\n'),
    "decimal commas": table(mark=";", number=lambda v: str(v).replace(".", ",")),
    "decimal commas, grouped": table(mark=";", number=german),
    "decimal commas, quoted": table(number=lambda v: f'"{german(v)} €"'),
    "grouped by spaces": table(mark=";", number=lambda v: german(v).replace(".", "\u202f")),
    "grouped by apostrophes": table(number=lambda v: f"{v:,}".replace(",", "'")),
    "dollars": table(number=lambda v: f'"{"-" * (v < 0)}${abs(v):,.2f}"'),
    "accounting": table(number=lambda v: f"({-v})" if v < 0 else f"+{v}"),
    "real minus": table(number=lambda v: str(v).replace("-", "−")),
    "percent": table(number=lambda v: f"{v}%"),
    "thousands": table(number=lambda v: f"{v / 1000:.5f}K"),
    "exponents": table(number=lambda v: f"{v:.8E}"),
    "newest first": table(rows=ROWS[::-1]),
    "newest first under a title": "Title\n"
    + table(time="%m/%d/%Y %H:%M", rows=ROWS[::-1]).rstrip(),
    "zone": table(
        time=lambda t: (t + timedelta(hours=t.day % 3)).isoformat() + f"+0{t.day % 3}:00"
    ),
    "Z": table(time="%Y-%m-%dT%H:%M:%S.000Z"),
    "day first": table(time="%d/%m/%Y %H:%M"),
    "month first": table(time="%m/%d/%y %I:%M %p"),
    "dotted": table(time="%d.%m.%Y %H:%M:%S"),
    "month names": table(time='"%b %d, %Y %H:%M"'),
    "zone names": table(
        time=lambda t: f"{t - timedelta(hours=5 - t.day % 2)} {['EST', 'EDT'][t.day % 2]}"
    ),
    "FIX": table(time="%Y%m%d-%H:%M:%S.000"),
    "ctime": table(time="%a %b %d %H:%M:%S %Y"),
    "compact": table(time="%Y%m%d%H%M"),
    "all digits apart": table("date,time,open,close", "%Y%m%d,%H%M%S"),
    "date and time apart": table("date,time,open,close", "%Y.%m.%d,%H:%M:%S"),
    "compact date and time apart": table("date,time,open,close", "%Y%m%d,%H:%M"),
    **{
        f"epoch × {unit}": table("timestamp,open,close", epoch(unit))
        for unit in (1, 10**3, 10**6, 10**9)
    },
    "JSON Lines": json_lines(messages()),
    "JSON with BOM, CRLF and gaps": "\ufeff" + json_lines(messages()).replace("\n", "\r\n\r\n"),
    "JSON strings": json_lines(
        messages(lambda t, a, b: {"Close": str(b), "date": t, "open": str(a)})
    ),
    "JSON of mixed types": json_lines(
        messages(lambda t, a, b: {"date": t, "open": a if b > 0 else str(a), "close": b})
    ),
    "JSON newest first": json_lines(messages()[::-1]),
    "JSON array": json.dumps(messages()),
    "pretty JSON array": json.dumps(messages(), indent=2),
}


@pytest.fixture
def expected(cli):
    Path("clean.csv").write_text(CLEAN)
    return cli(f"replay clean.csv {TASK}")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(cli, expected, form):
    Path("feed").write_bytes(FORMS[form].encode())
    assert cli(f"replay feed {TASK}") == expected
    assert theta(cli(f"replay feed {TASK.replace('--features open', '')}")) == theta(expected)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (gzip.compress(CLEAN.encode()), ""),
        (zstd.compress(FORMS["newest first"].encode()), ""),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (FORMS["decimal commas, quoted"].encode("cp1252"), "--encoding cp1252"),
        (CLEAN.partition("\n")[2].encode(), "--columns date,open,close"),
        (table(mark="~").encode(), "--separator '~'"),
    ],
    ids=range(6),
)
def test_compressed_files_and_those_that_need_an_option(cli, expected, data, options):
    Path("feed").write_bytes(data)
    assert cli(f"replay feed {TASK} {options}") == expected


@pytest.mark.parametrize("codec", [gzip, zstd, bz2, lzma], ids=lambda codec: codec.__name__)
def test_streams_that_were_joined_are_read_whole_or_refused(cli, expected, codec):
    first, second = (codec.compress(part.encode()) for part in (CLEAN[:30], CLEAN[30:]))
    padding = b"" if codec is zstd else bytes(4)
    Path("feed").write_bytes(first + padding + second + padding)
    assert cli(f"replay feed {TASK}") == expected
    for at in (0, len(second) // 2):
        for rest in (b"?" * 8 + second[at + 8 :], second[at : at + 1]):
            Path("feed").write_bytes(first + second[:at] + rest)
            if codec is not zstd or at == 0 or len(rest) == 1:  # These frames have no checksum.
                assert "damaged or cut short" in cli.fails(f"replay feed {TASK}")


@pytest.mark.parametrize("rows", [ROWS, ROWS[::-1]])
def test_parquet_and_excel(cli, expected, rows):
    pl.DataFrame(rows, ["date", "open", "close"], orient="row").write_parquet("feed.parquet")
    with xlsxwriter.Workbook("feed.xlsx", {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["Prices"], [], ["date", "open", "close"], *rows]):
            sheet.write_row(number, 0, row)
    assert cli(f"replay feed.parquet {TASK}") == cli(f"replay feed.xlsx {TASK}") == expected
    assert "no sheet 'x'" in cli.fails(f"replay feed.xlsx {TASK} --sheet x")


@pytest.mark.parametrize("order", ["", "--order newest-first"])
def test_a_long_parquet_file_is_read_by_the_columns_in_use(cli, order, monkeypatch):
    monkeypatch.setattr("online_lr.inputs.files.columnar.BLOCK_BYTES", 1)
    monkeypatch.setattr("online_lr.inputs.files.columnar.ROWS_IN_A_READ", 3000)
    x = pl.Series(range(9000)) % 17 * 0.5
    columns = {"spare": x * x, "^x.*$": x, "y": (x * 2).scatter(8500, None), "side": x > 3}
    flat = pl.DataFrame(columns).with_columns(pl.col("side").cast(pl.String), (x % 3).alias("a.b"))
    flat.write_csv("feed.csv")
    nested = flat.with_columns(a=pl.struct(b="a.b", c="spare")).drop("a.b")
    nested.write_parquet("feed.parquet")
    task = f"--target y --features '^x.*$,a.b' --key side {order}"
    expected = cli(f"replay feed.csv {task}")
    assert cli(f"replay feed.parquet {task} --state s --checkpoint-every 4000") == expected
    cli("rollback s --to 1")
    assert cli(f"replay feed.parquet {task} --state s") == expected
    assert cli(f"replay feed.parquet {task} --rejects bad.csv") == expected
    assert "'spare': 0.0" in Path("bad.csv").read_text()


def test_a_workbooks_cells_become_the_text_of_its_export(tmp_path):
    noon = datetime(2024, 1, 2, 12)
    rows = [
        ["a,b", 'say "x"', "two\nlines", None],
        [7, 0.123456789012345, 1.7e18, -1e-7],
        [noon, True, "1.0"],
    ]
    path = tmp_path / "feed.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        book.add_worksheet("empty")
    with path.open("rb") as file:
        assert workbook.as_csv(file, "empty").strip() == b""
        assert workbook.as_csv(file, None).decode().splitlines() == [
            '"a,b","say ""x""",two lines,',
            "7,0.123456789012345,1700000000000000000,-1e-7",
            "2024-01-02 12:00:00,True,1.0,",
        ]


def test_several_files_are_one_stream_and_can_be_resumed(cli, expected):
    Path("1.csv").write_text(table(rows=ROWS[:20]))
    Path("2.csv").write_text(
        table("date,close,open", mark=";", rows=[(t, b, a) for t, a, b in ROWS[20:40]])
    )
    Path("3.csv").write_text("date,open,close\n")
    pl.DataFrame(ROWS[40:], ["date", "open", "close"], orient="row").write_parquet("4.parquet")
    assert cli(f"replay 1.csv 2.csv {TASK} --state state")["records"] == 40
    for _ in range(2):
        assert cli(f"replay 1.csv 2.csv 3.csv 4.parquet {TASK} --state state") == expected


def test_a_long_newest_first_file_is_reversed_whole_and_keeps_its_line_numbers(cli, small_blocks):
    lines = [f"{1_700_000_000 + i},{i % 17},{i % 5 if i != 100 else 'x'}" for i in range(2000)]
    Path("up.csv").write_text("\n".join(["time,x,y", *lines]))
    Path("down.csv").write_text("\n".join(["time,x,y", *lines[::-1]]))
    small_blocks(700)
    assert cli("replay up.csv --target y") == cli("replay down.csv --target y")
    assert "down.csv, line 1901: not a number" in cli.messages


def test_paths_reach_into_mixed_messages(cli, expected):
    feed = []
    for when, a, b in ROWS:
        feed.append({"type": "tick", "data": {"date": when.isoformat(), "b": [str(a), 1], "B": b}})
        feed += [{"type": "book", "data": {"b": {"deep": [1]}, "B": [2]}}, ["ping"], {"data": 5}]
    Path("feed").write_text(json_lines(feed))
    result = cli(
        "replay feed --where type=tick --target data.B --features data.b.0 "
        "--learner rls --half-life 5d"
    )
    assert (theta(result), result["skipped"]) == (theta(expected), {"filtered out": 180})


def test_the_wanted_kind_of_message_may_come_late(cli, expected):
    Path("feed").write_text(
        json_lines([{"type": "beat"}] * 5000 + [m | {"type": "tick"} for m in messages()])
    )
    assert theta(cli(f"replay feed {TASK} --where type=tick")) == theta(expected)


def test_true_and_false_are_numbers_only_in_a_column_of_them(cli):
    feed = [{"side": i % 3 == 0, "y": True if i == 9 else 2 * (i % 3 == 0)} for i in range(30)]
    Path("feed").write_text(json_lines(feed))
    result = cli("replay feed --target y --features side --learner rls")
    assert (theta(result), result["skipped"]) == (pytest.approx([0, 2]), {"not a number": 1})


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        (
            'x,y\n"1,234",1\n"2,345",2\n"3,456",4\n',
            "line 2, '1,234' in column 'x' is ambiguous",
            "--decimal point",
        ),
        ("x;y\n1.234;1\n987;2\n3.456;4\n", "ambiguous", "--decimal comma"),
        ("1,2\n3,4\n5,7\n", "no header", "--columns x,y"),
        ("d,x,y\n01/02/2024,1,2\n02/01/2024,2,3\n", "day or the month", "--dates day-first"),
    ],
)
def test_real_doubt_names_the_option_that_settles_it(cli, text, message, remedy):
    Path("feed").write_text(text)
    error = cli.fails("replay feed --target y")
    assert message in error and remedy.split()[0] in error
    assert cli(f"replay feed --target y {remedy}")["skipped"] == {}


def test_the_order_of_day_and_month_is_asked_for_only_where_time_matters(cli):
    Path("feed").write_text(
        "date,x,y\n" + "".join(f"01/0{i}/2024,{i},{i * i}\n" for i in range(1, 9))
    )
    assert cli("replay feed --target y")["learned"] == 8
    assert "--dates" in cli.fails("replay feed --target y --horizon 1d")
    assert cli("replay feed --target y --horizon 1d --dates month-first")["learned"] == 7


@pytest.mark.parametrize("spelling", ["%Y-%m", "%b %Y", "%d%b%Y", '"%b %d, %y"'])
def test_newest_first_is_seen_in_any_spelling(cli, spelling):
    rows = [(datetime(2020 + i // 12, i % 12 + 1, 9), a, b) for i, (_, a, b) in enumerate(ROWS)]
    Path("up").write_text(table(time=spelling, rows=rows))
    Path("down").write_text(table(time=spelling, rows=rows[::-1]))
    assert cli(f"replay down {TASK}") == cli(f"replay up {TASK}")


def test_newest_first_is_seen_where_thousands_of_symbols_share_each_date(cli):
    rows = "".join(f"2024-01-0{day},S{n},{day},{n}\n" for day in (3, 2, 1) for n in range(2500))
    Path("feed").write_text("date,symbol,x,y\n" + rows)
    cli("replay feed --target y --key symbol")
    assert "newest first" in cli.messages


def test_an_order_that_cannot_be_checked_or_runs_backwards_gets_a_warning(cli):
    Path("1").write_text(table(rows=ROWS[:30]))
    Path("2").write_text(table(rows=ROWS[30:]))
    Path("3").write_text(table(time="week %W"))
    cli("replay 2 1 --target close")
    assert "out of order, as at 1, line 2" in cli.messages
    cli("replay 3 --target close --time date")
    assert "are unreadable" in cli.messages


def test_times_of_day_alone(cli):
    Path("feed").write_text(
        "time,x,y\n" + "".join(f"09:{m}:00,{m},{m % 7}\n" for m in range(10, 60))
    )
    assert cli("replay feed --target y --horizon 2m")["learned"] == 48


def test_a_late_point_among_whole_numbers_and_semicolons_is_not_guessed(cli):
    Path("feed").write_text(
        "x;y\n" + "".join(f"{n % 900};{n % 7}\n" for n in range(2500)) + "1.000;1\n1,5;2.5\n"
    )
    assert cli("replay feed --target y")["skipped"] == {"ambiguous number": 1}


def test_a_row_of_totals_is_not_learned(cli, expected):
    Path("feed").write_text(CLEAN + "Total,1500,10\n")
    assert cli("replay feed --target close")["skipped"] == {"bad time": 1}


@needs_data
@pytest.mark.parametrize(
    ("name", "facts"),
    index("vendor/expected.json").items(),
    ids=lambda v: v if isinstance(v, str) else "",
)
def test_vendors_files_are_read_right(cli, name, facts):
    target = facts["target"]
    words = [str(DATA / "vendor" / name), "--no-guard", "--output", "out.jsonl"]
    words += [f"--where={field}={value}" for field, value in facts.get("filter", {}).items()]
    if not facts.get("lines_before_data", 1):
        words.append("--columns=" + facts["note"].partition("Columns: ")[2].rstrip("."))
    features = facts["features"] or [f"{target} * 2"]
    result = cli(
        "replay " + shlex.join([*words, "--target", target, "--features", ",".join(features)])
    )
    rows = pl.read_ndjson("out.jsonl").drop_nulls("y")
    rows = rows.reverse() if facts["order"] == "newest first" else rows
    assert (result["records"], result["learned"]) == (facts["data_rows"], facts["usable_rows"])
    assert (rows["y"][0], rows["y"][-1]) == (facts["first_target"], facts["last_target"])
    assert rows["y"].sum() == pytest.approx(facts["target_sum"], rel=1e-12)
    if "first_time" in facts:
        assert (rows["time"][0], rows["time"][-1]) == (facts["first_time"], facts["last_time"])
    for feature, value in zip(facts["features"], facts["first_features"], strict=True):
        cli("replay " + shlex.join([*words, "--target", feature, "--features", target]))
        values = pl.read_ndjson("out.jsonl")["y"]
        assert values[-1 if facts["order"] == "newest first" else 0] == value


@pytest.mark.parametrize("start", ["\ufeffA", "x^", "(", ""])
def test_a_line_is_read_the_same_at_the_start_of_a_block(cli, small_blocks, start):
    lines = [f"{start if n % 7 == 6 else 'B'},{n % 5},{n}" for n in range(700)]
    Path("feed.csv").write_text("\n".join(["s,x,y", *lines]), "utf-8")
    whole = cli("replay feed.csv --target y --key s")
    small_blocks(10)
    assert cli("replay feed.csv --target y --key s") == whole


def test_a_parquet_column_may_be_named_like_a_pattern(cli):
    frame(50).rename({"a": "^b.*$"}).write_parquet("feed.parquet")
    assert cli("replay feed.parquet --target y")["learned"] == 50
