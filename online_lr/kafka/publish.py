"""`publish`: a file's records as JSON messages, at a chosen rate."""

import math
import threading
import time
from contextlib import ExitStack, closing
from itertools import takewhile

from consumers.kafka.cluster import Cluster
from consumers.source import WrongSource
from online_lr.errors import Mistake
from online_lr.inputs.feed import Feed
from online_lr.inputs.sources import Input, open_source
from online_lr.kafka.connect import connection
from online_lr.kafka.encoding import Encoder
from online_lr.kafka.sender import Sender
from online_lr.result import Result
from online_lr.settings import Settings

SENDS_A_SECOND = 1000
"""At a higher rate, several messages go together."""


def publish(
    file: str,
    topic: str,
    settings: Settings,
    rate: float | None,
    partitions: int,
    stop: threading.Event,
) -> Result:
    sent = broken = 0
    with ExitStack() as stack:
        source = open_source(Input("replay", (file,)), settings, None)
        feed = stack.enter_context(closing(Feed(source, Encoder(settings))))
        cluster = stack.enter_context(closing(Cluster(connection(settings))))
        sender = stack.enter_context(closing(Sender(cluster, stop)))
        try:
            for messages, left_out in filter(None, takewhile(lambda _: not stop.is_set(), feed)):
                broken += left_out
                if messages and not sent:  # Only now, so that a mistake leaves no topic behind.
                    cluster.ensure(topic, partitions)
                    started = time.monotonic()
                for part in messages.in_parts(math.ceil(rate / SENDS_A_SECOND) if rate else None):
                    if stop.wait(started + sent / rate - time.monotonic() if rate else 0):
                        break
                    sender.send_all(topic, part)
                    sent += len(part)
        except (Mistake, WrongSource) as mistake:
            sender.flush()
            raise Mistake(f"{mistake}\nRecords sent before that: {sent:,}.") from None
        sender.flush()
    return {"topic": topic, "sent": sent, "broken": broken}
