"""What a group's workers must agree on, kept in a topic. The first to write a thing settles it."""

import logging
import threading
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
from kafka import TopicPartition

from consumers.kafka.cluster import LATEST, Cluster
from online_lr.checkpoint import amend, keys, resume
from online_lr.checkpoint.contents import Checkpoint, checking_contents, saved_settings
from online_lr.checkpoint.format import VERSION
from online_lr.checkpoint.migrations import upgrade_manifest
from online_lr.outputs.producer import Producer
from online_lr.schema.dialect import Dialect
from online_lr.schema.records import Columns
from online_lr.settings import Settings
from online_lr.settings.options import SAVED_OPTIONS
from online_lr.utils.errors import UsageError, listed

log = logging.getLogger(__name__)

KEYS_IN_A_MESSAGE = 500


class Agreement(msgspec.Struct, frozen=True):
    """With no columns it is only a proposal, so that a mistyped column never binds a group."""

    topic: str
    """Or several, as a `Subscription` spells them."""
    settings: dict[str, Any]
    columns: Columns | None = None
    dialect: Dialect | None = None

    def imposed_on(self, settings: Settings) -> Settings:
        agreed = msgspec.convert(self.settings, Settings)
        return replace(settings, **{name: getattr(agreed, name) for name in SAVED_OPTIONS})

    def adopt(self, settings: Settings, topic: str) -> Settings:
        """The settings for a worker that was given these. Different ones need `--amend`."""
        if topic != self.topic:
            raise UsageError(
                f"The group {settings.group!r} reads the topic {self.topic!r}. Use another group."
            )
        agreed = Checkpoint(msgspec.convert(self.settings, Settings))
        settings = resume.inherit(settings, agreed.settings)
        if not settings.amend:
            resume.refuse_changes(
                settings, agreed, "Use the group's, or add --amend to change them."
            )
        return settings


class _Claim(msgspec.Struct):
    partition: int
    keys: list[str]


class _Message(msgspec.Struct, omit_defaults=True):
    format: int
    agreement: Agreement | None = None
    claim: _Claim | None = None
    amendment: Agreement | None = None
    forget: list[str] = []
    seat: list[tuple[str, int]] = []
    """Partitions, of several topics, that each need one of the state topic."""


