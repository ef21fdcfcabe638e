"""What a group's workers must agree on, kept in a topic: the first to say a thing is right."""

import logging
import threading
from contextlib import ExitStack, closing
from typing import Any

import msgspec
from kafka import TopicPartition

from consumers.kafka.cluster import LATEST, Cluster
from online_lr.errors import listed
from online_lr.kafka.sender import Sender

log = logging.getLogger(__name__)

KEYS_IN_A_MESSAGE = 500


class Registry(ExitStack):
    """The group's topic and settings, its columns and dialect, and the partition of each key."""

    def __init__(self, cluster: Cluster, group: str, stop: threading.Event) -> None:
        super().__init__()
        self._cluster, self._place = cluster, TopicPartition(f"{group}.online-lr.registry", 0)
        cluster.ensure(self._place.topic, 1, retention_ms="-1", cleanup_policy="delete")
        self._sender = self.enter_context(closing(Sender(cluster, stop)))
        self._consumer = self.enter_context(closing(cluster.reader()))
        self._consumer.assign([self._place])
        self._lock = threading.Lock()
        self._agreed: dict[str, Any] = {}
        self._homes: dict[str, set[int]] = {}
        self.split_keys: dict[str, list[int]] = {}

    def agreed(self, subject: str) -> Any:
        self.catch_up()
        return self._agreed.get(subject)

    def propose(self, model: dict[str, Any]) -> None:
        """Offer a topic and settings to workers that come with none, until the group has agreed."""
        self._say([{"proposed": model}])

    def agree(self, proposal: dict[str, Any]) -> dict[str, Any]:
        """What the group holds on these subjects: the `proposal`, if nobody has spoken before."""
        if not proposal.keys() <= self._agreed.keys():
            self._say([proposal])
        return {subject: self._agreed[subject] for subject in proposal}

    def claim(self, partition: int, keys: list[str]) -> None:
        new = [key for key in keys if partition not in self._homes.get(key, ())]
        runs = [new[at : at + KEYS_IN_A_MESSAGE] for at in range(0, len(new), KEYS_IN_A_MESSAGE)]
        if runs:
            self._say([{"partition": partition, "keys": run} for run in runs])

    def _say(self, messages: list[dict[str, Any]]) -> None:
        with self._lock:
            for message in messages:
                self._sender.send(self._place.topic, msgspec.json.encode(message), None, 0)
            self._sender.flush()
        self.catch_up()

    def catch_up(self) -> None:
        with self._lock, self._cluster.explaining():
            end = self._cluster.offsets(self._place.topic, [0], LATEST)[0]
            while self._consumer.position(self._place) < end:
                for message in self._consumer.poll(20).get(self._place, []):
                    self._hear(msgspec.json.decode(message.value))

    def _hear(self, message: dict[str, Any]) -> None:
        if "proposed" in message:
            self._agreed |= message
        elif "keys" not in message:
            self._agreed = message | self._agreed
        split = []
        for key in message.get("keys", ()):
            (homes := self._homes.setdefault(key, set())).add(message["partition"])
            if len(homes) > len(self.split_keys.get(key, [0])):
                self.split_keys[key] = sorted(homes)
                split.append(key)
        if split:
            log.warning(
                "These keys are in more than one partition, and have a separate model in each: %s. "
                "The topic must be partitioned by the key.",
                listed(split),
            )
