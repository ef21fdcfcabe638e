"""A group as seen from outside: `inspect`, `predict` and `forget`."""

import threading
from contextlib import closing

from consumers.kafka.cluster import Cluster
from online_lr.checkpoint import history, keys
from online_lr.checkpoint.contents import Checkpoint
from online_lr.group import changelog
from online_lr.group.manifest import Manifest
from online_lr.group.merge import merge
from online_lr.schema.results import Forgotten, extended
from online_lr.settings import Settings
from online_lr.settings.connection import connection
from online_lr.utils.errors import UsageError


def read_group(settings: Settings, to_forget: list[str] | None = None) -> Checkpoint:
    """All the partitions' states as one, as their workers will next take them up."""
    group = str(settings.group)
    with closing(Cluster(connection(settings))) as cluster:
        with cluster.explaining():
            facts = cluster.describe(changelog.state_topic(group)).values()
        partitions = [place.partition for each in facts for place in each.leaders]
        found = {p: each for p in partitions if (each := changelog.read(cluster, group, p))}
        if not found:
            raise UsageError(f"The group {group!r} has no state at {cluster.address}.")
        with Manifest(cluster, group, threading.Event()) as manifest:
            manifest.read()
            if to_forget:
                every = [key for each in found.values() for key in each.keys]
                keys.check_known(next(iter(found.values())).replace(keys=every), to_forget)
                manifest.forget(to_forget)
            return merge({seat: manifest.applied_to(each) for seat, each in found.items()})


def forget(settings: Settings, names: list[str]) -> Forgotten:
    shown = history.describe(f"group {settings.group}", read_group(settings, names))
    return extended(shown, Forgotten, forgotten=names, undo=None)
