"""The paths of the page, for a run and for kept checkpoints."""

from typing import Protocol

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from online_lr.views.pages import document, parts
from online_lr.web import server
from online_lr.web.server import as_json

PROBES = [Route(path, lambda _: as_json({"status": "ok"})) for path in server.PROBES]
"""For a page that has no run behind it."""


class Page(Protocol):
    def overview(self) -> parts.Overview: ...
    def table(self, at: int | None) -> parts.Table: ...
    def model(self, address: parts.Address) -> parts.ModelPage | None: ...


def routes(page: Page) -> list[Route]:
    """Starlette calls each on another thread, so none holds up the probes."""

    def index(request: Request) -> Response:
        return HTMLResponse(
            document.render("page.html", parts.SCRIPTS, is_file=False, held=None),
            headers={"X-Frame-Options": "DENY"},
        )

    def table(request: Request) -> Response:
        at = request.query_params.get("at", "")[:18]
        return as_json(page.table(int(at) if at.isdecimal() else None))

    def model(request: Request) -> Response:
        address = (request.query_params.get(name, "") for name in parts.Address._fields)
        return as_json(page.model(parts.Address(*address)))

    def asset(request: Request) -> Response:
        if (name := request.path_params["name"]) not in document.ASSETS:
            raise HTTPException(404)
        kind = "text/css" if name.endswith(".css") else "text/javascript"
        return Response(document.asset(name), 200, {"Cache-Control": "private, max-age=600"}, kind)

    return [
        Route("/", index),
        Route("/page/overview", lambda _: as_json(page.overview())),
        Route("/page/table", table),
        Route("/page/model", model),
        Route("/page/{name}", asset),
    ]
