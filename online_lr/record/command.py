"""Stay subscribed to a websocket, and say where its messages have a gap."""

import json
import logging
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlsplit

import msgspec
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import connect

from consumers.source import MAX_LINE_BYTES
from online_lr.record.log import Log
from online_lr.schema.results import Recorded
from online_lr.settings.values import expanded
from online_lr.utils import web
from online_lr.utils.errors import RunError, UsageError

log = logging.getLogger(__name__)
# Its own lines would show headers and subscriptions, which may hold keys.
logging.getLogger("websockets").disabled = logging.getLogger("websockets.client").disabled = True

PING_SECONDS, LONGEST_PAUSE, REMIND_SECONDS = 20, 10, 60


@dataclass(frozen=True, repr=False)
class Subscription:
    url: str
    sends: Sequence[str]
    headers: Sequence[tuple[str, str]]
    ping: str | None

    @classmethod
    def of(cls, url: str, sends: list[str], headers: list[str], ping: str | None) -> Subscription:
        """`${NAME}` stands for a variable, so that no key need be on the command line."""
        try:
            url, sends, headers = expanded(url), [*map(expanded, sends)], [*map(expanded, headers)]
        except ValueError as cause:
            raise UsageError(f"Cannot subscribe: {cause}.") from None
        web.check(url, "The URL", "wss", "ws")
        if not all(
            ":" in header and header.isascii() and header.isprintable() for header in headers
        ):
            raise UsageError("--header: expected NAME:VALUE.")
        pairs = [
            (name.strip(), value.strip()) for name, _, value in (h.partition(":") for h in headers)
        ]
        return cls(url, sends, pairs, ping)

    def __str__(self) -> str:
        """Only the host, since even the path may be a key."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def messages(self, stop: threading.Event) -> Iterator[bytes | None]:
        """Those of one connection, after a None when it has been made."""
        with connect(
            self.url, additional_headers=self.headers, max_size=MAX_LINE_BYTES, close_timeout=1
        ) as socket:
            for text in self.sends:
                socket.send(text)
            yield None
            ping_at = time.monotonic() + PING_SECONDS
            while not stop.is_set():
                if self.ping and time.monotonic() >= ping_at:
                    socket.send(self.ping)
                    ping_at = time.monotonic() + PING_SECONDS
                with suppress(TimeoutError):
                    yield socket.recv(0.2, decode=False)


def record(subscription: Subscription, file: Log, stop: threading.Event) -> Recorded:
    count = gaps = failures = 0
    since, cause, has_connected, warn_at = (
        file.last_written,
        "the recorder was not running",
        False,
        0.0,
    )
    while not stop.wait(min(0.1 * 2**failures, LONGEST_PAUSE) if failures else 0):
        connected_at = time.monotonic()
        try:
            for message in subscription.messages(stop):
                if message is not None:
                    file.write(_as_line(message))
                    count += 1
                elif since:
                    _mark_gap(file, since, cause)
                    gaps, warn_at = gaps + 1, 0.0
                if not has_connected:
                    log.info("Recording %s to %s.", subscription, file.path)
                since, has_connected = datetime.now(UTC), True
        except (WebSocketException, OSError) as error:
            cause = _explain(error)
            if not (has_connected or since) or (
                not has_connected and isinstance(error, InvalidStatus)
            ):
                raise RunError(f"Cannot connect to {subscription}: {cause}.") from None
            if time.monotonic() >= warn_at:
                warn_at = time.monotonic() + REMIND_SECONDS
                log.warning("Lost %s: %s. Reconnecting.", subscription, cause)
            failures = (
                1 if time.monotonic() - connected_at > LONGEST_PAUSE else min(failures + 1, 9)
            )
    return Recorded(str(file.path), count, gaps)


def _as_line(message: bytes) -> bytes:
    if message.startswith(b"\x1f\x8b"):  # Some exchanges gzip each message.
        with suppress(zlib.error):
            message = zlib.decompressobj(31).decompress(message, MAX_LINE_BYTES)
    with suppress(ValueError, RecursionError):  # One document may be spread over lines.
        if b"\n" in message and msgspec.json.decode(message, type=msgspec.Raw):
            return message.strip().replace(b"\n", b" ")
    return message.rstrip(b"\r\n")


def _mark_gap(file: Log, since: datetime, cause: str) -> None:
    start, end = (each.isoformat(timespec="milliseconds") for each in (since, datetime.now(UTC)))
    log.warning("Messages from %s to %s may be missing: %s.", start, end, cause)
    file.write(json.dumps({"online-lr": f"gap from {start} to {end}: {cause}"}).encode())


def _explain(error: Exception) -> str:
    """In words of our own, since a server's may repeat a key."""
    if isinstance(error, InvalidStatus):
        return f"it answered with the status {error.response.status_code}"
    if isinstance(error, ConnectionClosed):
        return (
            f"it closed with the code {error.rcvd.code}" if error.rcvd else "the connection broke"
        )
    return getattr(error, "strerror", None) or type(error).__name__
