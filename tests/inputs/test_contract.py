"""What every source in the table must do."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from online_lr.inputs.sources import SOURCES, Input, describe
from online_lr.settings.options import from_python
from tests.support import saved_records, stop, ticks, until

pytestmark = pytest.mark.parametrize("kind", SOURCES)

TASK = "--key symbol --target price --features bid,diff(price) --horizon 5s"


class Feed:
    """A file or a topic of one partition, which can be added to."""

    def __init__(self, kind, request):
        is_topic = SOURCES[kind].position == "topic"
        self._topic = request.getfixturevalue("topic").create() if is_topic else None
        self.input = Input(kind, (self._topic.name if is_topic else "feed.jsonl",))
        self.words = f"{kind} {self._topic.words if is_topic else 'feed.jsonl'}"
        self.settings = from_python({"brokers": self._topic.address} if is_topic else {})

    def add(self, lines):
        if self._topic:
            return self._topic.send(lines)
        with Path("feed.jsonl").open("ab") as file:
            file.writelines(line + b"\n" for line in lines)

    def blocks(self, position, count):
        """The blocks that hold the next `count` messages."""
        found = []
        with closing(self.input.open(self.settings, position, None)) as source:

            def has_all():
                block = source.poll(0.05)
                found.extend([block] if block and not block.sample else [])
                return sum(block.count for block in found) >= count

            until(has_all)
        return found


@pytest.fixture
def feed(kind, request, cli):
    return Feed(kind, request)


def messages(blocks):
    return [block.line(index) for block in blocks for index in range(block.count)]


def test_it_is_rebuilt_from_the_position_after_any_message(feed):
    lines = [b'{"n":%d}' % number for number in range(60)]
    feed.add(lines)
    blocks, done = feed.blocks(None, 60), 0
    assert messages(blocks) == lines
    assert b"".join(block.content for block in blocks) == b"\n".join([*lines, b""])
    for block in blocks:
        assert len({block.place(index) for index in range(block.count)}) == block.count
        for count in {0, 1, block.count // 2, block.count - 1}:
            position, rest = block.position(count), lines[done + count :]
            assert messages(feed.blocks(position, len(rest))) == rest
            assert feed.input.names[0] in describe(position)
        done += block.count


def test_any_blocks_and_restarts_give_the_bits_of_one_replay(cli, spawn, feed):
    table = ticks(900)
    table.write_ndjson("whole.jsonl")
    expected = cli(f"replay whole.jsonl {TASK} --output whole.csv")
    lines = Path("whole.jsonl").read_bytes().splitlines()
    command = f"{feed.words} {TASK} --state s --checkpoint-every 50 --output out.csv"
    for start, end in [(0, 50), (50, 400), (400, 900)]:
        process = spawn(f"{command} --json") if feed.input.is_live else None
        for part in np.split(np.arange(start, end), [1, 2, 30]):
            feed.add([lines[number] for number in part])
        if process:
            until(lambda end=end: saved_records("s") == end)
        result = stop(process)[0] if process else cli(command)
    assert result == expected
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()
