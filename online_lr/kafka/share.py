"""One partition's run within a worker: the ordinary session, with its checkpoints in Kafka."""

import logging
import threading
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from consumers.kafka.cluster import Cluster
from online_lr.errors import Failure, Mistake
from online_lr.flow import Columns, Counts
from online_lr.inputs.sources import Input
from online_lr.kafka.registry import Registry
from online_lr.kafka.sink import TopicSink
from online_lr.kafka.store import TRANSACTION_SECONDS, TopicStore
from online_lr.outputs.sink import Sink
from online_lr.records.dialect import Dialect
from online_lr.result import Result
from online_lr.session import Session
from online_lr.settings import Settings
from online_lr.snapshots import resume
from online_lr.snapshots.snapshot import Snapshot, State, saved_settings

log = logging.getLogger(__name__)


class Overruled(Exception):
    """A share has begun in another way than its group, and must begin again."""


def model_of(source: Input, settings: Settings) -> dict[str, Any]:
    return {"topic": source.names[0], "settings": saved_settings(settings)}


def adopt(settings: Settings, source: Input, model: dict[str, Any] | None) -> Settings:
    """The settings to work with in a group that has this `model`. Different ones are refused."""
    if not model:
        return settings
    if model["topic"] != source.names[0]:
        other = f"The group {settings.group!r} reads the topic {model['topic']!r}."
        raise Mistake(f"{other} Use another group.")
    saved = Snapshot(State(model["settings"], counts=Counts(1, 1)), {})  # As if it had learned.
    return resume.reconcile(settings, saved, "Use the group's settings, or another --group.")[0]


class Share(Session):
    def __init__(
        self,
        source: Input,
        settings: Settings,
        partition: int,
        cluster: Cluster,
        registry: Registry,
    ) -> None:
        super().__init__(source, replace(settings, partitions=(partition,)))
        self.partition, self._cluster, self._registry = partition, cluster, registry
        self.thread = threading.Thread(target=self._work, name=f"share {partition}", daemon=True)
        self.lost = False
        """The partition may be someone else's by now, so nothing more is committed."""
        self.error: BaseException | None = None
        self.final: Snapshot | None = None
        """The state at the partition's end."""
        self._latest: Result | None = None
        self._looked_at, self._has_agreed = 0.0, False
        self.watch = self._look

    def _work(self) -> None:
        try:
            with self:
                self._resume()
                self.pipeline.run(self.feed, self._go_on)
                if self.feed.ended or self.stop.is_set():
                    self.final = self.pipeline.snapshot()
        except BaseException as error:
            self.error = error

    def _resume(self) -> None:
        store = TopicStore(self._cluster, str(self.settings.group), self.partition, self.stop)
        self._store = self.enter_context(closing(store))
        found = store.newest()
        saved = Snapshot.of(found) if found else Snapshot.blank(self.settings)
        saved = self._like_the_others(saved)
        new_bank = partial(resume.bank, self.settings, saved)
        if self.open(saved, new_bank, None, self._save, TRANSACTION_SECONDS / 3):
            self.save()
        records = f"{saved.state.counts.records:,}"
        log.info("Learning partition %d, after %s records.", self.partition, records)

    def _like_the_others(self, saved: Snapshot) -> Snapshot:
        """A new partition is read as the group's are, whatever its own first messages are like."""
        if saved.state.columns or not (dialect := self._registry.agreed("dialect")):
            return saved
        given = msgspec.convert(self._registry.agreed("columns"), Columns)
        return saved.with_state(columns=given, dialects={-1: msgspec.convert(dialect, Dialect)})

    def _agree(self) -> None:
        """Settings that have read records bind the group. So a mistyped column never does."""
        if self._has_agreed or not (dialect := self.pipeline.dialects.get(0)):
            return
        own = self.pipeline.columns
        reading = msgspec.to_builtins({"columns": own, "dialect": dialect})
        agreed = self._registry.agree({"model": model_of(self.source, self.settings), **reading})
        adopt(self.settings, self.source, agreed["model"])
        if msgspec.convert(agreed["columns"], Columns) != own:
            raise Overruled("another partition has settled the group's columns")
        self._has_agreed = True

    def _open_sinks(self, saved: Snapshot) -> dict[str, Sink]:
        topic = self.settings.output_topic
        return {"topic": TopicSink(self._store.sender, topic)} if topic else {}

    def _save(self, snapshot: Snapshot) -> None:
        if self.lost:
            raise Failure("the group has given it to another worker")
        self._agree()
        self._registry.claim(self.partition, snapshot.state.keys)
        self._store.write(snapshot.checkpoint())

    def _look(self) -> None:
        self._agree()
        if (now := time.monotonic()) - self._looked_at >= 1:
            self._looked_at, self._latest = now, self.status(20)

    @property
    def latest(self) -> Result | None:
        """The last status, aged: a share that is held up takes no new one."""
        if not (status := self._latest):
            return None
        since = time.monotonic() - self._looked_at
        return status | {
            "checkpoint_age": status["checkpoint_age"] + since,
            "lag": self.feed.source.backlog(),
            "up": self.feed.source.answers and since < 10,
        }
