"""Whom to trust and what to show, from PEM files or Java's PKCS12 stores."""

import os
import re
import ssl
import tempfile
from collections.abc import Mapping
from pathlib import Path

from online_lr.utils.errors import UsageError, needing

_JKS = b"\xfe\xed\xfe\xed"


def context(given: Mapping[str, str]) -> ssl.SSLContext:
    """`given` is by the names of `properties`."""
    files = ", ".join(given[name] for name in ("tls_ca", "tls_cert", "tls_key") if given.get(name))
    try:
        if os.path.isdir(authority := given.get("tls_ca", "")):
            made = ssl.create_default_context(capath=authority)
        else:
            trusted = _pem(authority, given.get("ca_password")) + _in_lines(
                given.get("ca_text", "")
            )
            made = ssl.create_default_context(cadata=trusted or None)
        made.check_hostname = given.get("host_check", "https").lower() not in ("", "none")
        store, password = given.get("store_password"), given.get("key_password", "")
        own = [_pem(given.get(name, ""), store or password) for name in ("tls_cert", "tls_key")]
        if any(own := [*own, given.get("cert_text", ""), given.get("key_text", "")]):
            with tempfile.NamedTemporaryFile("w") as file:  # Python loads a key only from a file.
                file.write("\n".join(map(_in_lines, own)))
                file.flush()
                made.load_cert_chain(file.name, None, password or store or "")
    except (OSError, ValueError) as error:
        if isinstance(error, UsageError):
            raise
        cause = getattr(error, "strerror", None) or "check its password"
        raise UsageError(f"Cannot load {files or 'the certificates'}: {cause}.") from None
    return made


def _pem(path: str, password: str | None) -> str:
    if not path or b"-----BEGIN" in (data := Path(path).read_bytes()):
        return data.decode("ascii", "ignore") if path else ""
    if data.startswith(_JKS):
        raise UsageError(
            f"{path} is a JKS store, which only Java reads. Convert it with: keytool "
            f"-importkeystore -srckeystore {path} -destkeystore NEW.p12 -deststoretype PKCS12"
        )
    with needing("pkcs12"):
        from cryptography.hazmat.primitives import serialization as s
        from cryptography.hazmat.primitives.serialization import pkcs12
    key, own, others = pkcs12.load_key_and_certificates(
        data, password.encode() if password else None
    )
    parts = [each.public_bytes(s.Encoding.PEM) for each in (own, *others) if each]
    if key:
        lock = s.BestAvailableEncryption(password.encode()) if password else s.NoEncryption()
        parts.append(key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, lock))
    return b"".join(parts).decode()


def _in_lines(pem: str) -> str:
    """In a properties file, PEM text has lost its line breaks."""
    return (
        pem
        if "\n" in pem.strip()
        else "\n".join(re.findall(r"-----[A-Z ]+-----|[\w+/=]{1,64}", pem))
    )
