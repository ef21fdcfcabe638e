"""A real single-node Apache Kafka broker.

`python -m tools.broker` runs one on port 9092 until it is interrupted.
"""

import argparse
import signal
import subprocess
import tempfile
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tools.java import HOST, Server, fetched, free_ports, java, missing_tools, write_properties

USERNAME, PASSWORD = "trader", "only-for-tests-7f3a"
SECURITY = "org.apache.kafka.common.security"
PLAIN_LOGIN = f'{SECURITY}.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
QUICK_TO_START = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
}
ALONE = {
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
}


def new_cluster_id() -> str:
    return urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class Node(Server):
    """A Kafka process that keeps everything in `folder`."""

    def __init__(
        self, folder: Path, properties: Mapping[str, object], *options: str, jars: str = "kafka"
    ) -> None:
        self.data, self._java = folder / "data", java(*options, "-cp", f"{fetched(jars)}/*")
        self._config = write_properties(
            folder / "server.properties", {"log.dirs": self.data, **properties}
        )
        started = "Kafka Server started" if jars == "kafka" else "] started"
        super().__init__([*self._java, "kafka.Kafka", str(self._config)], folder / "log", started)

    def format(self, cluster_id: str, *options: str) -> None:
        words = ["format", f"--cluster-id={cluster_id}", "-c", str(self._config), *options]
        command = [*self._java, "kafka.tools.StorageTool", *words]
        subprocess.run(command, check=True, capture_output=True)


class Broker(Node):
    """Listens in plain text at `address`, and if `secure`, with SASL and TLS at `addresses`."""

    def __init__(self, folder: Path, port: int | None = None, secure: bool = False) -> None:
        protocols = {name: name for name in ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")}
        protocols = protocols | {"MUTUAL": "SSL"} if secure else {"PLAINTEXT": "PLAINTEXT"}
        controller, *ports = free_ports(len(protocols) + 1)
        ports[0] = port or ports[0]
        self.addresses = {p: f"{HOST}:{n}" for p, n in zip(protocols, ports, strict=True)}
        self.address, self.authority = self.addresses["PLAINTEXT"], folder / "authority.pem"
        self.store = folder / "broker.p12"
        """Its key and certificate. At the address `MUTUAL`, clients must show the same."""
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        properties: dict[str, object] = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.bootstrap.servers": f"{HOST}:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{HOST}:{controller}",
            "advertised.listeners": f"{listeners},CONTROLLER://{HOST}:{controller}",
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *map(":".join, protocols.items())]
            ),
            "group.min.session.timeout.ms": 1000,
            **QUICK_TO_START,
            **ALONE,
        }
        super().__init__(folder, properties | (self._security() if secure else {}))
        login = f"[name={USERNAME},password={PASSWORD}]"
        users = [f"--add-scram=SCRAM-SHA-{n}={login}" for n in (256, 512) if secure]
        self.format(new_cluster_id(), "--standalone", *users)

    def _security(self) -> dict[str, object]:
        keytool = ["keytool", "-keystore", self.store, "-storepass", PASSWORD, "-alias", "broker"]
        identity = ["-keyalg", "EC", "-dname", "CN=localhost", "-ext", f"SAN=ip:{HOST}"]
        for step in (["-genkeypair", *identity], ["-exportcert", "-rfc", "-file", self.authority]):
            subprocess.run([*map(str, (*keytool, *step))], check=True, capture_output=True)
        properties: dict[str, object] = {
            "ssl.keystore.location": self.store,
            "ssl.keystore.password": PASSWORD,
            "ssl.truststore.location": self.authority,
            "ssl.truststore.type": "PEM",
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        }
        modules = {
            "plain": PLAIN_LOGIN,
            "scram-sha-256": f"{SECURITY}.scram.ScramLoginModule required;",
            "scram-sha-512": f"{SECURITY}.scram.ScramLoginModule required;",
            # It takes unsigned tokens.
            "oauthbearer": f"{SECURITY}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";',
        }
        for listener in ("sasl_plaintext", "sasl_ssl"):
            for mechanism, module in modules.items():
                properties[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = module
        return properties


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a Kafka broker. Its data go when it stops.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    if missing := missing_tools():
        parser.exit(1, f"The broker needs Java 25 and Maven. Not found: {', '.join(missing)}.\n")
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
