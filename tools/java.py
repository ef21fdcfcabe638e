"""Java servers for tests and trials, from the jars on Maven Central. They listen on loopback."""

import fcntl
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"


def missing_tools() -> list[str]:
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


def fetched(name: str) -> Path:
    """The folder of what `poms/NAME.xml` lists. It is fetched once, into the user's cache."""
    pom = Path(__file__).with_name("poms") / f"{name}.xml"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "online-lr"
    folder = cache / f"{name}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock, tempfile.TemporaryDirectory(dir=cache) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run side by side.
        if not folder.exists():
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={scratch}/jars"]
            subprocess.run(["mvn", "-q", "-B", "-f", shutil.copy(pom, scratch), *goal], check=True)
            Path(scratch, "jars").rename(folder)
    return folder


def java(*arguments: object) -> list[str]:
    """With little memory, so that several fit on a small machine."""
    return ["java", "-Xmx768m", "-XX:+UseSerialGC", *map(str, arguments)]


def free_ports(count: int) -> list[int]:
    probes = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


def write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path


class Server:
    """A process that is ready once its log has the words `ready`."""

    def __init__(self, command: list[str], log: Path, ready: str) -> None:
        self.command, self._log, self._ready = command, log, ready
        self._process: subprocess.Popen[bytes] | None = None

    def launch(self) -> None:
        with self._log.open("w") as output:
            self._process = subprocess.Popen(self.command, stdout=output, stderr=output)

    def wait(self) -> None:
        deadline = time.monotonic() + 120
        while self._ready not in self._log.read_text():
            if not self._process or self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"The server did not start:\n{self._log.read_text()[-3000:]}")
            time.sleep(0.1)

    def start(self) -> None:
        self.launch()
        self.wait()

    def send(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.send(how)
        if self._process:
            self._process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
