"""One partition's run within a worker: the ordinary session, with its checkpoints in Kafka."""

import logging
import threading
from contextlib import closing
from dataclasses import replace
from functools import partial

from kafka import TopicPartition

from consumers.kafka.cluster import Cluster
from consumers.kafka.subscription import spell
from online_lr.checkpoint.contents import Checkpoint, saved_settings
from online_lr.group.changelog import Changelog
from online_lr.group.manifest import Agreement, Manifest
from online_lr.inputs.sources import Input
from online_lr.learners.bank import Bank
from online_lr.outputs.topic import TopicSink
from online_lr.pipeline.job import Job, Run
from online_lr.pipeline.loop import Loop
from online_lr.pipeline.session import Store, session
from online_lr.schema.results import OnlineModel, Result
from online_lr.settings import Settings
from online_lr.utils.errors import RunError, plural

log = logging.getLogger(__name__)


class Overruled(Exception):
    """A task has begun in another way than its group, and must begin again."""


class PartitionTask(threading.Thread):
    """It is its own loop's observer, and keeps the latest result for the worker."""

    seconds, models = 1.0, 20

    def __init__(
        self,
        topics: str,
        settings: Settings,
        place: TopicPartition,
        seat: int,
        cluster: Cluster,
        manifest: Manifest,
    ) -> None:
        """Of all the group's `topics` it reads one `place`. Its checkpoints go to the `seat`."""
        super().__init__(name=f"partition {seat}", daemon=True)
        self.place, self.seat, self._topics = place, seat, topics
        self.title = f"partition {place.partition}" if place.topic == topics else spell(place)
        self._cluster, self._manifest = cluster, manifest
        self._job = Job(
            Input("kafka", (place.topic,)), observers=[self], among_topics=place.topic != topics
        )
        self._settings, self._is_lost = replace(settings, partitions=(place.partition,)), False
        self.revision: int | None = None
        """The manifest's, when it began."""
        self.error: BaseException | None = None
        self.loop: Loop[Bank] | None = None
        """Set once the run has ended and its last checkpoint is committed."""
        self.latest: tuple[Result[OnlineModel], Run] | None = None

    def run(self) -> None:
        job, group = self._job, str(self._settings.group)
        try:
            with closing(Changelog(self._cluster, group, self.seat, job.stop)) as changelog:
                found, sent = changelog.newest(self.place, self._manifest.has_keys(self.seat))
                self._manifest.read()
                self.revision = self._manifest.revision
                saved = self._manifest.applied_to(
                    found or Checkpoint(self._settings), self._settings
                )
                self._extra = saved.extra
                topic = self._settings.output_topic
                sent = None if self._settings.new_source and self._has_moved(saved) else sent
                self._sink = sink = TopicSink(changelog.producer, topic or "", sent)
                store = Store(
                    partial(self._write, changelog),
                    sink=sink,
                    publish=partial(self._publish, changelog),
                )
                with session(job, saved, Checkpoint.bank, store) as loop:
                    log.info("Learning %s, after %s.", self.title, plural(saved.counts.records))
                    saved.arrays.clear()  # The model has its own copy.
                    loop.run()
                    self.loop = loop
        except BaseException as error:
            self.error = error

    def _has_moved(self, saved: Checkpoint) -> bool:
        """Whether the topic has been made anew since the checkpoint."""
        topic, ids = self.place.topic, (saved.position or {}).get("topic_ids", {})
        with self._cluster.explaining():
            found = self._cluster.describe(topic)
        return topic in found and not found[topic].may_have(ids.get(topic, ""))

    def stop(self, is_lost: bool) -> None:
        """If it `is_lost`, the partition may be someone else's, and nothing more is committed."""
        self._is_lost |= is_lost
        self._job.stop.set()

    def _check_ours(self) -> None:
        if self._is_lost:
            raise RunError("the group has given it to another worker")

    def _publish(self, changelog: Changelog) -> None:
        self._check_ours()
        changelog.publish(self._sink.sent)

    def _write(self, changelog: Changelog, checkpoint: Checkpoint) -> None:
        self._check_ours()
        self._sink.checkpointed()
        # Settings that have read records bind the group, until they are amended.
        if (dialect := checkpoint.dialects.get(0)) and not self._manifest.revision:
            settings = checkpoint.settings
            own = Agreement(self._topics, saved_settings(settings), checkpoint.columns, dialect)
            (agreed := self._manifest.offer(own)).adopt(settings, self._topics)
            if agreed.columns != own.columns:
                raise Overruled("another partition has settled the group's columns")
        self._manifest.claim(self.seat, checkpoint.keys)
        changelog.write(checkpoint.replace(extra=self._extra), self._sink.sent)

    def __call__(self, result: Result[OnlineModel], run: Run) -> None:
        self.latest = result, run
