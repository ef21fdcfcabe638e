"""Reach the brokers, ask them about topics, and explain it when that fails."""

import logging
import random
import re
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.admin import ConfigResource

from consumers.kafka import internals
from consumers.kafka.subscription import Subscription, by_place, spell
from consumers.source import Position, Unreachable
from online_lr.utils.errors import RunError, UsageError, listed

log = logging.getLogger(__name__)

EARLIEST, LATEST = -2, -1
CONNECT_SECONDS = 5
ELECTION_SECONDS = 15
"""By default, a cluster has replaced a silent leader within so long."""
NO_LEADER = -1
_READ_COMMITTED = 1
_SEE_ACLS = "docs/feeds.md lists the ACLs that are needed."


class _Complaints(logging.Handler):
    """kafka-python gives the cause of a failed connection only to its log."""

    heard: deque[str] = deque(maxlen=100)  # noqa: RUF012

    def emit(self, record: logging.LogRecord) -> None:
        self.heard.append(record.getMessage())


# Its DEBUG lines hold SASL passwords, so the level is set here and not inherited.
logging.getLogger("kafka").setLevel(logging.WARNING)
logging.getLogger("kafka").addHandler(_Complaints())


def explain(error: Exception) -> str:
    if isinstance(error, errors.MessageSizeTooLargeError):
        return "a message or a batch is larger than the topic's max.message.bytes allows."
    if isinstance(error, errors.AuthorizationError):
        kind = type(error).__name__.removesuffix("AuthorizationFailedError")
        topics = re.findall(r"name='([\w.-]+)'", str(error))[:1] or error.args[:1]
        named = f" {topics[0]}" if kind == "Topic" and topics else ""
        return f"this user lacks a right on the {kind}{named}. {_SEE_ACLS}"
    return str(error)


def commits(position: Position, note: str = "") -> dict[Any, Any]:
    """Its offsets, as a consumer group takes them."""
    return {place: OffsetAndMetadata(at, note, -1) for place, at in by_place(position).items()}


@dataclass(frozen=True)
class TopicFacts:
    id: str
    """Empty from a broker that is too old to have one."""
    leaders: dict[TopicPartition, int]

    def may_have(self, other_id: str) -> bool:
        return other_id == self.id or not (other_id and self.id)


