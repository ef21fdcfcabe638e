"""Messages on standard error, for people or as JSON."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from online_lr.utils.errors import safe

_LOGGERS = ("online_lr", "consumers")


class Messages(logging.Handler):
    as_json = False

    def emit(self, record: logging.LogRecord) -> None:
        level, message = record.levelname.lower(), record.getMessage()
        if self.as_json:
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            fields = {"time": time, "level": level, "message": message}
            line = json.dumps(fields | getattr(record, "figures", {}))
        else:
            line = f"{level.capitalize()}: " * (level != "info") + safe(message, lines=True)
        with suppress(OSError):
            sys.stderr.write(line + "\n")


@contextmanager
def shown() -> Iterator[Messages]:
    handler = Messages()
    for name in _LOGGERS:
        logging.getLogger(name).setLevel(logging.INFO)
        logging.getLogger(name).addHandler(handler)
    try:
        yield handler
    finally:
        for name in _LOGGERS:
            logging.getLogger(name).removeHandler(handler)
