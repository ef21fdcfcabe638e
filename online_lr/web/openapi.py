"""The API, described. The schemas come from the types that are sent."""

from typing import Any

import msgspec

from online_lr import __version__
from online_lr.schema.results import OnlineModel, Result
from online_lr.web.asking import MOST_RECORDS, Prediction
from online_lr.web.server import MOST_BODY_BYTES, TOKEN


class Refusal(msgspec.Struct):
    error: str


class Probe(msgspec.Struct):
    """`status` is ok, starting, source down or stuck."""

    status: str


def description() -> dict[str, Any]:
    kinds = Result[OnlineModel], Prediction, Refusal, Probe
    (result, prediction, refusal, probe), schemas = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )

    def json(meaning: str, schema: Any = refusal) -> dict[str, Any]:
        return {"description": meaning, "content": {"application/json": {"schema": schema}}}

    def one_or_many(schema: Any) -> dict[str, Any]:
        return {"oneOf": [schema, {"type": "array", "items": schema, "maxItems": MOST_RECORDS}]}

    def probing(summary: str, failure: str) -> dict[str, Any]:
        answers = {"200": json("It is.", probe), "503": json(failure, probe)}
        return {"get": {"summary": summary, "security": [], "responses": answers}}

    record = {"type": "object", "examples": [{"symbol": "BTC-USD", "bid": 64250.5}]}
    key = {
        "name": "key",
        "in": "query",
        "schema": {"type": "string"},
        "description": "Only its models.",
    }
    gate = {
        "400": json("It is malformed, or has a wrong Host."),
        "401": json("It lacks the token."),
    }
    model = {
        "summary": "θ, the scores and the counts, as --json prints them",
        "parameters": [key],
        "responses": gate
        | {"200": json("A figure that is not known is null.", result)}
        | {"404": json("There is no such key."), "503": json("The run is starting.")},
    }
    predict = {
        "summary": "Predict each record as if it came next. Nothing is learned",
        "requestBody": {"required": True}
        | json("By the model's column names.", one_or_many(record)),
        "responses": gate
        | {"200": json("One answer, or a list of them in order.", one_or_many(prediction))}
        | {
            "413": json(f"It is over {MOST_BODY_BYTES >> 20} MB, or too many records."),
        }
        | {
            "422": json("A record lacks a number that is needed."),
            "503": json("There is no model yet."),
        },
    }
    text = {"description": "In Prometheus's format.", "content": {"text/plain": {}}}
    token = {"type": "http", "scheme": "bearer", "description": f"Needed where ${TOKEN} is set."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "online-lr", "version": __version__},
        "security": [{}, {"token": []}],
        "paths": {
            "/model": {"get": model},
            "/predict": {"post": predict},
            "/metrics": {"get": {"summary": "The metrics", "responses": gate | {"200": text}}},
            "/healthz": probing("Whether the loop is alive", "It is stuck."),
            "/readyz": probing(
                "Whether it is learning what comes", "It is starting, stuck or cut off."
            ),
        },
        "components": {"schemas": _with_nulls(schemas), "securitySchemes": {"token": token}},
    }


def _with_nulls(schema: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(schema, dict):
        found = {name: _with_nulls(each) for name, each in schema.items()}
        return found | {"type": ["number", "null"]} if schema.get("type") == "number" else found
    return schema
