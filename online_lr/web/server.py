"""A server on a thread of its own, and who may ask it."""

import asyncio
import base64
import hmac
import ipaddress
import logging
import os
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from online_lr.utils.errors import UsageError

log = logging.getLogger(__name__)

TOKEN = "ONLINE_LR_TOKEN"
PROBES = ("/healthz", "/readyz")
"""They need no token, and tell nothing of the model."""
MOST_CONNECTIONS = 128
MOST_HEAD_BYTES, MOST_BODY_BYTES = 64 << 10, 4 << 20
_HEADERS = [("X-Content-Type-Options", "nosniff")]


def as_json(value: Any, status: int = 200, **headers: str) -> Response:
    data = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return Response(data, status, {"Cache-Control": "no-store"} | headers, "application/json")


class Post:
    """An endpoint from a body to a value. It goes past Starlette, which would take longer than a
    prediction does."""

    def __init__(self, answer: Callable[[bytes], Awaitable[Any]]) -> None:
        self._answer = answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            data = msgspec.json.encode(await self._answer(await self._body(scope, receive)))
        except Exception as error:
            return await (await _refuse(Request(scope), error))(scope, receive, send)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(data))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": data})

    async def _body(self, scope: Scope, receive: Receive) -> bytes:
        body, is_whole = bytearray(), False
        size = int(dict(scope["headers"]).get(b"content-length", 0))
        while not is_whole and size <= MOST_BODY_BYTES:
            message = await receive()
            body += message.get("body", b"")
            size, is_whole = max(size, len(body)), not message.get("more_body")
        if size > MOST_BODY_BYTES:
            raise HTTPException(413, f"The body is over the limit of {MOST_BODY_BYTES >> 20} MB.")
        return bytes(body)


def _is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


@lru_cache(16)
def _names_loopback(header: bytes) -> bool:
    with suppress(ValueError):
        return _is_loopback(urlsplit(f"//{header.decode()}").hostname)
    return False


def check_access(host: str) -> None:
    if not (_is_loopback(host) or os.environ.get(TOKEN)):
        raise UsageError(
            f"On {host}, other machines could read the model. Set ${TOKEN} to a secret, "
            "which they must then send."
        )


class _Gate:
    """With a token, it asks for that. On loopback with none, it makes sure that the request is not
    from a web page whose own name has been pointed at this machine."""

    def __init__(self, routes: Sequence[Route], host: str) -> None:
        self._app = Starlette(
            routes=routes, exception_handlers=dict.fromkeys((HTTPException, Exception), _refuse)
        )
        self._posts = {("POST", r.path): r.app for r in routes if isinstance(r.app, Post)}
        self._token, self._is_local = (
            os.environb.get(TOKEN.encode(), b"").strip(),
            _is_loopback(host),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(path := scope["path"], dict(scope["headers"]))
        app: ASGIApp = self._posts.get((scope["method"], path), self._app)
        await (refusal or app)(scope, receive, send)

    def _refusal(self, path: str, headers: dict[bytes, bytes]) -> Response | None:
        if self._token and path not in PROBES:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() == b"basic":  # So that a browser can ask for it.
                with suppress(ValueError):
                    given = base64.b64decode(given).partition(b":")[2]
            if not hmac.compare_digest(given.strip(), self._token):
                cause = "Send the token as `Authorization: Bearer TOKEN`, or as the password."
                return as_json(
                    {"error": cause}, 401, **{"WWW-Authenticate": 'Basic realm="online-lr"'}
                )
        elif self._is_local and not (
            self._token or _names_loopback(headers.get(b"host", b"localhost"))
        ):
            cause = (
                f"The Host header must be localhost or a loopback address, unless ${TOKEN} is set."
            )
            return as_json({"error": cause}, 400)
        return None


class _Connection(HttpToolsProtocol):
    """Stalled clients must not use up the memory or the files that a checkpoint needs."""

    _head_bytes: int | None = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.heard_at = self.loop.time()
        others: Any = [each for each in self.connections if not each.transport.is_closing()]
        if len(others) >= MOST_CONNECTIONS:
            min(others, key=lambda each: each.heard_at).transport.abort()
        super().connection_made(transport)

    def data_received(self, data: bytes | memoryview) -> None:
        self.heard_at = self.loop.time()
        if self._head_bytes is not None:
            room, self._head_bytes = (
                MOST_HEAD_BYTES - self._head_bytes,
                self._head_bytes + len(data),
            )
            super().data_received(data[:room])
            if not (data := data[room:]) or self.transport.is_closing():
                return
            if (self._head_bytes or 0) > MOST_HEAD_BYTES:
                return self.send_400_response(f"The headers are over {MOST_HEAD_BYTES >> 10} kB.")
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()


async def _refuse(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        log.warning("Could not answer %s: %r", request.url.path, error)
        return as_json({"error": "The server has failed. The run's log has the cause."}, 500)
    usual = {
        "Not Found": "There is no such path.",
        "Method Not Allowed": "This path takes another method.",
    }
    cause = usual.get(error.detail, error.detail)
    return as_json({"error": cause}, error.status_code, **error.headers or {})


@contextmanager
def serving(
    routes: Sequence[Route], host: str, port: int, each_second: Callable[[], None] = lambda: None
) -> Iterator[str]:
    """Yields its address."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (
            error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        )
        raise UsageError(f"Cannot serve on {host}:{port}: {cause}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    logging.getLogger("uvicorn").setLevel(logging.CRITICAL)
    server = uvicorn.Server(
        uvicorn.Config(
            _Gate(routes, host),
            http=_Connection,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            headers=_HEADERS,
            backlog=MOST_CONNECTIONS,
        )
    )
    thread = threading.Thread(target=server.run, args=[[listener]], name="server", daemon=True)
    thread.start()
    stop = threading.Event()

    def tick() -> None:
        while not stop.wait(1):
            each_second()

    threading.Thread(target=tick, name="clock", daemon=True).start()
    try:
        name = f"[{host}]" if family == socket.AF_INET6 else host
        yield f"http://{name}:{listener.getsockname()[1]}"
    finally:
        server.should_exit = server.force_exit = True
        stop.set()
        thread.join(1)
