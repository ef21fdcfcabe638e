import json
import os
import shlex
import uuid

import pytest

from online_lr.cli.main import main
from tests import support
from tools import java
from tools.broker import Broker
from tools.registry import Registry


class Cli:
    """The command line, in this process and in an empty folder."""

    def __init__(self, capture):
        self._capture = capture
        self.messages = ""

    def run(self, command):
        self._capture.readouterr()
        outcome = support.Outcome(main(shlex.split(command)), *self._capture.readouterr())
        self.messages = outcome.err
        return outcome

    def __call__(self, command):
        """The JSON result of a command that must succeed and account for every record."""
        outcome = self.run(command + " --json")
        assert outcome.status == 0, outcome.err
        result = json.loads(outcome.out)
        assert result.get("waiting", 0) >= 0
        if result.get("waiting") and "settings" not in result and "file" not in result:
            assert "--horizon" in command or "--target" not in command
        return result

    def fails(self, command, status=2):
        """The message of a command that must fail."""
        outcome = self.run(command)
        assert outcome.status == status, outcome.err
        return outcome.err[outcome.err.index("Error: ") :]


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(capfd)


@pytest.fixture
def spawn(tmp_path, monkeypatch):
    """Start the command line as a process, which does not outlive the test."""
    monkeypatch.chdir(tmp_path)
    processes = []

    def start(command, **options):
        processes.append(support.start(*shlex.split(command), **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def small_blocks(monkeypatch):
    """Call with a size to have files read in blocks of about so many bytes after the head."""

    def use(size):
        def chunks(file):
            yield file.read(4000) + file.readline()
            yield from iter(lambda: file.read(size), b"")

        monkeypatch.setattr("consumers.replay.file_chunks", chunks)

    return use


@pytest.fixture(scope="session")
def has_java():
    if missing := java.missing_tools():
        give_up = pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip
        give_up(f"the Kafka tests need Java 25 and Maven; not found: {', '.join(missing)}")


@pytest.fixture(scope="session")
def broker(has_java, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka"), secure=True) as running:
        yield running


@pytest.fixture
def topic(broker):
    from tests.topics import Topic

    made = Topic(broker.address, f"ticks-{uuid.uuid4().hex[:8]}")
    yield made
    made.close()


@pytest.fixture(scope="session")
def registry(has_java, tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry")) as running:
        yield running
