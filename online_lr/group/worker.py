"""A member of a consumer group. Kafka says which partitions are its, and each runs as a task."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any

import msgspec
from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition, errors

from consumers.kafka import internals
from consumers.kafka.cluster import Cluster
from consumers.kafka.subscription import key
from consumers.kafka.watch import Watch
from consumers.source import Deleted, Unreachable
from online_lr.checkpoint.contents import Checkpoint
from online_lr.group import changelog
from online_lr.group.manifest import Manifest
from online_lr.group.merge import merge
from online_lr.group.task import Overruled, PartitionTask
from online_lr.pipeline.job import Health, Job, Notifier
from online_lr.pipeline.loop import Loop
from online_lr.pipeline.model import Model, together
from online_lr.schema.counts import Counts
from online_lr.schema.dialect import Undecided
from online_lr.schema.results import GroupResult, OnlineModel, Result, extended
from online_lr.settings import Settings
from online_lr.utils.errors import RunError, UsageError, listed

log = logging.getLogger(__name__)

RETRY_SECONDS, ORDERS_SECONDS, MERGE_SECONDS = 1, 2, 0.2
_LASTING = (errors.AuthorizationError, errors.MessageSizeTooLargeError, errors.CorruptRecordError)


class Worker(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        job: Job,
        settings: Settings,
        cluster: Cluster,
        manifest: Manifest,
        watch: Watch,
        seats: int,
    ) -> None:
        self._job, self._settings, self._cluster, self._manifest = job, settings, cluster, manifest
        self._watch, self._topics, self._seats = watch, watch.reading.topics, seats
        self._tasks: dict[TopicPartition, PartitionTask] = {}
        self._assigned: set[TopicPartition] | None = None  # None during a rebalance.
        self._lock = threading.Lock()  # The listener is called on kafka-python's own thread.
        self._undecided = Counter[TopicPartition]()  # How often a dialect was left in doubt.
        self._counts: dict[TopicPartition, Counts] = {}  # The most of each, so that none falls.
        self._orders_at = 0.0
        self._merged: tuple[float, list[Model[Any]]] = 0.0, []
        self._not_before: dict[TopicPartition, float] = {}
        timeout = settings.session_timeout.micros // 1000
        self._member = cluster.client(
            KafkaConsumer,
            group_id=settings.group,
            enable_auto_commit=False,
            session_timeout_ms=timeout,
            heartbeat_interval_ms=min(timeout // 3, 500),
            request_timeout_ms=timeout + 30_000,
        )

    def run(self) -> GroupResult:
        notify = Notifier(self._job.observers)
        try:
            while not (self._job.stop.is_set() or self._supervise()):
                self._stay_a_member()
                self._follow_orders()
                for topic in set(self._topics.exact) - set(self._watch.topics):
                    raise RunError(f"The topic {topic!r} was deleted.")
                notify(self._latest, self)
        finally:
            tasks = self._release(changelog.TRANSACTION_SECONDS / 4)
            self._member.close(autocommit=False, timeout_ms=2000)
        return self._result(tasks)

    def _stay_a_member(self) -> None:
        with self._cluster.explaining():
            # kafka-python's own patterns miss later topics.
            if (topics := set(self._watch.topics)) and topics != self._member.subscription():
                self._member.subscribe(sorted(topics), listener=self)
                for topic in topics:  # Or, as leader, it would assign nothing.
                    self._member.partitions_for_topic(topic)
            try:
                self._member.poll(100)  # All its partitions are paused.
            except errors.InvalidSessionTimeoutError:
                raise UsageError(
                    "The brokers refuse this --session-timeout. It must lie between their "
                    "group.min.session.timeout.ms and group.max.session.timeout.ms: by default, "
                    "from 6s to 30m."
                ) from None

    def _follow_orders(self) -> None:
        """Start the tasks again when the group has been amended, or told to forget a key."""
        if time.monotonic() >= self._orders_at and self._watch.is_up:
            self._orders_at = time.monotonic() + ORDERS_SECONDS
            with suppress(RunError):  # The tasks report outages.
                self._manifest.read()
        with self._lock:
            for place, task in list(self._tasks.items()):
                if task.revision not in (None, self._manifest.revision):
                    task.stop(is_lost=False)
                    if not task.is_alive():
                        del self._tasks[place]

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._member.pause(*assigned)
        self._assigned = set(assigned)
        names = (key({"topic": str(self._topics)}, place) for place in sorted(assigned))
        log.info("This worker holds partitions: %s.", listed(names, 100))

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        internals.finish_rebalance(self._member)
        # Heartbeats wait for this. A task that is too slow is fenced, and its work done again.
        self._release(self._settings.session_timeout.micros / 3e6)

    def on_partitions_lost(self, lost: Iterable[TopicPartition]) -> None:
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
        seats = self._manifest.seats(self._assigned or ())
        if (count := max(seats.values(), default=0) + 1) > self._seats:
            changelog.prepare(self._cluster, str(self._settings.group), count)
            self._seats = count
        with self._lock:
            if self._assigned != seats.keys():
                return False
            for place, seat in seats.items():
                task = self._tasks.get(place)
                if task and task.error:
                    self._retry(task, task.error)
                elif not task and time.monotonic() >= self._not_before.get(place, 0):
                    own = str(self._topics), self._settings, place, seat
                    self._tasks[place] = PartitionTask(*own, self._cluster, self._manifest)
                    self._tasks[place].start()
            done = {place for place, task in self._tasks.items() if task.loop}
            return self._settings.stop_at_end and done == self._assigned

    def _retry(self, task: PartitionTask, error: BaseException) -> None:
        # Another partition may show within moments how this one is to be read.
        self._undecided[place := task.place] += isinstance(error, Undecided)
        in_doubt = isinstance(error, Undecided) and self._undecided[place] <= 3
        may_go = isinstance(error, Deleted) and place.topic not in self._topics.exact
        if not (in_doubt or may_go or _is_passing(error)):
            raise error
        log.warning("The run of %s goes back to its last checkpoint: %s", task.title, error)
        del self._tasks[place]
        self._not_before[place] = time.monotonic() + RETRY_SECONDS * (10 if may_go else 1)

    def _result(self, tasks: list[PartitionTask]) -> GroupResult:
        for task in tasks:
            if not task.loop:
                late = RunError(f"The run of {task.title} could not be checkpointed in time.")
                raise task.error or late
        loops = {task.seat: task.loop for task in tasks if task.loop}
        finals = {partition: loop.checkpoint() for partition, loop in loops.items()}
        merged = merge(finals) if finals else Checkpoint(self._settings)
        if merged.counts.records and not merged.counts.learned and not self._job.stop.is_set():
            max(loops.values(), key=lambda loop: loop.counts.records).finish()
        self._manifest.read()
        split = self._manifest.split_keys
        return extended(merged.result(), GroupResult, partitions=sorted(finals), split_keys=split)

    def _latest(self, most: int) -> Result[OnlineModel]:
        """The tasks' latest results, added up."""
        parts = {task: task.latest[0] for task in list(self._tasks.values()) if task.latest}
        models = [
            msgspec.structs.replace(model, key=model.key or task.title)
            for task, part in parts.items()
            for model in part.models
        ]
        for task, part in parts.items():
            if part.records >= self._counts.get(task.place, Counts()).records:
                self._counts[task.place] = part.counts
        counts, settings = sum(self._counts.values(), Counts()), self._settings
        busiest = sorted(models, key=lambda model: -model.learned)[:most]
        return Result.of(counts, settings.target, busiest, settings.learner)

    def loops(self) -> dict[str, Loop[Any]]:
        tasks = sorted(self._tasks.copy().values(), key=lambda task: task.seat)
        return {task.title: task.latest[1].loops()[""] for task in tasks if task.latest}

    def models(self) -> list[Model[Any]]:
        """With no key, each partition has a part of one model, and they are merged now and then."""
        models = [loop.model for loop in self.loops().values() if loop.model]
        if self._settings.key or len(models) < 2:
            return models
        if time.monotonic() >= self._merged[0]:
            with ExitStack() as stack:
                for model in models:
                    stack.enter_context(model.lock)
                whole = merge({at: model.checkpoint() for at, model in enumerate(models)})
            self._merged = time.monotonic() + MERGE_SECONDS, [Model(whole, Checkpoint.bank)]
        return self._merged[1]

    def whole_result(self) -> GroupResult:
        result = (
            together(models) if (models := self.models()) else Checkpoint(self._settings).result()
        )
        seats = sorted(task.seat for task in self._tasks.copy().values())
        return extended(result, GroupResult, partitions=seats, split_keys=self._manifest.split_keys)

    def health(self) -> Health:
        tasks = [task for task in self._tasks.copy().values() if task.latest]
        parts = [task.latest[1].health() for task in tasks if task.latest]
        ages = [(part.checkpoint_age or 0, part.unsaved) for part in parts]
        newest = min((age for age, _ in ages), default=None)  # A quiet partition needs no other.
        running = [part for task, part in zip(tasks, parts, strict=True) if not task.loop]
        are_up = all(part.is_up and not part.is_stuck for part in running)
        return Health(
            keys=sum(part.keys for part in parts),
            lag=(sum(part.lag[0] for part in parts if part.lag), "records"),
            is_up=self._watch.answers and len(parts) == len(self._assigned or ()) and are_up,
            unsaved=sum(part.unsaved for part in parts),
            checkpoint_age=max((age for age, unsaved in ages if unsaved), default=newest),
            blocked=max((part.blocked for part in running), default=0),
            silence=min((part.silence for part in parts if part.silence is not None), default=None),
            trouble=next((part.trouble for part in parts if part.trouble), None),
        )


def _is_passing(error: BaseException) -> bool:
    """Whether a task was fenced or cut off, rather than faced with something that will recur."""
    cause = error.__cause__
    is_kafkas = isinstance(cause, errors.KafkaError) and not isinstance(cause, _LASTING)
    return is_kafkas or isinstance(error, Unreachable | Overruled)
