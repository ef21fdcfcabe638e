"""A member of a consumer group. Kafka says which partitions are its; each runs as a `Share`."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, errors

from consumers.kafka.cluster import Cluster
from consumers.kafka.start import find_topic
from consumers.source import Unreachable
from online_lr.errors import Failure, Mistake, listed
from online_lr.inputs.sources import Input
from online_lr.kafka import store
from online_lr.kafka.connect import connection
from online_lr.kafka.registry import Registry
from online_lr.kafka.share import Overruled, Share, adopt, model_of
from online_lr.recipe import check_learner
from online_lr.records.dialect import Undecided
from online_lr.result import Result, busiest
from online_lr.settings import Settings
from online_lr.settings.options import spell
from online_lr.snapshots import merging
from online_lr.snapshots.snapshot import Snapshot

log = logging.getLogger(__name__)

RETRY_SECONDS = 1
_LASTING = (errors.AuthorizationError, errors.MessageSizeTooLargeError, errors.CorruptRecordError)
_LOCAL_OPTIONS = ("state", "output", "rejects", "fresh", "partitions", "mirror_group")


class Worker(ExitStack, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, source: Input, settings: Settings, stop: threading.Event) -> None:
        super().__init__()
        if source.kind != "kafka":
            raise Mistake("--group is for a Kafka topic.")
        if local := next((name for name in _LOCAL_OPTIONS if getattr(settings, name)), None):
            raise Mistake(
                f"{spell(local)} cannot go with --group, where Kafka assigns the partitions "
                "and keeps the state. Predictions go to --output-topic, "
                "and a new model takes a new group."
            )
        self.source, self.settings, self._stop = source, settings, stop
        self.watch: Callable[[], None] = lambda: None
        self._shares: dict[int, Share] = {}
        self._assigned: set[int] | None = None  # None during a rebalance.
        self._lock = threading.Lock()  # The listener is called on kafka-python's own thread.
        self._doubts = Counter[int]()
        self._not_before: dict[int, float] = {}

    def learn(self) -> Result:
        topic, group = self.source.names[0], str(self.settings.group)
        if self.settings.target:
            merging.check_splittable(self.settings)
        self._cluster = cluster = self.enter_context(closing(Cluster(connection(self.settings))))
        self._partitions = len(find_topic(cluster, topic).partitions)
        self._registry = self.enter_context(Registry(cluster, group, self._stop))
        self._settle()
        store.prepare(cluster, group, self._partitions)
        if self.settings.output_topic:
            cluster.ensure(self.settings.output_topic)

        timeout = self.settings.session_timeout.micros // 1000
        self._member = cluster.client(
            KafkaConsumer,
            group_id=group,
            enable_auto_commit=False,
            session_timeout_ms=timeout,
            heartbeat_interval_ms=min(timeout // 3, 500),
            request_timeout_ms=timeout + 30_000,
            metadata_max_age_ms=5000,
        )
        self.callback(self._member.close, autocommit=False, timeout_ms=2000)
        self._member.subscribe([topic], listener=self)
        with cluster.explaining():  # A leader that does not know the topic would assign nothing.
            self._member.partitions_for_topic(topic)
        try:
            while not (self._stop.is_set() or self._supervise()):
                with cluster.explaining():
                    self._member.poll(100)  # All its partitions are paused: it is only a member.
                self.watch()
        finally:
            shares = self._release(store.TRANSACTION_SECONDS / 4)
        return self._result(shares)

    def _settle(self) -> None:
        """Take the group's settings, or refuse them. A new group gets this worker's."""
        settings, model = self.settings, self._registry.agreed("model")
        if not settings.target:
            if not (model := model or self._registry.agreed("proposed")):
                raise Mistake("Name the column to predict with --target.")
        elif not settings.key:
            settings = replace(settings, guard=False)  # No partition can tell a jump for all.
        self.settings = adopt(settings, self.source, model)
        check_learner(self.settings)
        if not model:
            self._registry.propose(model_of(self.source, settings))

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        self._member.pause(*assigned)
        self._assigned = {each.partition for each in assigned}
        log.info("This worker holds partitions: %s.", listed(sorted(self._assigned), 100))

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        # Heartbeats wait for this. A share that is too slow is fenced, and its work done again.
        self._release(self.settings.session_timeout.micros / 3e6)

    def on_partitions_lost(self, lost: Iterable[Any]) -> None:
        log.warning("The group took this worker for dead. Dropping its partitions and rejoining.")
        for share in list(self._shares.values()):
            share.lost = True
        self._release(0)

    def _release(self, seconds: float) -> list[Share]:
        """Stop every share, and give them so long to checkpoint."""
        with self._lock:
            shares, self._shares, self._assigned = list(self._shares.values()), {}, None
        deadline = time.monotonic() + seconds
        for share in shares:
            share.stop.set()
        for share in shares:
            share.thread.join(max(deadline - time.monotonic(), 0))
        return shares

    def _supervise(self) -> bool:
        """Keep a share running for each partition. True once all have reached their ends."""
        if (count := max(self._assigned or [0]) + 1) > self._partitions:
            store.prepare(self._cluster, str(self.settings.group), count)
            self._partitions = count
        with self._lock:
            if self._assigned is None:
                return False
            for partition in self._assigned:
                share = self._shares.get(partition)
                if share and share.error:
                    self._retry(partition, share.error)
                elif not share and time.monotonic() >= self._not_before.get(partition, 0):
                    self._start(partition)
            done = {partition for partition, share in self._shares.items() if share.final}
            return self.settings.stop_at_end and done == self._assigned

    def _start(self, partition: int) -> None:
        share = Share(self.source, self.settings, partition, self._cluster, self._registry)
        self._shares[partition] = share
        share.thread.start()

    def _retry(self, partition: int, error: BaseException) -> None:
        # Another partition may show within moments how this one is to be read.
        self._doubts[partition] += isinstance(error, Undecided)
        in_doubt = isinstance(error, Undecided) and self._doubts[partition] <= 3
        if not (in_doubt or _is_passing(error)):
            raise error
        log.warning("Partition %d goes back to its last checkpoint: %s", partition, error)
        del self._shares[partition]
        self._not_before[partition] = time.monotonic() + RETRY_SECONDS

    def _result(self, shares: list[Share]) -> Result:
        for share in shares:
            if not share.final and (share.error or share.thread.is_alive()):
                late = Failure(f"Partition {share.partition} could not be checkpointed in time.")
                raise share.error or late
        finals = {share.partition: share.final for share in shares if share.final}
        merged = merging.merge(finals) if finals else Snapshot.blank(self.settings)
        counts = merged.state.counts
        if counts.records and not counts.learned and not self._stop.is_set():
            max(shares, key=lambda share: share.pipeline.counts.records).pipeline.tally.conclude([])
        self._registry.catch_up()
        split = self._registry.split_keys
        return merged.result() | {"partitions": sorted(finals), "split_keys": split}

    def status(self, most: int) -> Result:
        """The shares' statuses, added up."""
        latest = {p: part for p, share in list(self._shares.items()) if (part := share.latest)}
        parts, models = latest.values(), []
        for partition, part in latest.items():
            models += [m | {"key": m["key"] or f"partition {partition}"} for m in part["models"]]
        sums = ("records", "learned", "waiting", "keys", "unsaved")
        return {name: sum(part[name] for part in parts) for name in sums} | {
            "source": f"kafka {self.source}, group {self.settings.group}",
            "target": self.settings.target,
            "skipped": dict(sum((Counter(part["skipped"]) for part in parts), Counter[str]())),
            "models": busiest(models, most),
            "lag": (sum(part["lag"][0] for part in parts), "records"),
            "up": len(parts) == len(self._assigned or ()) and all(part["up"] for part in parts),
            "checkpoint_age": max((part["checkpoint_age"] for part in parts), default=None),
        }


def _is_passing(error: BaseException) -> bool:
    """Whether a share was fenced or cut off, rather than faced with something that will recur."""
    cause = error.__cause__
    is_kafkas = isinstance(cause, errors.KafkaError) and not isinstance(cause, _LASTING)
    return is_kafkas or isinstance(error, Unreachable | Overruled)
