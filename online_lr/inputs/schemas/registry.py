"""A schema registry with Confluent's API. An outage is waited out, and never costs a record."""

import json
import logging
import threading
import time
from collections.abc import Sequence
from itertools import count
from typing import Any
from urllib.parse import quote

from online_lr.inputs.schemas.codec import AVRO, Schema
from online_lr.utils.errors import RunError, UsageError
from online_lr.utils.web import NoAnswer, Service

log = logging.getLogger(__name__)

REMIND_SECONDS = 60
MOST_REFERENCES = 1000
_NO_SUCH_SCHEMA = 40403


class Registry:
    def __init__(self, services: Sequence[Service]) -> None:
        """The `services` are copies of each other."""
        self._services, self._closed, self.is_up = services, threading.Event(), True

    def __str__(self) -> str:
        return f"the schema registry at {self._services[0]}"

    def schema(self, number: int) -> Schema | None:
        """None if it has no such id."""
        if number >= 2**31 or not (found := self._ask(f"/schemas/ids/{number}")):
            return None
        references: dict[str, str] = {}
        self._gather(found, references)
        return Schema(found["schema"], found.get("schemaType"), references)

    def _gather(self, schema: dict[str, Any], texts: dict[str, str]) -> None:
        for each in schema.get("references") or ():
            if (name := each["name"]) not in texts:
                path = f"/subjects/{quote(each['subject'], '')}/versions/{int(each['version'])}"
                if len(texts) > MOST_REFERENCES or not (found := self._ask(f"{path}?deleted=true")):
                    raise RunError(f"Cannot get {name}, which a schema refers to, from {self}.")
                texts[name] = ""
                self._gather(found, texts)
                texts[name] = texts.pop(name) or found["schema"]

    def register(self, subject: str, schema: Schema) -> int:
        kind = schema.kind or schema.guess_kind()
        body = {"schema": schema.text} | ({} if kind == AVRO else {"schemaType": kind})
        path, media = (
            f"/subjects/{quote(subject, '')}/versions",
            "application/vnd.schemaregistry.v1+json",
        )
        status, answer = self._services[0].ask(path, json.dumps(body).encode(), media)
        if status != 200 or type(answer) is not dict:
            raise self._refusal(status, answer)
        return int(answer["id"])

    def _ask(self, path: str) -> dict[str, Any] | None:
        warn_at = 0.0
        for attempt in count():
            try:
                status, answer = self._services[attempt % len(self._services)].ask(path)
                break
            except NoAnswer as cause:
                self.is_up = False
                if time.monotonic() >= warn_at:
                    warn_at = time.monotonic() + REMIND_SECONDS
                    log.warning("The schema registry at %s. Retrying; nothing is lost.", cause)
                if self._closed.wait(min(0.1 * (attempt + 1), 2)):
                    raise
        if not self.is_up:
            log.info("The schema registry is back.")
        self.is_up, fields = True, answer if type(answer) is dict else {}
        if status == 200 and type(fields.get("schema")) is str:
            return fields
        if fields.get("error_code") == _NO_SUCH_SCHEMA:
            return None
        raise self._refusal(status, answer)

    def _refusal(self, status: int, answer: Any) -> UsageError:
        if status in (401, 403):
            return UsageError(
                f"The login to {self} was refused. "
                "Check $SCHEMA_REGISTRY_USERNAME and $SCHEMA_REGISTRY_PASSWORD."
            )
        cause = answer.get("message") if type(answer) is dict else None
        return UsageError(f"The status {status} came from {self}: {cause or 'check its address'}.")

    def close(self) -> None:
        self._closed.set()
