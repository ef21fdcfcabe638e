"""Put a run together: its source, its outputs, its checkpoints, and the loop between them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

from consumers.cursor import was_replayed
from consumers.source import OtherSource
from online_lr.checkpoint.contents import Checkpoint
from online_lr.inputs.batch import Batch
from online_lr.inputs.prefetch import Prefetcher
from online_lr.inputs.reader import Chooser, Reader
from online_lr.inputs.sources import Input
from online_lr.outputs.file import FileSink
from online_lr.outputs.parquet import ParquetSink
from online_lr.outputs.sink import Sink
from online_lr.pipeline import columns
from online_lr.pipeline.checkpointer import Checkpointer
from online_lr.pipeline.job import Job
from online_lr.pipeline.loop import Loop
from online_lr.pipeline.model import Estimator, Model, Place
from online_lr.settings import Settings
from online_lr.utils.errors import RunError, UsageError, plural
from online_lr.utils.files import same_file

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Store:
    """Where checkpoints go."""

    write: Callable[[Checkpoint], object]
    is_empty: bool = False
    sink: Sink | None = None
    """Where `write` commits a transaction, the output topic whose predictions go in it."""
    publish: Callable[[], None] | None = None
    """Commits those alone, which is quick however large the model is."""


@contextmanager
def session[E: Estimator](
    job: Job,
    saved: Checkpoint,
    build: Callable[[Checkpoint], E],
    store: Store | None = None,
    choose: Chooser | None = None,
) -> Iterator[Loop[E]]:
    """A loop that carries on from `saved`, with its settings. `build` is as for `Model`, and
    `choose` as for `Reader`."""
    settings = saved.settings
    check_outputs(job, settings)
    with ExitStack() as stack:
        feed, resumed = _open_feed(job.source, saved, choose or partial(columns.choose, settings))
        stack.callback(feed.close)
        saved = saved if resumed else saved.replace(position=feed.source.start(), dialects={})
        if resumed and job.source.is_live and was_replayed(saved.position):  # So nothing overlaps.
            saved = saved.replace(history_ends={})
        sinks = _open_files(job, saved, bool(store), stack)
        if settings.output_topic:
            sinks["topic"] = (store and store.sink) or _open_topic(job, settings, stack)

        def commit(checkpoint: Checkpoint) -> None:
            # A checkpoint must never claim rows that a crash could still take from the outputs.
            for sink in sinks.values():
                sink.sync()
            assert store
            store.write(checkpoint)
            if checkpoint.position:
                feed.source.saved(checkpoint.position)

        every = settings.checkpoint_every
        publish = store.publish if store and settings.output_topic else None
        checkpointer = Checkpointer(commit, every, bool(store.sink), publish) if store else None
        loop = Loop(job, saved, build, feed, sinks, checkpointer)
        # A restart could not work out where a new source or output began, unless it starts over.
        is_new = not resumed or any(sink.is_new for sink in sinks.values())
        if store and checkpointer and is_new and (job.source.is_live or not store.is_empty):
            checkpointer.save(loop.checkpoint)
        yield loop


def read_whole[E: Estimator](
    job: Job,
    saved: Checkpoint,
    build: Callable[[Checkpoint], E],
    choose: Chooser | None = None,
) -> tuple[Model[E], Place]:
    """Run a model over all of a source, for an answer that a part of it cannot give.

    Unless the caller has its own way to `choose` the columns, something must be learned.
    """
    with session(job, saved, build, None, choose) as loop:
        loop.run()
        if not loop.feed.ended:
            raise RunError(f"Stopped after {plural(loop.counts.records)}, so there is no result.")
        loop.finish(must_learn=choose is None)
        if not loop.model:
            raise UsageError("There are no records.")
        return loop.model, loop.place()


def _open_feed(source: Input, saved: Checkpoint, choose: Chooser) -> tuple[Prefetcher[Batch], bool]:
    """The feed, and whether it carries on from the saved position.

    The position is tried first even if the model may move, so that a command with `--new-source`
    can be run again after a crash without learning anything twice.
    """
    settings = saved.settings

    def open_at(at: Checkpoint) -> Prefetcher[Batch]:
        reader = Reader(settings, choose, at.columns, at.dialects, source.is_live, at.expected)
        return Prefetcher(source.open(settings, at.position, reader), reader)

    may_move = settings.new_source or not saved.counts.records or saved.origin == "refit"
    if saved.position and not (may_move and "-" in source.names):
        try:
            return open_at(saved), True
        except OtherSource as cause:
            if not may_move:
                raise UsageError(
                    f"{cause} To carry the model on to this source, add --new-source. "
                    "To start a new model, add --fresh or use another --state."
                ) from None
            log.info("Carrying the model on to %s.", source)
    return open_at(saved.replace(position=None, dialects={})), False


def check_outputs(job: Job, settings: Settings) -> None:
    if settings.theta and not (settings.output or settings.output_topic):
        raise UsageError("--theta needs --output or --output-topic.")
    taken = job.source.files
    for role in ("output", "rejects"):
        if name := getattr(settings, role):
            if any(same_file(name, other) for other in taken):
                raise UsageError(f"--{role} {name} would overwrite a file that this run uses.")
            if _is_parquet(name) and job.source.is_live and not settings.stop_at_end:
                raise UsageError(
                    f"--{role} {name}: Parquet is for runs that end. Use .csv or .jsonl."
                )
            taken.append(name)


def _is_parquet(name: str) -> bool:
    return name.lower().endswith(".parquet")


def _open_files(job: Job, saved: Checkpoint, keeps_rows: bool, stack: ExitStack) -> dict[str, Sink]:
    sinks = dict[str, Sink]()
    for role in ("output", "rejects"):
        if name := getattr(saved.settings, role):
            kind = partial(ParquetSink, keeps_rows) if _is_parquet(name) else FileSink
            sink = kind(name, saved.outputs.get(role), job.stop, saved.origin != "run")
            sinks[role] = stack.enter_context(closing(sink))
    return sinks


def _open_topic(job: Job, settings: Settings, stack: ExitStack) -> Sink:
    from consumers.kafka.cluster import Cluster
    from online_lr.outputs.producer import Producer
    from online_lr.outputs.topic import TopicSink
    from online_lr.settings.connection import connection

    cluster = stack.enter_context(closing(Cluster(connection(settings))))
    cluster.ensure(str(settings.output_topic))
    producer = stack.enter_context(closing(Producer(cluster, job.stop)))
    return TopicSink(producer, str(settings.output_topic))