class Manifest(ExitStack):
    """The group's `Agreement`, and the seat of each partition and key. Any thread may use it."""

    def __init__(self, cluster: Cluster, group: str, stop: threading.Event) -> None:
        super().__init__()
        self._cluster, self._place = cluster, TopicPartition(f"{group}.online-lr.registry", 0)
        self._stop = stop
        self._consumer = self.enter_context(closing(cluster.reader()))
        self._consumer.assign([self._place])
        self._lock = threading.RLock()
        self._agreement: Agreement | None = None
        self._forgotten: list[list[str]] = []
        self.revision = 0
        """It rises with each order that running tasks must start again for."""
        self._seats: dict[TopicPartition, int] = {}
        self._homes: dict[str, set[int]] = {}
        self.split_keys: dict[str, list[int]] = {}

    def create(self) -> None:
        forever = {"retention_ms": "-1", "retention_bytes": "-1"}
        self._cluster.ensure(self._place.topic, 1, cleanup_policy="delete", **forever)
        self._cluster.require(self._place.topic, **forever)

    @cached_property
    def _producer(self) -> Producer:
        return self.enter_context(closing(Producer(self._cluster, self._stop)))

    def read(self) -> Agreement | None:
        """The agreement, or until there is one the latest proposal."""
        with self._lock, self._cluster.explaining():
            end = self._cluster.offsets([self._place], LATEST)[self._place]
            while self._consumer.position(self._place) < end:
                for message in self._consumer.poll(20).get(self._place, []):
                    self._take(message.value)
        return self._agreement

    def offer(self, own: Agreement) -> Agreement:
        """What the group holds to: `own`, unless it has settled on something already."""
        if not (self._agreement and self._agreement.columns):
            self._write([_Message(VERSION, own)])
        return self._agreement or own

    def amend(self, settings: Settings) -> None:
        """Have every partition carry on under these settings, unless it does already."""
        if (old := self._agreement) and old.columns:
            before = Checkpoint(old.imposed_on(settings), old.columns, expected=old.dialect)
            if resume.differences(settings, before):
                columns = amend.columns_under(before, settings)
                self._write(
                    [
                        _Message(
                            VERSION,
                            amendment=Agreement(
                                old.topic, saved_settings(settings), columns, old.dialect
                            ),
                        )
                    ]
                )

    def forget(self, names: list[str]) -> None:
        self._write([_Message(VERSION, forget=names)])

    def applied_to(self, saved: Checkpoint, settings: Settings | None = None) -> Checkpoint:
        """A partition's state under the group's latest orders. A worker has `settings` besides."""
        with self._lock:
            agreed, forgotten = self._agreement, list(self._forgotten)
        names = {name for each in forgotten[saved.extra.get("forgotten", 0) :] for name in each}
        saved = keys.forget(saved, names).replace(extra={"forgotten": len(forgotten)})
        if not (agreed and agreed.columns):
            return saved.replace(settings=settings or saved.settings)
        settings = agreed.imposed_on(settings or saved.settings)
        if saved.arrays and resume.differences(settings, saved):
            saved = amend.amended(saved, settings)
        # A new partition is read as the group's are, whatever its own first messages.
        expected = None if saved.dialects else saved.expected or agreed.dialect
        return saved.replace(
            settings=settings,
            columns=saved.columns if saved.arrays else agreed.columns,
            expected=expected,
        )

    def seats(self, places: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """Each one's partition in the state topic. With one topic, that is its own number."""
        if self._agreement and all(place.topic == self._agreement.topic for place in places):
            return {place: place.partition for place in places}
        if new := sorted(set(places) - set(self._seats)):
            self._write([_Message(VERSION, seat=list(map(tuple, new)))])
        return {place: self._seats[place] for place in places}

    def has_keys(self, partition: int) -> bool:
        with self._lock:
            return any(partition in homes for homes in self._homes.values())

    def claim(self, partition: int, names: list[str]) -> None:
        new = [key for key in names if partition not in self._homes.get(key, ())]
        runs = [new[at : at + KEYS_IN_A_MESSAGE] for at in range(0, len(new), KEYS_IN_A_MESSAGE)]
        if runs:
            self._write([_Message(VERSION, claim=_Claim(partition, run)) for run in runs])

    def _write(self, messages: list[_Message]) -> None:
        with self._lock:
            for message in messages:
                self._producer.send(self._place.topic, msgspec.json.encode(message), None, 0)
            self._producer.flush()
        self.read()

    def _take(self, data: bytes) -> None:
        with checking_contents():
            message = msgspec.convert(upgrade_manifest(msgspec.json.decode(data)), _Message)
        if message.format > VERSION:
            raise UsageError(f"{self._place.topic} is from a later release. Upgrade online-lr.")
        if message.agreement and not (self._agreement and self._agreement.columns):
            self._agreement = message.agreement
        if message.amendment or message.forget:
            self._agreement = message.amendment or self._agreement
            self._forgotten += [message.forget] * bool(message.forget)
            self.revision += 1
        for place in message.seat:
            self._seats.setdefault(TopicPartition(*place), len(self._seats))
        if claim := message.claim:
            split = []
            for key in claim.keys:
                (homes := self._homes.setdefault(key, set())).add(claim.partition)
                if len(homes) > len(self.split_keys.get(key, [0])):
                    self.split_keys[key] = sorted(homes)
                    split.append(key)
            if split:
                log.warning(
                    "These keys are in more than one partition, and have a separate model in each: "
                    "%s. The topic must be partitioned by the key.",
                    listed(split),
                )
