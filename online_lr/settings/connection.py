"""From settings, a `--kafka-config` and the environment to connections.

What these functions return holds secrets: never log or save it.
"""

import os
import re
import ssl
from typing import Any

from online_lr.settings import Settings, tls
from online_lr.settings.options import OPTIONS, Brokers, Schemas, names_of
from online_lr.utils import web
from online_lr.utils.errors import UsageError

_VARIABLES = {
    "username": "KAFKA_USERNAME",
    "password": "KAFKA_PASSWORD",
    "key_password": "KAFKA_KEY_PASSWORD",
}


def _given(settings: Settings) -> dict[str, str]:
    """Options come before the file, and the file before the environment."""
    given = {name: value for name, each in _VARIABLES.items() if (value := os.environ.get(each))}
    if settings.kafka_config:
        from online_lr.settings import properties

        given |= properties.read(settings.kafka_config)
    chosen = {name: getattr(settings, name) for name in names_of(Brokers, Schemas)}
    return given | {name: value for name, value in chosen.items() if type(value) is str}


def connection(settings: Settings) -> dict[str, Any]:
    """Keyword arguments for kafka-python's clients."""
    if not settings.brokers:
        raise UsageError("Name a broker with --brokers HOST:PORT.")
    given = _given(settings)
    options: dict[str, Any] = {"bootstrap_servers": list(settings.brokers)}
    options["client_id"] = given.get("client_id", "online-lr")
    asked = given.get("protocol", "PLAINTEXT").upper()
    if asked not in ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"):
        raise UsageError(f"{settings.kafka_config}: security.protocol is none that Kafka has.")
    protocol, logs_in = "PLAINTEXT", settings.sasl or "SASL" in asked
    is_secure = (
        settings.tls or settings.tls_ca or settings.tls_cert or settings.sasl == "AWS_MSK_IAM"
    )
    if is_secure or asked.endswith("SSL"):
        protocol, options["ssl_context"] = "SSL", tls.context(given)
        options["ssl_check_hostname"] = options["ssl_context"].check_hostname
    if settings.username and not logs_in:
        raise UsageError("--username needs --sasl, to say how to log in.")
    if logs_in:
        protocol, options = f"SASL_{protocol}", options | _login(given, settings.brokers[0])
    if settings.token_url and options.get("sasl_mechanism") != "OAUTHBEARER":
        raise UsageError("--token-url needs --sasl OAUTHBEARER.")
    return options | {"security_protocol": protocol}


def _login(given: dict[str, str], broker: str) -> dict[str, Any]:
    from online_lr.settings import tokens

    mechanism = given.get("sasl", "GSSAPI").upper()
    if mechanism not in (known := OPTIONS["sasl"].metadata["value"].split("|")):
        raise UsageError(
            f"The SASL mechanism {mechanism} cannot be honoured. There are: {', '.join(known)}."
        )
    if mechanism == "AWS_MSK_IAM":
        fetch = tokens.for_msk(given, broker)
    elif not ((username := given.get("username")) and (password := given.get("password"))):
        raise UsageError("--sasl needs --username (or $KAFKA_USERNAME), and $KAFKA_PASSWORD.")
    elif mechanism != "OAUTHBEARER":
        return {
            "sasl_mechanism": mechanism,
            "sasl_plain_username": username,
            "sasl_plain_password": password,
        }
    elif "token_url" not in given:
        raise UsageError("OAUTHBEARER needs --token-url.")
    else:
        fetch = tokens.from_endpoint(given, username, password, _for_the_web(given))
    provider = tokens.Tokens(fetch, given.get("extensions", ""))
    return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": provider}


def registries(settings: Settings) -> list[web.Service]:
    given, user = _given(settings), os.environ.get("SCHEMA_REGISTRY_USERNAME")
    login = given.get("registry_login") or (
        user and f"{user}:{os.environ.get('SCHEMA_REGISTRY_PASSWORD', '')}"
    )
    if authority := given.get("registry_ca"):
        given |= {"tls_ca": authority, "ca_password": given.get("registry_ca_password", "")}
    addresses = [url.strip() for url in re.split(r",(?=\s*https?://)", given["schema_registry"])]
    for url in addresses:
        web.check(url, "--schema-registry", "https", "http")
    return [
        web.Service(url, login, _for_the_web(given) if url.startswith("https") else None)
        for url in addresses
    ]


def _for_the_web(given: dict[str, str]) -> ssl.SSLContext:
    """A firm's own authority for Kafka is trusted too, beside the public ones."""
    context = tls.context(given | {"host_check": "https"})
    context.load_default_certs()
    return context
