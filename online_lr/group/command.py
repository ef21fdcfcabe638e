"""`kafka --group`: agree with the group on the settings, and then work or only check."""

from contextlib import closing
from dataclasses import replace

from consumers.kafka.cluster import Cluster
from consumers.kafka.start import Reading, find_topics
from consumers.kafka.subscription import Subscription
from consumers.kafka.watch import Watch
from online_lr.checkpoint.contents import Checkpoint, saved_settings
from online_lr.group import changelog
from online_lr.group.manifest import Agreement, Manifest
from online_lr.group.merge import check_splittable
from online_lr.group.worker import Worker
from online_lr.learners.base import check_options
from online_lr.pipeline.check import rehearse
from online_lr.pipeline.job import Job
from online_lr.schema.results import Checked, GroupResult
from online_lr.settings import Settings
from online_lr.settings.connection import connection
from online_lr.settings.options import spell
from online_lr.utils.errors import UsageError

_LOCAL_OPTIONS = ("state", "output", "rejects", "fresh", "partitions", "mirror_group")


def check_settings(settings: Settings) -> None:
    if local := next((name for name in _LOCAL_OPTIONS if getattr(settings, name)), None):
        raise UsageError(
            f"{spell(local)} cannot go with --group, where Kafka assigns the partitions and keeps "
            "the state. Predictions go to --output-topic, and a new model takes a new group."
        )
    if settings.target:
        check_splittable(settings)


def work(job: Job, settings: Settings) -> GroupResult:
    check_settings(settings)
    topics, group = Subscription(job.source.names, settings.output_topic), str(settings.group)
    with closing(Cluster(connection(settings))) as cluster:
        found = find_topics(cluster, reading := Reading(topics, stop_at_end=settings.stop_at_end))
        with Manifest(cluster, group, job.stop) as manifest:
            manifest.create()
            settings = _settle(settings, str(topics), manifest)
            seats = max(manifest.seats(reading.leaders(found)).values(), default=0) + 1
            # Room for later topics, since adding partitions needs one more right.
            changelog.prepare(cluster, group, seats := seats * (1 + topics.is_open))
            if settings.output_topic:
                cluster.ensure(settings.output_topic)
            with closing(watch := Watch(cluster, reading, found, is_quiet=True)):
                watch.start()
                return Worker(job, settings, cluster, manifest, watch, seats).run()


def check(job: Job, settings: Settings) -> Checked:
    """As a lone run would read the topics, without joining the group."""
    check_settings(settings)
    topics, group, agreed = (
        Subscription(job.source.names, settings.output_topic),
        str(settings.group),
        None,
    )
    with closing(Cluster(connection(settings))) as cluster:
        with cluster.explaining():
            exists = cluster.describe(changelog.state_topic(group))
        if exists:
            with Manifest(cluster, group, job.stop) as manifest:
                agreed = manifest.read()
    saved = Checkpoint(_adopted(settings, str(topics), agreed))
    return rehearse(job, saved, f"group {group}: " + ("carries on" if agreed else "a new model"))


def _settle(settings: Settings, topic: str, manifest: Manifest) -> Settings:
    """A new group is offered this worker's settings."""
    if (settings := _adopted(settings, topic, manifest.read())).amend:
        manifest.amend(settings)
    manifest.offer(Agreement(topic, saved_settings(settings)))
    return settings


def _adopted(settings: Settings, topic: str, agreed: Agreement | None) -> Settings:
    """Take the group's settings, or refuse them."""
    if settings.target and not settings.key:
        settings = replace(settings, guard=False)  # No partition can tell a jump for all.
    if agreed and (agreed.columns or not settings.target):
        settings = agreed.adopt(settings, topic)
    elif not settings.target:
        raise UsageError("Name the column to predict with --target.")
    check_options(settings)
    if settings.amend:
        check_splittable(settings)
    return settings
