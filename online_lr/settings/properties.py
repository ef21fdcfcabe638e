"""A `client.properties`, as Java's or librdkafka's clients take it. Its values are never shown."""

import logging
import os
import re
from functools import lru_cache
from typing import Any

import javaproperties

from online_lr.settings.values import addresses, expanded
from online_lr.utils.errors import UsageError, listed

log = logging.getLogger(__name__)

MAX_BYTES = 1 << 20
_SPELLINGS = {
    "brokers": "bootstrap.servers metadata.broker.list",
    "protocol": "security.protocol",
    "sasl": "sasl.mechanism sasl.mechanisms",
    "jaas": "sasl.jaas.config",
    "username": "sasl.username sasl.oauthbearer.client.id "
    "sasl.oauthbearer.client.credentials.client.id",
    "password": "sasl.password sasl.oauthbearer.client.secret "
    "sasl.oauthbearer.client.credentials.client.secret",
    "token_url": "sasl.oauthbearer.token.endpoint.url",
    "token_scope": "sasl.oauthbearer.scope",
    "extensions": "sasl.oauthbearer.extensions",
    "handler": "sasl.login.callback.handler.class sasl.client.callback.handler.class "
    "sasl.oauthbearer.method",
    "tls_ca": "ssl.ca.location ssl.truststore.location",
    "ca_text": "ssl.ca.pem ssl.truststore.certificates",
    "ca_password": "ssl.truststore.password",
    "tls_cert": "ssl.certificate.location ssl.keystore.location",
    "cert_text": "ssl.certificate.pem ssl.keystore.certificate.chain",
    "tls_key": "ssl.key.location",
    "key_text": "ssl.key.pem ssl.keystore.key",
    "key_password": "ssl.key.password",
    "store_password": "ssl.keystore.password",
    "host_check": "ssl.endpoint.identification.algorithm",
    "client_id": "client.id",
    "schema_registry": "schema.registry.url",
    "registry_login": "basic.auth.user.info schema.registry.basic.auth.user.info",
    "registry_ca": "schema.registry.ssl.ca.location schema.registry.ssl.truststore.location",
    "registry_ca_password": "schema.registry.ssl.truststore.password",
    "evident": "ssl.truststore.type ssl.keystore.type basic.auth.credentials.source "
    "schema.registry.basic.auth.credentials.source schema.registry.ssl.truststore.type",
}
_NAMES = {key: name for name, keys in _SPELLINGS.items() for key in keys.split()}
_OF_JAAS = {"clientId": "username", "clientSecret": "password", "scope": "token_scope"}
_FILES = ("tls_ca", "tls_cert", "tls_key", "registry_ca")


def read(path: str) -> dict[str, str]:
    """What can be honoured, mostly by the names of options. A warning names the rest."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return dict(_understood(path, file.read(MAX_BYTES)))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


@lru_cache(1)  # So it warns once.
def _understood(path: str, text: str) -> dict[str, str]:
    try:
        given = {key: value.strip() for key, value in javaproperties.loads(text).items()}
    except ValueError:
        raise UsageError(f"{path} has a broken \\u escape.") from None
    found = {}
    for key in (key for key in given if key in _NAMES):
        try:
            found[_NAMES[key]] = expanded(re.sub(r"\$\{env:", "${", given[key]))
        except ValueError as cause:
            raise UsageError(f"{path}: {key}: {cause}.") from None
    if others := [key for key in given if key not in _NAMES]:
        # A line that has lost its key may be a secret.
        shown = (key if re.fullmatch(r"[a-z]+(\.[a-z0-9]+)+", key) else "…" for key in others)
        log.warning("These settings in %s are not honoured: %s.", path, listed(shown, 40))
    extensions = []
    for name, _, value in re.findall(
        r"""(\w+)\s*=\s*(["']?)((?:\\.|[^\\])*?)\2(?=[\s;]|$)""", found.get("jaas", "")
    ):
        found[_OF_JAAS.get(name, name)] = value = re.sub(r"\\(.)", r"\1", value)
        extensions += [f"{name[10:]}={value}"] * name.startswith("extension_")
    found.setdefault("extensions", ",".join(extensions))
    if "IAM" in found.get("handler", "") + found.get("jaas", "").partition(" ")[0]:
        found["sasl"] = "AWS_MSK_IAM"
    for name in found.keys() & _FILES:
        beside = os.path.join(os.path.dirname(path), found[name])
        found[name] = beside if found[name] and os.path.exists(beside) else found[name]
    return found


def addresses_in(path: str) -> dict[str, Any]:
    """As options."""
    found: dict[str, Any] = {
        n: v for n, v in read(path).items() if n in ("brokers", "schema_registry") and v
    }
    if "brokers" in found:
        try:
            found["brokers"] = addresses(re.sub(r"\w+://", "", found["brokers"]))
        except ValueError as cause:
            raise UsageError(f"{path}: bootstrap.servers: {cause}.") from None
    return found
