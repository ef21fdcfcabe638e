"""A member of a consumer group. Kafka says which partitions are its, and each runs as a task."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import msgspec
from kafka import ConsumerRebalanceListener, KafkaConsumer, errors

from consumers.kafka.cluster import Cluster
from consumers.kafka.start import find_topic
from consumers.source import Unreachable
from online_lr.checkpoint.contents import Checkpoint, saved_settings
from online_lr.group import changelog
from online_lr.group.manifest import Agreement, Manifest
from online_lr.group.merge import check_splittable, merge
from online_lr.group.task import Overruled, PartitionTask
from online_lr.learners.base import check_options
from online_lr.pipeline.job import Health, Job, Notifier
from online_lr.schema.counts import Counts
from online_lr.schema.dialect import Undecided
from online_lr.schema.results import GroupResult, OnlineModel, Result, extended
from online_lr.settings import Settings
from online_lr.settings.connection import connection
from online_lr.settings.options import spell
from online_lr.utils.errors import RunError, UsageError, listed

log = logging.getLogger(__name__)

RETRY_SECONDS, MISSING_SECONDS = 1, 6
_LASTING = (errors.AuthorizationError, errors.MessageSizeTooLargeError, errors.CorruptRecordError)
_LOCAL_OPTIONS = ("state", "output", "rejects", "fresh", "partitions", "mirror_group")


def work(job: Job, settings: Settings) -> GroupResult:
    if local := next((name for name in _LOCAL_OPTIONS if getattr(settings, name)), None):
        raise UsageError(
            f"{spell(local)} cannot go with --group, where Kafka assigns the partitions and keeps "
            "the state. Predictions go to --output-topic, and a new model takes a new group."
        )
    if settings.target:
        check_splittable(settings)
    topic, group = job.source.names[0], str(settings.group)
    with closing(Cluster(connection(settings))) as cluster:
        partitions = len(find_topic(cluster, topic).partitions)
        with Manifest(cluster, group, job.stop) as manifest:
            settings = _settle(settings, topic, manifest)
            changelog.prepare(cluster, group, partitions)
            if settings.output_topic:
                cluster.ensure(settings.output_topic)
            return Worker(job, settings, cluster, manifest, partitions).run()


def _settle(settings: Settings, topic: str, manifest: Manifest) -> Settings:
    """Take the group's settings, or refuse them. A new group is offered this worker's."""
    agreed = manifest.read()
    if settings.target and not settings.key:
        settings = replace(settings, guard=False)  # No partition can tell a jump for all.
    if agreed and (agreed.columns or not settings.target):
        settings = agreed.adopt(settings, topic)
    elif not settings.target:
        raise UsageError("Name the column to predict with --target.")
    check_options(settings)
    manifest.offer(Agreement(topic, saved_settings(settings)))
    return settings


class Worker(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, job: Job, settings: Settings, cluster: Cluster, manifest: Manifest, partitions: int
    ) -> None:
        self._job, self._settings, self._cluster, self._manifest = job, settings, cluster, manifest
        self._partitions = partitions
        self._tasks: dict[int, PartitionTask] = {}
        self._assigned: set[int] | None = None  # None during a rebalance.
        self._lock = threading.Lock()  # The listener is called on kafka-python's own thread.
        self._undecided = Counter[int]()  # How often each partition's dialect was left in doubt.
        self._counts: dict[int, Counts] = {}  # The most of each partition, so that none falls.
        self._topic_seen_at = time.monotonic()
        self._not_before: dict[int, float] = {}
        timeout = settings.session_timeout.micros // 1000
        self._member = cluster.client(
            KafkaConsumer,
            group_id=settings.group,
            enable_auto_commit=False,
            session_timeout_ms=timeout,
            heartbeat_interval_ms=min(timeout // 3, 500),
            request_timeout_ms=timeout + 30_000,
            metadata_max_age_ms=5000,
        )

    def run(self) -> GroupResult:
        topic, notify = self._job.source.names[0], Notifier(self._job.observers)
        try:
            self._member.subscribe([topic], listener=self)
            with self._cluster.explaining():
                self._member.partitions_for_topic(topic)  # Or, as leader, it would assign nothing.
            while not (self._job.stop.is_set() or self._supervise()):
                self._stay_a_member()
                self._check_topic(topic)
                notify(self._latest, self._health)
        finally:
            tasks = self._release(changelog.TRANSACTION_SECONDS / 4)
            self._member.close(autocommit=False, timeout_ms=2000)
        return self._result(tasks)

    def _stay_a_member(self) -> None:
        with self._cluster.explaining():
            try:
                self._member.poll(100)  # All its partitions are paused.
            except errors.InvalidSessionTimeoutError:
                raise UsageError(
                    "The brokers refuse this --session-timeout. It must lie between their "
                    "group.min.session.timeout.ms and group.max.session.timeout.ms: by default, "
                    "from 6s to 30m."
                ) from None

    def _check_topic(self, topic: str) -> None:
        """With no task running, nothing else would notice that it has been deleted."""
        if self._tasks:
            self._topic_seen_at = time.monotonic()
        elif (silence := time.monotonic() - self._topic_seen_at) > RETRY_SECONDS:
            is_there = True  # An outage says nothing, and a broker that is starting may not know.
            with suppress(errors.KafkaError):
                is_there = bool(self._cluster.describe(topic))
            if is_there:
                self._topic_seen_at = time.monotonic()
            elif silence > MISSING_SECONDS:
                raise RunError(f"The topic {topic!r} was deleted.")

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        self._member.pause(*assigned)
        self._assigned = {each.partition for each in assigned}
        log.info("This worker holds partitions: %s.", listed(sorted(self._assigned), 100))

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        # Heartbeats wait for this. A task that is too slow is fenced, and its work done again.
        self._release(self._settings.session_timeout.micros / 3e6)

    def on_partitions_lost(self, lost: Iterable[Any]) -> None:
        log.warning("The group took this worker for dead. Dropping its partitions and rejoining.")
        self._release(0, are_lost=True)

    def _release(self, seconds: float, are_lost: bool = False) -> list[PartitionTask]:
        """Stop every task, and give them so long to checkpoint."""
        with self._lock:
            tasks, self._tasks, self._assigned = list(self._tasks.values()), {}, None
        deadline = time.monotonic() + seconds
        for task in tasks:
            task.stop(are_lost)
        for task in tasks:
            task.join(max(deadline - time.monotonic(), 0))
        return tasks

    def _supervise(self) -> bool:
        """Keep a task running for each partition. True once all have reached their ends."""
        if (count := max(self._assigned or [0]) + 1) > self._partitions:
            changelog.prepare(self._cluster, str(self._settings.group), count)
            self._partitions = count
        with self._lock:
            if self._assigned is None:
                return False
            for number in self._assigned:
                task = self._tasks.get(number)
                if task and task.error:
                    self._retry(number, task.error)
                elif not task and time.monotonic() >= self._not_before.get(number, 0):
                    shared = self._cluster, self._manifest
                    task = PartitionTask(self._job.source, self._settings, number, *shared)
                    self._tasks[number] = task
                    task.start()
            done = {number for number, task in self._tasks.items() if task.loop}
            return self._settings.stop_at_end and done == self._assigned

    def _retry(self, partition: int, error: BaseException) -> None:
        # Another partition may show within moments how this one is to be read.
        self._undecided[partition] += isinstance(error, Undecided)
        in_doubt = isinstance(error, Undecided) and self._undecided[partition] <= 3
        if not (in_doubt or _is_passing(error)):
            raise error
        log.warning("Partition %d goes back to its last checkpoint: %s", partition, error)
        del self._tasks[partition]
        self._not_before[partition] = time.monotonic() + RETRY_SECONDS

    def _result(self, tasks: list[PartitionTask]) -> GroupResult:
        for task in tasks:
            if not task.loop:
                late = RunError(f"Partition {task.partition} could not be checkpointed in time.")
                raise task.error or late
        loops = {task.partition: task.loop for task in tasks if task.loop}
        finals = {partition: loop.checkpoint() for partition, loop in loops.items()}
        merged = merge(finals) if finals else Checkpoint(self._settings)
        if merged.counts.records and not merged.counts.learned and not self._job.stop.is_set():
            max(loops.values(), key=lambda loop: loop.counts.records).finish()
        self._manifest.read()
        split = self._manifest.split_keys
        return extended(merged.result(), GroupResult, partitions=sorted(finals), split_keys=split)

    def _latest(self, most: int) -> Result[OnlineModel]:
        """The tasks' latest results, added up."""
        parts = {p: task.latest[0] for p, task in list(self._tasks.items()) if task.latest}
        models = [
            msgspec.structs.replace(model, key=model.key or f"partition {partition}")
            for partition, part in parts.items()
            for model in part.models
        ]
        for partition, part in parts.items():
            if part.records >= self._counts.get(partition, Counts()).records:
                self._counts[partition] = part.counts
        counts, settings = sum(self._counts.values(), Counts()), self._settings
        busiest = sorted(models, key=lambda model: -model.learned)[:most]
        return Result.of(counts, settings.target, busiest, settings.learner)

    def _health(self) -> Health:
        parts = [task.latest[1]() for task in list(self._tasks.values()) if task.latest]
        ages = [(part.checkpoint_age or 0, part.unsaved) for part in parts]
        newest = min((age for age, _ in ages), default=None)  # A quiet partition needs no other.
        return Health(
            keys=sum(part.keys for part in parts),
            lag=(sum(part.lag[0] for part in parts if part.lag), "records"),
            is_up=len(parts) == len(self._assigned or ()) and all(part.is_up for part in parts),
            unsaved=sum(part.unsaved for part in parts),
            checkpoint_age=max((age for age, unsaved in ages if unsaved), default=newest),
        )


def _is_passing(error: BaseException) -> bool:
    """Whether a task was fenced or cut off, rather than faced with something that will recur."""
    cause = error.__cause__
    is_kafkas = isinstance(cause, errors.KafkaError) and not isinstance(cause, _LASTING)
    return is_kafkas or isinstance(error, Unreachable | Overruled)
