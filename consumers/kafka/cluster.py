"""Reach the brokers, ask them about topics, and explain it when that fails."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from kafka import (
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource
from kafka.protocol.consumer import IsolationLevel

from consumers.source import Unreachable
from online_lr.utils.errors import RunError, UsageError

EARLIEST, LATEST = -2, -1
CONNECT_SECONDS = 5


class _Complaints(logging.Handler):
    """kafka-python gives the cause of a failed connection only to its log."""

    heard: deque[str] = deque(maxlen=100)  # noqa: RUF012

    def emit(self, record: logging.LogRecord) -> None:
        self.heard.append(record.getMessage())


# Its DEBUG lines hold SASL passwords, so the level is set here and not inherited.
logging.getLogger("kafka").setLevel(logging.WARNING)
logging.getLogger("kafka").addHandler(_Complaints())


def commits(topic: str, offsets: Mapping[str, int], note: str = "") -> dict[Any, Any]:
    """A position's offsets, as a consumer group takes them."""
    return {
        TopicPartition(topic, int(p)): OffsetAndMetadata(o, note, -1) for p, o in offsets.items()
    }


@dataclass(frozen=True)
class TopicFacts:
    id: str
    """Empty from a broker that is too old to have one."""
    partitions: list[int]

    def may_have(self, other_id: str) -> bool:
        return other_id == self.id or not (other_id and self.id)


class Cluster:
    def __init__(self, connection: Mapping[str, Any]) -> None:
        """`connection` holds the keyword arguments that all of kafka-python's clients take."""
        self.address = ",".join(connection["bootstrap_servers"])
        self.connection = {
            "client_id": "online-lr",
            "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
            "reconnect_backoff_max_ms": 1000,
            **connection,
        }
        self.admin = self.client(KafkaAdminClient, request_timeout_ms=CONNECT_SECONDS * 1000)

    def client(self, kind: Any, **options: Any) -> Any:
        _Complaints.heard.clear()
        options |= {} if kind is KafkaAdminClient else {"metrics_enabled": False}
        try:
            client = kind(**self.connection | options)
        except errors.KafkaError as error:
            cause = self._diagnose(error)
            raise Unreachable(f"Cannot connect to Kafka at {self.address}: {cause}") from None
        # kafka-python takes an option of this name, but does not pass it on to where it is used.
        metadata = client._metadata if kind is KafkaProducer else client._manager.cluster
        metadata.config["allow_auto_create_topics"] = False
        return client

    def reader(self) -> Any:
        """A stock consumer, for reading a little of a topic that has been written already."""
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        return self.client(KafkaConsumer, enable_auto_commit=False, fetch_max_wait_ms=20, **options)

    def _diagnose(self, error: Exception) -> str:
        heard = " ".join([*_Complaints.heard, str(error)])
        logs_in = "sasl_mechanism" in self.connection
        login = "the login was refused. Check the user name, the password and the SASL mechanism."
        unsupported = "this port does not take that SASL mechanism. Check --sasl and --brokers."
        causes = {
            "CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted, or is for another host. "
            "Name its authority with --tls-ca.",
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
            raise RunError(f"Kafka at {self.address} failed: {error}") from error

    def describe(self, topic: str) -> TopicFacts | None:
        """None if there is no such topic. Asking does not create it."""
        (found,) = self.admin.describe_topics([topic])
        error = errors.for_code(found["error_code"])
        if error in (errors.UnknownTopicOrPartitionError, errors.InvalidTopicError):
            return None
        if error is errors.TopicAuthorizationFailedError:
            raise UsageError(f"This user may not read the topic {topic!r}.")
        if error is not errors.NoError:
            raise error(topic)
        partitions = sorted(each["partition_index"] for each in found["partitions"])
        return TopicFacts(str(found.get("topic_id") or ""), partitions)

    def batch_limit(self, topic: str) -> int | None:
        """The most bytes that a topic takes at once. None if the brokers will not say."""
        limit = self.config(topic, "max.message.bytes")
        return int(limit) if limit else None

    def config(self, topic: str, name: str) -> str | None:
        """None if the brokers will not say."""
        with suppress(errors.KafkaError, KeyError):
            asked = [ConfigResource("TOPIC", topic, [name])]
            found = self.admin.describe_configs(asked, config_filter="all")
            return str(found["topic"][topic][name]["value"])
        return None

    def offsets(self, topic: str, partitions: Iterable[int], when: int) -> dict[int, int]:
        """For each partition the offset at `EARLIEST`, `LATEST`, or a time in milliseconds."""
        asked = {TopicPartition(topic, partition): when for partition in partitions}
        answers = self.admin.list_partition_offsets(asked, IsolationLevel.READ_COMMITTED)
        found = {each.partition: answer.offset for each, answer in answers.items()}
        beyond = [partition for partition, offset in found.items() if offset < 0]
        return found | (self.offsets(topic, beyond, LATEST) if beyond and when >= 0 else {})

    def ensure(self, topic: str, partitions: int | None = None, **configs: str) -> None:
        """Create a topic unless it is there. Its configs are given with `_` for `.`."""
        with self.explaining():
            if not self.describe(topic):
                dotted = {name.replace("_", "."): value for name, value in configs.items()}
                wanted = {"num_partitions": partitions or -1, "configs": dotted}
                with suppress(errors.TopicAlreadyExistsError):
                    self.admin.create_topics({topic: wanted})
            self.admin.wait_for_topics([topic])

    def require(self, topic: str, **configs: str) -> None:
        """Refuse a topic that has been made beforehand, with configs that would lose state."""
        for name, value in configs.items():
            if (found := self.config(topic, dotted := name.replace("_", "."))) not in (value, None):
                raise UsageError(
                    f"The topic {topic} has {dotted}={found}, under which Kafka would delete the "
                    f"group's state. Set {dotted}={value}."
                )

    def close(self) -> None:
        self.admin.close()
