"""Clusters as firms have them: three brokers with ACLs, and an old one with ZooKeeper."""

import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tools.broker import ALONE, PLAIN_LOGIN, QUICK_TO_START, Node, new_cluster_id
from tools.java import HOST, Server, fetched, free_ports, java, write_properties

_LIGHT = "-XX:TieredStopAtLevel=1"


class ThreeBrokers(ExitStack):
    """Anyone may do anything at `address`. At `login_address`, a user needs ACLs."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        controller, *ports = (f"{HOST}:{port}" for port in free_ports(7))
        self.address, self.login_address = ",".join(ports[:3]), ",".join(ports[3:])
        shared = QUICK_TO_START | {
            "controller.quorum.voters": f"9@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,"
            "SASL_PLAINTEXT:SASL_PLAINTEXT",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "default.replication.factor": 3,
            "min.insync.replicas": 2,
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": PLAIN_LOGIN,
        }

        def node(number: int, role: str, listeners: str) -> Node:
            own = {"node.id": number, "process.roles": role, "listeners": listeners}
            return Node(folder / str(number), shared | own, _LIGHT)

        self.brokers = [
            node(n, "broker", f"PLAINTEXT://{ports[n]},SASL_PLAINTEXT://{ports[n + 3]}")
            for n in range(3)
        ]
        """By their ids."""
        nodes = [node(9, "controller", f"CONTROLLER://{controller}"), *self.brokers]
        cluster_id = new_cluster_id()
        with ExitStack() as stack, ThreadPoolExecutor() as pool:
            list(pool.map(lambda each: each.format(cluster_id), nodes))
            for each in nodes:
                each.launch()
                stack.push(each)
            for each in nodes:
                each.wait()
            self.push(stack.pop_all())

    @contextmanager
    def quota(self, user: str, bytes_a_second: int) -> Iterator[None]:
        """Of what a user may send to each broker."""
        tool = java(_LIGHT, "-cp", f"{fetched('kafka')}/*", "org.apache.kafka.tools.ConfigCommand")
        command = [*tool, "--alter", "--bootstrap-server", self.address, "--user", user]
        rate = f"--add-config=producer_byte_rate={bytes_a_second}"
        subprocess.run([*command, rate], check=True, capture_output=True)
        try:
            yield
        finally:
            lifted = [*command, "--delete-config=producer_byte_rate"]
            subprocess.run(lifted, check=True, capture_output=True)


class OldBroker(ExitStack):
    """Kafka 2.7, which has no topic ids."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        keeper, port = free_ports(2)
        self.address = f"{HOST}:{port}"
        keeping = {"dataDir": folder / "keeper", "clientPortAddress": HOST, "clientPort": keeper}
        config = write_properties(folder / "keeper.cfg", keeping | {"admin.enableServer": "false"})
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        command = java(_LIGHT, "-cp", f"{fetched('kafka-2.7')}/*", main, config)
        own = {"zookeeper.connect": f"{HOST}:{keeper}", "listeners": f"PLAINTEXT://{self.address}"}
        with ExitStack() as stack:
            stack.enter_context(Server(command, folder / "keeper.log", "binding to port"))
            properties = {**QUICK_TO_START, **ALONE, **own}
            stack.enter_context(Node(folder / "broker", properties, _LIGHT, jars="kafka-2.7"))
            self.push(stack.pop_all())
