import gzip
import json
import random
from pathlib import Path

import polars as pl
import pytest

from online_lr.inputs.formats import numbers
from online_lr.schema.counts import Reason
from tests.support import frame, theta

BAD_ROWS = {
    "1,,3,4": "missing value",
    "N/A,2,3,4": "missing value",
    "1,2,3,nan": "missing value",
    "1,abc,3,4": "not a number",
    "1,2,3,4x": "not a number",
    "1,2,\udcff,4": "not a number",
    "1,inf,3,4": "infinite value",
    "1,2,3,1e999": "infinite value",
    "1,2,3": "broken line",
    "1,2,3,4,5": "broken line",
    '1,"2,3,4': "broken line",
    '1,2"x,"3,4': "broken line",
    "x^\x00\x01": "broken line",
}
BAD_MESSAGES = {
    '{"a":1,"b":2,"y":4}': "missing value",
    '{"a":1,"b":null,"c":3,"y":4}': "missing value",
    '{"a":NaN,"b":2,"c":3,"y":4}': "missing value",
    '{"a":true,"b":2,"c":3,"y":4}': "not a number",
    '{"a":[1],"b":2,"c":3,"y":4}': "not a number",
    '{"a":"\\ud800","b":2,"c":3,"y":4}': "not a number",
    '{"a":1e999,"b":2,"c":3,"y":4}': "infinite value",
    '{"a":1,"b":2,"c":3,"y":': "broken line",
    '{"a":1}{"a":2}': "broken line",
    "hello": "broken line",
    "17": "broken line",
    "[" * 200_000 + "]" * 200_000: "nested too deeply",
}
CASES = [("write_csv", *case) for case in BAD_ROWS.items()]
CASES += [("write_ndjson", *case) for case in BAD_MESSAGES.items()]


def write(name, lines):
    Path(name).write_bytes("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))


@pytest.mark.parametrize(("writer", "bad", "reason"), CASES, ids=lambda value: ascii(value)[:30])
def test_a_bad_line_is_counted_and_costs_its_neighbours_nothing(cli, writer, bad, reason):
    lines = getattr(frame(60), writer)().splitlines()
    write("clean", lines)
    write("dirty", [*lines[:1], bad, *lines[1:30], bad, *lines[30:], bad])
    clean, dirty = (
        cli("replay clean --target y"),
        cli("replay dirty --target y --rejects bad.jsonl"),
    )
    assert (theta(dirty), dirty["records"], dirty["skipped"]) == (theta(clean), 63, {reason: 3})
    assert f"dirty, line 32: {reason}" in cli.messages
    rejects = pl.read_ndjson("bad.jsonl")
    assert rejects["reason"].to_list() == [reason] * 3
    assert rejects["record"][0] == bad.replace("\udcff", "\\xff")


def test_only_the_first_few_are_shown(cli):
    write("feed", [*frame(300).write_csv().splitlines(), *["x,1,1,1"] * 50])
    assert cli("replay feed --target y")["skipped"] == {"not a number": 50}
    assert cli.messages.count("Skipped") == 5


def test_strict_stops_at_the_first_and_keeps_what_came_before(cli):
    lines = frame(50).write_csv().splitlines()
    write("feed", [*lines[:21], "1,x,3,4", *lines[21:]])
    assert "line 22: not a number in 'b'" in cli.fails("replay feed --target y --strict --state s")
    assert cli("inspect s")["records"] == 20
    assert cli("replay feed --target y --state s")["learned"] == 50


def test_mostly_bad_first_records_fail_with_the_cause_and_a_way_on(cli):
    write("feed", ["a,b,c,y", *["1,,3,4"] * 150, *frame(500).write_csv().splitlines()[1:]])
    error = cli.fails("replay feed --target y --state s")
    assert "150 of the first 200" in error and "missing value in 'b'" in error
    assert cli("replay feed --target y --state s --lenient")["learned"] == 500


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", "", "no records"),
        (b"x,y\n", "", "no records"),
        (b"x,y\n1,2\n", "--features xx", "Did you mean 'x'?"),
        (b"x,y\n1,2\n", "--features y", "both the target and a feature"),
        (b"x,y\n1,2\n", "--features x,X", "twice"),
        (b"x,x,y\n1,2,3\n", "", "More than one column"),
        (b"y\n1\n2\n", "", "lag(y,1)"),
        (b"x,y\n1,\n2,\n", "", "Nothing could be learned"),
        (b"k,x,y\nA,1,2\n", "--where k=B --features x", "filtered out"),
        (b"x,y\n1,2\n", "--horizon 5m", "--time"),
        (b"x,y\n1,2\n", "--horizon 5", "shorter than the horizon"),
        ("é,y\n1,2\n".encode("cp1252"), "--features é", "--encoding"),
        (random.Random(0).randbytes(100_000), "", "not UTF-8 text"),
        (gzip.compress(b"x,y\n" + b"1,2\n" * 999)[:-9], "", "cut short"),
        (b"PAR1 and no more", "", "damaged"),
        (b"PK\x03\x04 and no more", "", "not a zip file"),
        (b'[{"x":1,"y":2},', "", "JSON is broken"),
        (b"x,y\n1,2\n" + b"1" * (17 << 20), "", "line 3 is longer than the limit"),
        (b"x," * 30_000 + b"y\n" + b"1," * 30_000 + b"2\n", "", "limit of 10,000"),
        (json.dumps({str(i): i for i in range(5000)} | {"y": 1}).encode(), "", "limit is 4,096"),
        (b'{"a":' * 200_000 + b"1" + b"}" * 200_000, "", "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_learned_is_refused_with_its_cause(cli, data, options, message):
    Path("feed").write_bytes(data)
    assert message in cli.fails(f"replay feed --target y {options}")


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("1,234.5", None, 1234.5),
        ("1.234,5", None, 1234.5),
        ("1,5", None, 1.5),
        ("0,123", None, 0.123),
        ("12,34,567", ".", 1234567),
        ("1.234", ",", 1234),
        ("101.41K", ".", 101410),
        ("-US$2.5B", ".", -2.5e9),
        ("($1,000)", ".", -1000),
        ("5-", ".", -5),
        ("1,234", None, Reason.AMBIGUOUS_NUMBER),
        *(
            (text, ".", Reason.NOT_A_NUMBER)
            for text in ("1,5", "1.2.3", "$", "--5", "(5", "1 2", "0x10", "e5")
        ),
        ("1.5", ",", Reason.NOT_A_NUMBER),
        *((text, ".", Reason.MISSING_VALUE) for text in ("null", "N/A", ".", "-", " ", None)),
    ],
)
def test_numbers_as_people_write_them(text, decimal, expected):
    (value,), (reason,) = numbers.parse(pl.Series([text], dtype=pl.String), decimal)
    assert (reason if isinstance(expected, Reason) else value) == expected