class Cluster:
    def __init__(self, connection: Mapping[str, Any]) -> None:
        """`connection` holds the keyword arguments that all of kafka-python's clients take."""
        addresses = connection["bootstrap_servers"]
        self.address = ",".join(addresses)
        self._addresses = random.sample(addresses, len(addresses))
        defaults = {"client_id": "online-lr", "reconnect_backoff_max_ms": 1000}
        # A client knows only the brokers that were up when it last asked.
        self.connection = defaults | {"metadata_max_age_ms": 3000, **connection}
        self.admin = self.client(KafkaAdminClient, request_timeout_ms=CONNECT_SECONDS * 1000)

    def client(self, kind: Any, **options: Any) -> Any:
        """Each address gets a share of the time, or one that hangs would take it all."""
        _Complaints.heard.clear()
        options |= {} if kind is KafkaAdminClient else {"metrics_enabled": False}
        options["bootstrap_timeout_ms"] = int(1000 * CONNECT_SECONDS / min(len(self._addresses), 2))
        for address in (addresses := self._addresses):
            try:
                own = self.connection | options | {"bootstrap_servers": address}
                client = internals.connect(kind, own, options["bootstrap_timeout_ms"])
            except errors.KafkaError as error:
                cause = self._diagnose(error)
            else:
                self._addresses = sorted(addresses, key=lambda each: each != address)
                return client
        raise Unreachable(f"Cannot connect to Kafka at {self.address}: {cause}")

    def reader(self) -> Any:
        """A stock consumer, for reading a little of a topic that has been written already."""
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        return self.client(KafkaConsumer, enable_auto_commit=False, fetch_max_wait_ms=20, **options)

    def _diagnose(self, error: Exception) -> str:
        heard = " ".join([*_Complaints.heard, str(error)])
        logs_in = "sasl_mechanism" in self.connection
        login = "the login was refused. Check the user name, the password and the SASL mechanism."
        unsupported = "this port does not take that SASL mechanism. Check --sasl and --brokers."
        certificate = "it wants a client certificate that it trusts. See --tls-cert and --tls-key."
        causes = {
            "CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted, or is for another host. "
            "Name its authority with --tls-ca.",
            "ALERT_BAD_CERTIFICATE": certificate,
            "CERTIFICATE_REQUIRED": certificate,
            "SaslMechanism": unsupported,
            "IllegalSaslState": unsupported,
            "Handshake failed": "the TLS handshake failed. Is this a TLS port?",
            "Invalid frame length": "it does not answer in plain Kafka. If it uses TLS, add --tls.",
            "Authentication": login if logs_in else None,
            "socket disconnected": login if logs_in else "it hung up. Try --sasl or --tls.",
            "ECONNREFUSED": "nothing listens there. Check --brokers, and that the broker is up.",
            "DNS": "the host name is unknown. Check --brokers.",
            "TimeoutError": f"no answer within {CONNECT_SECONDS} seconds. Check --brokers.",
        }
        found = (cause for sign, cause in causes.items() if cause and sign in heard)
        return next(found, str(error))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except errors.KafkaError as error:
            raise RunError(f"Kafka at {self.address} failed: {explain(error)}") from error

    def ask(self, request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Make a request of `admin`. It may pick a broker that has just gone, so try a few."""
        for pause in (0.1, 0.3, 0.6, 1):
            try:
                return request(*arguments, **options)
            except errors.KafkaError as error:
                if not (error.retriable or type(error) is errors.UnknownBrokerIdError):
                    raise
            time.sleep(pause)
        return request(*arguments, **options)

    def describe(self, *topics: str) -> dict[str, TopicFacts]:
        """Those of them that there are. Asking does not create them."""
        facts = {}
        for found in self.ask(self.admin.describe_topics, list(topics)) if topics else ():
            topic, error = found["name"], errors.for_code(found["error_code"])
            if error is errors.TopicAuthorizationFailedError:
                raise UsageError(f"This user may not read the topic {topic!r}. {_SEE_ACLS}")
            if error is errors.NoError:
                leaders = {
                    TopicPartition(topic, each["partition_index"]): each["leader_id"]
                    for each in found["partitions"]
                }
                facts[topic] = TopicFacts(
                    str(found.get("topic_id") or ""), dict(sorted(leaders.items()))
                )
            elif error not in (errors.UnknownTopicOrPartitionError, errors.InvalidTopicError):
                raise error(topic)
        return facts

    def topics(self) -> list[str]:
        return list(self.ask(self.admin.list_topics))

    def matching(self, wanted: Subscription) -> dict[str, TopicFacts]:
        return self.describe(*wanted.among(self.topics()) if wanted.is_open else wanted.exact)

    def batch_limit(self, topic: str) -> int | None:
        """The most bytes that a topic takes at once. None if the brokers will not say."""
        limit = self.config(topic, "max.message.bytes")
        return int(limit) if limit else None

    def config(self, topic: str, name: str) -> str | None:
        """None if the brokers will not say."""
        with suppress(errors.KafkaError, KeyError):
            asked = [ConfigResource("TOPIC", topic, [name])]
            found = self.ask(self.admin.describe_configs, asked, config_filter="all")
            return str(found["topic"][topic][name]["value"])
        return None

    def online_offsets(
        self, leaders: Mapping[TopicPartition, int], when: int
    ) -> dict[TopicPartition, int]:
        """The offset at `EARLIEST`, `LATEST`, or a time in milliseconds, of each of these
        partitions whose leader answers."""
        found: dict[TopicPartition, int] = {}
        for leader in set(leaders.values()) - {NO_LEADER}:
            asked = {place: when for place in leaders if leaders[place] == leader}
            try:
                answers = self.admin.list_partition_offsets(asked, _READ_COMMITTED, 500)
            except errors.AuthorizationError:
                raise
            except errors.KafkaError:
                continue
            found |= {place: answer.offset for place, answer in answers.items()}
        beyond = {place: leaders[place] for place in found if found[place] < 0 <= when}
        known = {place: offset for place, offset in found.items() if offset >= 0}
        return known | (self.online_offsets(beyond, LATEST) if beyond else {})

    def offsets(self, places: Collection[TopicPartition], when: int) -> dict[TopicPartition, int]:
        """The same of them all, waiting for an election if need be."""
        found, deadline = dict[TopicPartition, int](), time.monotonic() + ELECTION_SECONDS
        while missing := set(places) - set(found):
            if time.monotonic() > deadline:
                raise Unreachable(f"No broker serves {listed(map(spell, sorted(missing)), 3)}.")
            for facts in self.describe(*{place.topic for place in missing}).values():
                its = {place: facts.leaders[place] for place in missing & set(facts.leaders)}
                found |= self.online_offsets(its, when)
            time.sleep(0.2 * (len(found) < len(places)))
        return found

    def ensure(self, topic: str, partitions: int | None = None, **configs: str) -> None:
        """Create a topic unless it is there. Its configs are given with `_` for `.`."""
        with self.explaining():
            if not self.describe(topic):
                dotted = {name.replace("_", "."): value for name, value in configs.items()}
                wanted = {"num_partitions": partitions or -1, "configs": dotted}
                with suppress(errors.TopicAlreadyExistsError):
                    self.ask(self.admin.create_topics, {topic: wanted})
                self.admin.wait_for_topics([topic])

    def require(self, topic: str, **configs: str) -> None:
        """Refuse a topic that has been made beforehand, with configs that would lose state."""
        for name, value in configs.items():
            if (found := self.config(topic, dotted := name.replace("_", "."))) is None:
                log.warning(
                    "Cannot check that %s has %s=%s. That needs DescribeConfigs on it.",
                    *(topic, dotted, value),
                )
            elif found != value:
                raise UsageError(
                    f"The topic {topic} has {dotted}={found}, under which Kafka would delete the "
                    f"group's state. Set {dotted}={value}."
                )

    def close(self) -> None:
        self.admin.close()
