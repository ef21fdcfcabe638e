"""One request to a service that the user has named. No secret goes further, or into a message."""

import base64
import json
import ssl
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from online_lr.utils.errors import RunError, UsageError

SECONDS = 10
MAX_BYTES = 16 << 20


class NoAnswer(RunError):
    """The service is down, or too busy. Asking again may help."""


def public(url: str) -> str:
    """Without its password and query."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")


def check(url: str, option: str, *schemes: str) -> None:
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not url.isascii() or any(map(str.isspace, url)):
        raise UsageError(f"{option}: expected an address such as {schemes[0]}://HOST:PORT/PATH.")


@dataclass(frozen=True)
class Service:
    url: str = field(repr=False)
    login: str | None = field(repr=False)
    """`USER:PASSWORD`, unless the address has them."""
    tls: ssl.SSLContext | None

    def __str__(self) -> str:
        return public(self.url)

    def ask(self, path: str = "", body: bytes | None = None, kind: str = "") -> tuple[int, Any]:
        """The status, and the answer if that is JSON."""
        parts = urlsplit(self.url)
        query = f"?{parts.query}" if parts.query else ""
        request = Request(f"{self}{path}{query}", body, {"Content-Type": kind} if kind else {})
        if login := unquote(parts.netloc.rpartition("@")[0]) or self.login:
            request.add_unredirected_header(
                "Authorization", f"Basic {base64.b64encode(login.encode()).decode()}"
            )
        try:
            try:
                answer = urlopen(request, timeout=SECONDS, context=self.tls)
            except HTTPError as refusal:
                answer = refusal
            with answer:
                status, data = answer.status, answer.read(MAX_BYTES)
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise UsageError(
                    f"The certificate of {self} is not trusted: {cause.verify_message}."
                ) from None
            raise NoAnswer(f"{self} does not answer ({type(cause).__name__})") from None
        if status >= 500 or status in (408, 429):
            raise NoAnswer(f"{self} answers with the status {status}")
        try:
            return status, json.loads(data)
        except ValueError, RecursionError:
            return status, None
