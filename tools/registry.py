"""A real schema registry, Apicurio. It speaks Confluent's API, and keeps schemas in memory."""

import tarfile
from pathlib import Path

from tools.java import HOST, Server, fetched, free_ports, java


class Registry(Server):
    def __init__(self, folder: Path) -> None:
        (self.port,) = free_ports(1)
        self.url = f"http://{HOST}:{self.port}/apis/ccompat/v6"
        with tarfile.open(next(fetched("registry").glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
        options = f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self.port}"
        command = java("-XX:TieredStopAtLevel=1", *options, "-jar", *folder.glob("*-runner.jar"))
        super().__init__(command, folder / "log", "Listening on")
