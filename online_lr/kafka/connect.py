"""From settings and the environment to a connection."""

import os
import ssl
from datetime import UTC, datetime
from typing import Any

from consumers.kafka.cluster import EARLIEST, LATEST
from consumers.kafka.start import Reading
from consumers.kafka.topic import Topic
from consumers.source import Position
from online_lr.errors import Mistake
from online_lr.settings import Settings


def connection(settings: Settings) -> dict[str, Any]:
    """Keyword arguments for kafka-python's clients. They hold secrets: never log or save them."""
    if not settings.brokers:
        raise Mistake("Name a broker with --brokers HOST:PORT.")
    options: dict[str, Any] = {"bootstrap_servers": list(settings.brokers)}
    protocol = "PLAINTEXT"
    if settings.tls or settings.tls_ca or settings.tls_cert:
        protocol, options["ssl_context"] = "SSL", _tls(settings)
    if settings.username and not settings.sasl:
        raise Mistake("--username needs --sasl, to say how to log in.")
    if settings.sasl:
        username = settings.username or os.environ.get("KAFKA_USERNAME")
        if not (username and (password := os.environ.get("KAFKA_PASSWORD"))):
            raise Mistake("--sasl needs --username (or $KAFKA_USERNAME), and $KAFKA_PASSWORD.")
        protocol = f"SASL_{protocol}"
        options |= {"sasl_mechanism": settings.sasl, "sasl_plain_username": username}
        options["sasl_plain_password"] = password
    return options | {"security_protocol": protocol}


def _tls(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca)
        if settings.tls_cert:
            password = os.environ.get("KAFKA_KEY_PASSWORD", "")
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password)
    except OSError as error:
        files = ", ".join(filter(None, (settings.tls_ca, settings.tls_cert, settings.tls_key)))
        raise Mistake(f"Cannot load {files} as PEM: {error.strerror}.") from None
    return context


def _start(text: str) -> int:
    if text in (named := {"earliest": EARLIEST, "latest": LATEST}):
        return named[text]
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise Mistake(
            f"--start {text}: expected earliest, latest, or a time such as 2026-01-31T09:30Z."
        ) from None
    return max(int(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000), 0)


def open_topic(topic: str, settings: Settings, position: Position | None) -> Topic:
    reading = Reading(
        settings.partitions,
        _start(settings.start),
        settings.stop_at_end,
        settings.mirror_group,
        settings.new_source,
    )
    return Topic(connection(settings), topic, position, reading)
