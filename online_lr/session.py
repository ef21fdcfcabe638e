"""Put a run together: its source, its outputs, its checkpoints and the pipeline between them."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from online_lr.errors import Mistake
from online_lr.features import columns
from online_lr.flow import Columns, Records
from online_lr.inputs.feed import Feed
from online_lr.inputs.sources import Input, resume_source
from online_lr.outputs.file import FileSink
from online_lr.outputs.sink import Sink
from online_lr.pipeline import Learner, Pipeline
from online_lr.records.reader import Chooser, Reader
from online_lr.result import Result
from online_lr.settings import Settings
from online_lr.snapshots.saver import Saver
from online_lr.snapshots.snapshot import Snapshot

log = logging.getLogger(__name__)


class Session(ExitStack):
    """One run over one source. Use it in a `with` block."""

    pipeline: Pipeline
    feed: Feed[Records]
    saver: Saver | None = None

    def __init__(
        self, source: Input, settings: Settings, stop: threading.Event | None = None
    ) -> None:
        super().__init__()
        self.source, self.settings, self.stop = source, settings, stop or threading.Event()
        self.watch: Callable[[], None] = lambda: None
        """Called between blocks, when the pipeline is at rest."""

    def open(
        self,
        saved: Snapshot,
        new_learner: Callable[[Columns], Learner],
        choose: Chooser | None = None,
        save: Callable[[Snapshot], object] | None = None,
        transaction_seconds: float | None = None,
    ) -> bool:
        """Return whether a source or an output begins here, which a restart could not work out."""
        settings, position = self.settings, saved.state.position
        is_tied = saved.state.counts.records and saved.state.origin != "refit"
        may_move = settings.new_source or not is_tied
        source, resumed = resume_source(self.source, settings, position, may_move)
        if not resumed:
            dialects = {} if position else saved.state.dialects
            saved = saved.with_state(position=source.start(), dialects=dialects)
        choose = choose or partial(columns.choose, settings)
        reader = Reader(settings, choose, saved.state.columns, saved.state.dialects, source.live)
        self.feed = Feed(source, reader)
        self.callback(self.feed.close)

        self._sinks = self._open_sinks(saved)
        if save:
            commit = partial(self._commit, save)
            self.saver = Saver(commit, settings.checkpoint_every, transaction_seconds)
        self.pipeline = Pipeline(settings, saved, new_learner, self._sinks, self.saver)
        return not resumed or any(sink.is_new for sink in self._sinks.values())

    def _commit(self, save: Callable[[Snapshot], object], snapshot: Snapshot) -> None:
        # A checkpoint must never claim rows that a crash could still take from the outputs.
        for sink in self._sinks.values():
            sink.sync()
        save(snapshot)
        if snapshot.state.position:
            self.feed.source.saved(snapshot.state.position)

    def save(self) -> None:
        if self.saver:
            self.saver.save(self.pipeline.snapshot)

    def _open_sinks(self, saved: Snapshot) -> dict[str, Sink]:
        settings, sinks = self.settings, dict[str, Sink]()
        taken = [name for name in self.source.names if self.source.kind != "kafka" and name != "-"]
        for role, name in {"output": settings.output, "rejects": settings.rejects}.items():
            if name:
                if any(same_file(name, other) for other in taken):
                    raise Mistake(f"--{role} {name} would overwrite a file that this run uses.")
                taken.append(name)
                sinks[role] = FileSink(name, saved.state.outputs.get(role), self.stop)
                self.callback(sinks[role].close)
        if settings.output_topic:
            sinks["topic"] = self._open_topic(settings.output_topic)
        return sinks

    def _open_topic(self, topic: str) -> Sink:
        from consumers.kafka.cluster import Cluster
        from online_lr.kafka.connect import connection
        from online_lr.kafka.sender import Sender
        from online_lr.kafka.sink import TopicSink

        cluster = self.enter_context(closing(Cluster(connection(self.settings))))
        cluster.ensure(topic)
        return TopicSink(self.enter_context(closing(Sender(cluster, self.stop))), topic)

    def run(self, must_learn: bool = True) -> None:
        self.pipeline.run(self.feed, self._go_on)
        if not self.feed.ended:
            log.info("Stopped after %s records.", f"{self.pipeline.counts.records:,}")
        elif must_learn:
            features = self.pipeline.features
            self.pipeline.tally.conclude(features.unseen_symbols() if features else [])
        for sink in self._sinks.values():
            sink.finish()

    def _go_on(self) -> bool:
        self.watch()
        return not self.stop.is_set()

    def result(self) -> Result:
        return self.pipeline.result() | {"learner": self.settings.learner}

    def status(self, most: int) -> Result:
        """The result so far, with the `most` busiest models, and the run's health."""
        pipeline, source, total = self.pipeline, self.feed.source, self.source.size()
        return pipeline.result(most) | {
            "source": f"{self.source.kind} {self.source}",
            "keys": len(pipeline.keys),
            "lag": source.backlog(),
            "up": source.answers,
            "progress": min(source.bytes_read / total, 1) if total else None,
            "unsaved": self.saver.unsaved if self.saver else 0,
            "checkpoint_age": self.saver.age if self.saver else None,
        }


def same_file(one: str, other: str) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other) and os.path.isfile(one)
    return os.path.realpath(one) == os.path.realpath(other)
