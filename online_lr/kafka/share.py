"""One partition's run within a worker: the ordinary session, with its checkpoints in Kafka."""

import logging
import threading
import time
from contextlib import closing
from dataclasses import replace
from functools import partial

from consumers.kafka.cluster import Cluster
from online_lr import resume
from online_lr.errors import Failure
from online_lr.kafka.registry import Registry
from online_lr.kafka.sink import TopicSink
from online_lr.kafka.store import TRANSACTION_SECONDS, TopicStore
from online_lr.outputs import Sink
from online_lr.result import Result
from online_lr.session import Session
from online_lr.settings import Settings
from online_lr.snapshot import Snapshot
from online_lr.sources import Input

log = logging.getLogger(__name__)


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
        self.thread = threading.Thread(
            target=self._work, name=f"partition {partition}", daemon=True
        )
        self.lost = False
        """The partition may be someone else's by now, so nothing more is committed."""
        self.error: BaseException | None = None
        self.final: Snapshot | None = None
        """The state at the partition's end."""
        self.latest: Result | None = None
        self._looked_at = 0.0
        self.watch = self._look

    def _work(self) -> None:
        try:
            with self:
                store = TopicStore(
                    self._cluster, str(self.settings.group), self.partition, self.stop
                )
                self._store = self.enter_context(closing(store))
                found = store.newest()
                saved = Snapshot.of(found) if found else resume.blank(self.settings)
                new_bank = partial(resume.bank, self.settings, saved)
                if self.open(saved, new_bank, None, self._save, TRANSACTION_SECONDS / 3):
                    self.save()
                log.info(
                    "Learning partition %d, after %s records.",
                    self.partition,
                    f"{saved.state.counts.records:,}",
                )
                del found, saved, new_bank
                self.pipeline.run(self.feed, self._go_on)
                if self.feed.ended or self.stop.is_set():
                    self.final = self.pipeline.snapshot()
        except BaseException as error:
            self.error = error

    def _open_sinks(self, saved: Snapshot) -> dict[str, Sink]:
        topic = self.settings.output_topic
        return {"topic": TopicSink(self._store.sender, topic)} if topic else {}

    def _save(self, snapshot: Snapshot) -> None:
        if self.lost:
            raise Failure("the group has given it to another worker")
        self._registry.note(self.partition, snapshot.state)
        self._store.write(snapshot.checkpoint())

    def _look(self) -> None:
        if (now := time.monotonic()) - self._looked_at >= 1:
            self._looked_at, self.latest = now, self.status(20)
