"""Where in a topic to start, and whether a saved position still belongs to it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches

from consumers.kafka.cluster import EARLIEST, LATEST, Cluster, TopicFacts
from consumers.source import OtherSource, Position, expect_kind
from online_lr.utils.errors import RunError, UsageError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    partitions: Sequence[int] = ()
    """All of them if empty, new ones too."""
    start: int = EARLIEST
    """With no position: `EARLIEST`, `LATEST`, or a time in milliseconds."""
    stop_at_end: bool = False
    mirror_group: str | None = None
    accept_loss: bool = False
    """Go on from the earliest message where the position has left retention, or from where a
    log has been cut."""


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


def find_topic(cluster: Cluster, topic: str) -> TopicFacts:
    with cluster.explaining():
        if facts := cluster.describe(topic):
            return facts
        near = get_close_matches(topic, cluster.admin.list_topics())
    hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
    raise UsageError(f"There is no topic {topic!r} at {cluster.address}.{hint}")


def chosen(topic: str, facts: TopicFacts, reading: Reading) -> list[int]:
    """The partitions to read."""
    if unknown := set(reading.partitions) - set(facts.partitions):
        last = facts.partitions[-1]
        raise UsageError(f"{topic} has no partition {min(unknown)}. They run from 0 to {last}.")
    return sorted(set(reading.partitions)) or facts.partitions


def position(
    cluster: Cluster, topic: str, facts: TopicFacts, reading: Reading, saved: Position | None
) -> Position:
    partitions = chosen(topic, facts, reading)
    identity = {"kind": "topic", "topic": topic, "topic_id": facts.id}
    identity["cluster_id"] = cluster.admin.describe_cluster()["cluster_id"]
    if saved is None:
        starts = cluster.offsets(topic, partitions, reading.start)
        return identity | {"offsets": {str(p): offset for p, offset in sorted(starts.items())}}
    _expect(saved, identity, facts)
    offsets, epochs = dict(saved["offsets"]), dict(saved.get("epochs", {}))
    for partition, earliest in cluster.offsets(topic, partitions, EARLIEST).items():
        if (offset := offsets.setdefault(str(partition), earliest)) < earliest:
            if not reading.accept_loss:
                raise loss(topic, partition, offset, earliest)
            lost = f"{earliest - offset:,}"
            log.warning("Passing over %s lost offsets of partition %d.", lost, partition)
            offsets[str(partition)], epochs[str(partition)] = earliest, -1
    return identity | {"offsets": offsets, "epochs": epochs}


def _expect(saved: Position, identity: Position, facts: TopicFacts) -> None:
    expect_kind(saved, "topic")
    if saved["topic"] != (topic := identity["topic"]):
        raise OtherSource(
            f"The checkpoint was reading the topic {saved['topic']!r}, not {topic!r}."
        )
    if saved["cluster_id"] != identity["cluster_id"]:
        raise OtherSource(f"The checkpoint was reading {topic!r} on another cluster.")
    if not facts.may_have(saved["topic_id"]):
        raise OtherSource(f"The topic {topic!r} was deleted and re-created since the checkpoint.")


def truncation(topic: str, partition: int, offset: int, end: int) -> str:
    return (
        f"The brokers have cut {topic}, partition {partition}, back to offset {end:,}, and so lost "
        f"{offset - end:,} records that were read."
    )


def loss(topic: str, partition: int, offset: int, earliest: int) -> RunError:
    """The error for an offset that the broker does not have."""
    where = f"Offset {offset:,} of {topic}, partition {partition},"
    if offset >= earliest:
        return RunError(
            f"{where} is past its end: the broker has lost records that were learned. "
            "Start a new model with --fresh, or roll back."
        )
    return RunError(
        f"{where} has left retention: {earliest - offset:,} records are gone unlearned. "
        "To go on from the earliest that is left, add --new-source."
    )
