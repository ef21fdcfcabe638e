"""Send a file's records to a topic, at a chosen rate."""

import math
import time
from contextlib import ExitStack, closing

from consumers.kafka.cluster import Cluster
from online_lr.inputs.prefetch import Prefetcher
from online_lr.outputs.messages import Messages
from online_lr.outputs.producer import Producer
from online_lr.pipeline.job import Job
from online_lr.publish.encoder import Encoder
from online_lr.publish.schemas import Rewriter
from online_lr.schema.results import Published
from online_lr.settings import Settings
from online_lr.settings.connection import connection
from online_lr.utils.errors import UsageError

SENDS_A_SECOND = 1000
"""At a higher rate, several messages go together."""


def publish(
    job: Job, settings: Settings, topic: str, rate: float | None, partitions: int, form: str | None
) -> Published:
    sent, broken, started, stop = 0, 0, 0.0, job.stop
    has_schema = settings.schema or settings.schema_registry or form not in (None, "json")
    rewrite = Rewriter(settings, topic, form) if has_schema else None
    with ExitStack() as stack:
        source = job.source.open(settings, None, None)
        feed = stack.enter_context(closing(Prefetcher(source, Encoder(settings))))
        cluster = stack.enter_context(closing(Cluster(connection(settings))))
        producer = stack.enter_context(closing(Producer(cluster, stop)))

        def send(encoded: tuple[Messages, int] | None) -> bool:
            nonlocal sent, broken, started
            if encoded and not stop.is_set():
                messages, broken = encoded[0], broken + encoded[1]
                messages = rewrite(messages) if rewrite and messages else messages
                if messages and not sent:  # Only now, so that a mistake leaves no topic behind.
                    cluster.ensure(topic, partitions)
                    started = time.monotonic()
                for part in messages.in_parts(math.ceil(rate / SENDS_A_SECOND) if rate else None):
                    if stop.wait(started + sent / rate - time.monotonic() if rate else 0):
                        break
                    producer.send_all(topic, part)
                    sent += len(part)
            return not stop.is_set()

        try:
            feed.run(send)
        except UsageError as error:
            producer.flush()
            raise UsageError(f"{error}\nRecords sent before that: {sent:,}.") from None
        producer.flush()
    return Published(topic, sent, broken)
