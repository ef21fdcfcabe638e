"""What a run serves."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import takewhile
from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from online_lr.inputs.formats import documents
from online_lr.pipeline.job import Run
from online_lr.pipeline.model import together
from online_lr.schema.counts import Reason
from online_lr.schema.records import fold
from online_lr.schema.results import OnlineModel, Result
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError, shorten
from online_lr.utils.threads import Rationed
from online_lr.views.pages.live import LivePage
from online_lr.web import asking, openapi, pages, server
from online_lr.web.metrics import Metrics
from online_lr.web.server import as_json

log = logging.getLogger(__name__)

FEW_RECORDS, SHORT_WAIT = 20, 0.002
"""So little is answered on the server's own thread. Handing it to another would cost more."""
PART = 1000
"""Records that are answered at a time. Learning goes on between them."""


class Site:
    """An `Observer`."""

    seconds, models = 1.0, 100

    def __init__(self, title: str) -> None:
        self._run: Run | None = None
        self.page, self._metrics = LivePage(title), Metrics()
        self._whole = Rationed(lambda: msgspec.json.encode(self._running.whole_result()))
        self._has_answered = False
        """Until then, the kernels may have yet to be compiled."""

    def __call__(self, result: Result[OnlineModel], run: Run) -> None:
        self._run, self._metrics.latest = run, (result, run)
        self.page.note(result, run)

    @property
    def _running(self) -> Run:
        if not self._run:
            raise HTTPException(503, "The run is starting.")
        return self._run

    @cached_property
    def for_operators(self) -> list[Route]:
        return [
            Route("/metrics", self._metrics.expose),
            *(Route(path, self._probe) for path in server.PROBES),
        ]

    def routes(self) -> list[Route]:
        return [
            Route("/predict", server.Post(self._predict), methods=["POST"]),
            Route("/model", self._model),
            Route("/openapi.json", lambda _: as_json(openapi.description())),
            *self.for_operators,
            *pages.routes(self.page),
        ]

    async def _probe(self, request: Request) -> Response:
        """A restart may mend a run that is stuck, but not one whose source is down."""
        status = "starting"
        if self._run:
            health = self._run.health()
            status = "stuck" if health.is_stuck else "ok" if health.is_up else "source down"
        passes = status == "ok" or (status != "stuck" and request.scope["path"] == "/healthz")
        return as_json({"status": status}, 200 if passes else 503)

    def _model(self, request: Request) -> Response:
        if unknown := request.query_params.keys() - {"key"}:
            raise HTTPException(
                400, f"There is no parameter {shorten(min(unknown), 40)!r}. There is key."
            )
        if (key := request.query_params.get("key")) is None:
            return as_json(self._whole())
        if not ((models := self._running.models()) and (result := together(models, key)).models):
            raise HTTPException(404, f"There is no model for the key {shorten(key, 60)!r} here.")
        return as_json(result)

    async def _predict(self, body: bytes) -> Any:
        given = _decoded(body)
        records = given if isinstance(given, list) else [given]
        if len(records) > asking.MOST_RECORDS:
            raise HTTPException(
                413, f"The list is over the limit of {asking.MOST_RECORDS:,} records."
            )
        run, answers = self._running, None
        if self._has_answered and len(records) <= FEW_RECORDS:
            answers = _unless_busy(run, records)
        if answers is None:
            answers = await run_in_threadpool(_answers, run, records)
            self._has_answered |= any(each.prediction is not None for each in answers)
        return answers if records is given else answers[0]


def _decoded(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except (ValueError, RecursionError) as error:
        if isinstance(found := documents.decode(body.decode(errors="replace")), Reason):
            cause = found.text if isinstance(error, RecursionError) else error
            raise HTTPException(
                400, f"The body must be a JSON object or a list of them: {cause}."
            ) from None
        return found  # It has NaN, as Python writes it.


def _unless_busy(run: Run, records: list[Any]) -> list[asking.Prediction] | None:
    """None if a model is in the middle of a large block."""
    locks = [loop.model.lock for loop in run.loops().values() if loop.model]
    held = list(takewhile(lambda lock: lock.acquire(timeout=SHORT_WAIT), locks))
    try:
        return _answers(run, records) if held == locks else None
    finally:
        for lock in held:
            lock.release()


def _answers(run: Run, records: list[Any]) -> list[asking.Prediction]:
    if not (models := run.models()):
        raise HTTPException(503, "There is no model yet: no record has come.")
    dialects = (each for loop in run.loops().values() for each in loop.dialects.values())
    flags = {fold(name) for dialect in dialects for name in dialect.flags}
    try:
        parts = [
            asking.Question(records, range(len(records))[at : at + PART], models[0], flags)
            for at in range(0, len(records), PART)
        ]
    except UsageError as error:
        raise HTTPException(422, str(error)) from None
    return [answer for part in parts for answer in part.put_to(models)]


@contextmanager
def serving(title: str, settings: Settings) -> Iterator[Site]:
    site = Site(title)
    with ExitStack() as stack:
        if settings.serve is not None:
            place = settings.serve_host, settings.serve
            address = stack.enter_context(server.serving(site.routes(), *place, site.page.beat))
            log.info("Serving the page and the API at %s/", address)
        if settings.metrics_port is not None:
            place = settings.metrics_host, settings.metrics_port
            address = stack.enter_context(server.serving(site.for_operators, *place))
            log.info("Serving metrics at %s/metrics", address)
        yield site