def mutated(data, seed, spare=0):
    chance = random.Random(seed)
    scraps = [
        b'"',
        b",",
        b";",
        b"\n",
        b"\r",
        b"\0",
        b"\xff",
        b"{",
        b"[",
        b"]",
        b" ",
        b"\t",
        b"-",
        b"e9",
        b"\\",
        b":",
        b"\xef\xbb\xbf",
        b".",
    ]
    data = bytearray(data)
    for _ in range(chance.choice([1, 4, 30])):
        at = chance.randrange(spare, len(data))
        data[at : at + chance.choice([0, 0, 1, 9])] = chance.choice(scraps)
    return bytes(data)


def sample(seed, count):
    table = frame(count, 2).with_columns(pl.all().round(2), k=pl.lit("A b"))
    table = table.with_columns(
        time=pl.datetime(2024, 1, 20) + pl.duration(hours=pl.int_range(count))
    )
    forms = [{}, {"separator": ";", "decimal_comma": True}, {"quote_style": "always"}]
    return (table.write_csv(**forms[seed % 4]) if seed % 4 < 3 else table.write_ndjson()).encode()


@pytest.mark.parametrize("seed", range(200))
def test_a_mangled_file_gives_a_result_or_a_clear_error(cli, seed):
    Path("feed").write_bytes(mutated(sample(seed, 12), seed))
    options = ["", "--key k --output o.csv", "--horizon 2h --rejects r.csv"][seed % 3]
    outcome = cli.run(f"replay feed --target y {options}")
    assert outcome.status == 0 or (outcome.status == 2 and "Error: " in outcome.err)


@pytest.mark.parametrize("seed", range(40))
def test_how_a_mangled_line_is_read_does_not_depend_on_its_block(cli, small_blocks, seed):
    Path("feed").write_bytes(mutated(sample(seed, 200), seed, spare=4500))
    command = "replay feed --target y --features a,b --key k --output {0}.csv --rejects {0}.jsonl"
    whole = cli(command.format("whole"))
    small_blocks(90)
    assert cli(command.format("cut")) == whole
    for kind in ("csv", "jsonl"):
        assert Path(f"cut.{kind}").read_bytes() == Path(f"whole.{kind}").read_bytes()
