"""Where in its topics a run starts, and whether a saved position still belongs to them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches

from kafka import TopicPartition

from consumers.kafka.cluster import EARLIEST, LATEST, Cluster, TopicFacts
from consumers.kafka.subscription import Subscription, by_place, keyed, spell
from consumers.source import OtherSource, Position, expect_kind
from online_lr.utils.errors import RunError, UsageError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    topics: Subscription
    partitions: Sequence[int] = ()
    """Of each topic. All of them if empty, new ones too."""
    start: int = EARLIEST
    """With no position: `EARLIEST`, `LATEST`, or a time in milliseconds."""
    stop_at_end: bool = False
    mirror_group: str | None = None
    accept_loss: bool = False
    """Go on from the earliest message where the position has left retention, or from where a
    log has been cut."""

    def leaders(self, topics: Mapping[str, TopicFacts]) -> dict[TopicPartition, int]:
        """Of the partitions to read."""
        every = (each for facts in topics.values() for each in facts.leaders.items())
        return {p: n for p, n in every if p.partition in self.partitions or not self.partitions}


def parse_start(text: str) -> int:
    if text in (named := {"earliest": EARLIEST, "latest": LATEST}):
        return named[text]
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(
            f"--start {text}: expected earliest, latest, or a time such as 2026-01-31T09:30Z."
        ) from None
    return max(int(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000), 0)


def find_topics(cluster: Cluster, reading: Reading) -> dict[str, TopicFacts]:
    with cluster.explaining():
        topics = cluster.matching(wanted := reading.topics)
        needed = wanted.names if reading.stop_at_end and not topics else wanted.exact
        for name in set(needed) - set(topics):
            near = get_close_matches(name, cluster.topics())
            hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
            raise UsageError(f"There is no topic {name!r} at {cluster.address}.{hint}")
    for topic, facts in topics.items():
        if (last := len(facts.leaders) - 1) < (most := max(reading.partitions, default=0)):
            raise UsageError(f"{topic} has no partition {most}. They run from 0 to {last}.")
    return topics


def position(
    cluster: Cluster, topics: Mapping[str, TopicFacts], reading: Reading, saved: Position | None
) -> Position:
    """A partition that it has no offset for is to be read from its start."""
    ids = {topic: facts.id for topic, facts in topics.items()}
    new = {"kind": "topic", "topic": str(reading.topics), "topic_ids": ids}
    new["cluster_id"] = cluster.ask(cluster.admin.describe_cluster)["cluster_id"]
    offsets, epochs, leaders = {}, {}, reading.leaders(topics)
    if saved:
        gone = _recreated(saved, new, topics, reading)
        offsets = {p: at for p, at in by_place(saved).items() if p.topic not in gone}
        epochs = {p: epoch for p, epoch in by_place(saved, "epochs").items() if p in offsets}
        new["topic_ids"] = saved["topic_ids"] | ids
    elif reading.start != EARLIEST:
        offsets = cluster.offsets(leaders, reading.start)
    offsets |= cluster.online_offsets({p: leaders[p] for p in leaders - offsets.keys()}, EARLIEST)
    return new | {
        "offsets": keyed(new, dict(sorted(offsets.items()))),
        "epochs": keyed(new, epochs),
    }


def _recreated(
    saved: Position, new: Position, topics: Mapping[str, TopicFacts], reading: Reading
) -> set[str]:
    """The topics whose saved offsets no longer hold. Others may have been added to the list."""
    expect_kind(saved, "topic")
    if saved["topic"] != new["topic"] and not (topics.keys() & saved["topic_ids"]):
        raise OtherSource(
            f"The checkpoint was reading the topic {saved['topic']!r}, not {new['topic']!r}."
        )
    if saved["cluster_id"] != new["cluster_id"]:
        raise OtherSource(f"The checkpoint was reading {saved['topic']!r} on another cluster.")
    gone = {t for t, facts in topics.items() if not facts.may_have(saved["topic_ids"].get(t, ""))}
    for topic in sorted(gone):
        cause = f"The topic {topic!r} was deleted and re-created since the checkpoint."
        if reading.topics.is_single or (topic in reading.topics.exact and not reading.accept_loss):
            raise OtherSource(cause)
        log.warning("%s It is read from its start.", cause)
    return gone


def truncation(place: TopicPartition, offset: int, end: int) -> str:
    return (
        f"The brokers have cut {spell(place)}, back to offset {end:,}, and so lost "
        f"{offset - end:,} records that were read."
    )


def loss(place: TopicPartition, offset: int, earliest: int) -> RunError:
    """The error for an offset that the broker does not have."""
    where = f"Offset {offset:,} of {spell(place)},"
    if offset >= earliest:
        return RunError(
            f"{where} is past its end: the broker has lost records that were learned. "
            "Start a new model with --fresh, or roll back."
        )
    return RunError(
        f"{where} has left retention: {earliest - offset:,} records are gone unlearned. "
        "To go on from the earliest that is left, add --new-source."
    )
