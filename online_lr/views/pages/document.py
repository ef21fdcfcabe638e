"""Fill in a page's template. It links to its scripts, or as one file it holds them."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

ASSETS = ("style.css", "plotly.js", "charts.js", "page.js")
POLICY = "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'"
"""Nothing is fetched from elsewhere. plotly needs inline styles."""


@cache
def asset(name: str) -> str:
    if name == "plotly.js":
        from plotly.offline import get_plotlyjs

        return str(get_plotlyjs())
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def render(template: str, scripts: tuple[str, ...], is_file: bool, **values: Any) -> str:
    templates = Environment(
        loader=FunctionLoader(asset), autoescape=True, trim_blocks=True, undefined=StrictUndefined
    )
    templates.filters["data"] = _as_data
    sources = " ".join(map(_hash, scripts)) if is_file else "'self'; connect-src 'self'"
    return templates.get_template(template).render(
        policy=f"{POLICY}; script-src {sources}",
        scripts=scripts,
        inline=(lambda name: Markup(asset(name))) if is_file else None,
        **values,
    )


def _hash(name: str) -> str:
    """By which a browser tells our scripts from any other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset(name).encode()).digest()).decode()}'"


def _as_data(value: Any) -> Markup:
    """JSON in which no user's text can end the element around it."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))
