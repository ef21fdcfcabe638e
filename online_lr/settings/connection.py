"""From settings and the environment to a connection."""

import os
import ssl
from typing import Any

from online_lr.settings import Settings
from online_lr.utils.errors import UsageError


def connection(settings: Settings) -> dict[str, Any]:
    """Keyword arguments for kafka-python's clients. They hold secrets: never log or save them."""
    if not settings.brokers:
        raise UsageError("Name a broker with --brokers HOST:PORT.")
    options: dict[str, Any] = {"bootstrap_servers": list(settings.brokers)}
    protocol = "PLAINTEXT"
    if settings.tls or settings.tls_ca or settings.tls_cert:
        protocol, options["ssl_context"] = "SSL", _tls(settings)
    if settings.username and not settings.sasl:
        raise UsageError("--username needs --sasl, to say how to log in.")
    if settings.sasl:
        username = settings.username or os.environ.get("KAFKA_USERNAME")
        if not (username and (password := os.environ.get("KAFKA_PASSWORD"))):
            raise UsageError("--sasl needs --username (or $KAFKA_USERNAME), and $KAFKA_PASSWORD.")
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
        raise UsageError(f"Cannot load {files} as PEM: {error.strerror}.") from None
    return context
