"""A real single-node Apache Kafka broker on loopback, from the jars on Maven Central.

`python -m tools.broker` runs one on port 9092 until it is interrupted.
"""

import argparse
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from base64 import urlsafe_b64encode
from contextlib import suppress
from pathlib import Path
from typing import Self

POM = Path(__file__).with_name("pom.xml")
HOST = "127.0.0.1"
USERNAME, PASSWORD = "trader", "only-for-tests-7f3a"


def missing_tools() -> list[str]:
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


def jars() -> Path:
    """Fetch the jars once, into the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "online-lr"
    folder = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={scratch}/jars"]
            subprocess.run(["mvn", "-q", "-B", "-f", shutil.copy(POM, scratch), *goal], check=True)
            Path(scratch, "jars").rename(folder)
    return folder


def free_ports(count: int) -> list[int]:
    probes = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


class Broker:
    """Listens in plain text at `address`, and if `secure`, with SASL and TLS at `addresses`."""

    def __init__(self, folder: Path, port: int | None = None, secure: bool = False) -> None:
        self._folder, self.data = folder, folder / "data"
        self._process: subprocess.Popen[bytes] | None = None
        protocols = ["PLAINTEXT", *(["SSL", "SASL_PLAINTEXT", "SASL_SSL"] if secure else [])]
        controller, *ports = free_ports(len(protocols) + 1)
        self._ports = [port or ports[0], *ports[1:]]
        self.addresses = {p: f"{HOST}:{n}" for p, n in zip(protocols, self._ports, strict=True)}
        self.address, self.authority = self.addresses["PLAINTEXT"], folder / "authority.pem"
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        properties: dict[str, object] = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.bootstrap.servers": f"{HOST}:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{HOST}:{controller}",
            "advertised.listeners": f"{listeners},CONTROLLER://{HOST}:{controller}",
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{p}:{p}" for p in protocols)]
            ),
            "log.dirs": self.data,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
        }
        self._config = folder / "server.properties"
        properties |= self._security() if secure else {}
        self._config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        cluster = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        users = (
            [f"--add-scram=SCRAM-SHA-{n}=[name={USERNAME},password={PASSWORD}]" for n in (256, 512)]
            if secure
            else []
        )
        arguments = ["format", "--standalone", f"--cluster-id={cluster}", "-c", str(self._config)]
        subprocess.run(
            _java("kafka.tools.StorageTool", *arguments, *users), check=True, capture_output=True
        )

    def _security(self) -> dict[str, object]:
        store = self._folder / "broker.p12"
        keytool = ["keytool", "-keystore", str(store), "-storepass", PASSWORD, "-alias", "broker"]
        identity = ["-keyalg", "EC", "-dname", "CN=localhost", "-ext", f"SAN=ip:{HOST}"]
        for step in (
            ["-genkeypair", *identity],
            ["-exportcert", "-rfc", "-file", str(self.authority)],
        ):
            subprocess.run([*keytool, *step], check=True, capture_output=True)
        properties: dict[str, object] = {
            "ssl.keystore.location": store,
            "ssl.keystore.password": PASSWORD,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        }
        modules = {
            "plain": f'plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";',
            "scram-sha-256": "scram.ScramLoginModule required;",
            "scram-sha-512": "scram.ScramLoginModule required;",
        }
        for listener in ("sasl_plaintext", "sasl_ssl"):
            for mechanism, module in modules.items():
                name = f"listener.name.{listener}.{mechanism}.sasl.jaas.config"
                properties[name] = f"org.apache.kafka.common.security.{module}"
        return properties

    def start(self) -> None:
        log = self._folder / "broker.log"
        with log.open("w") as output:
            command = _java("kafka.Kafka", str(self._config))
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 120
        while "Kafka Server started" not in log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"The broker did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        if self._process:
            self._process.send_signal(how)
            self._process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _java(*arguments: str) -> list[str]:
    return ["java", "-Xmx768m", "-XX:+UseSerialGC", "-cp", f"{jars()}/*", *arguments]


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a Kafka broker. Its data go when it stops.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    if missing := missing_tools():
        parser.exit(1, f"The broker needs Java 17 and Maven. Not found: {', '.join(missing)}.\n")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder), port) as broker,
    ):
        print(f"Kafka is listening on {broker.address}. Ctrl-C stops it.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
