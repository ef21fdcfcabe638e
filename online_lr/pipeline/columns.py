"""Settle which columns a run reads, from its settings and the feed's head."""

import logging

from online_lr.features.expressions import names_in, parse
from online_lr.inputs.formats.conditions import conditions
from online_lr.inputs.formats.sniffer import Sniffer
from online_lr.schema.dialect import Undecided
from online_lr.schema.records import Columns
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError, listed

log = logging.getLogger(__name__)


def choose(settings: Settings, sniffer: Sniffer, final: bool) -> Columns:
    if not settings.target:
        numeric = listed(sniffer.numeric_columns(final=True))
        raise UsageError(
            f"Name the column to predict with --target. The numeric ones are: {numeric}."
        )
    time = sniffer.time_columns()
    if settings.timed and not time:
        raise Undecided("Durations and joins need each record's time. Name its column with --time.")
    if settings.join:
        return _joined(settings, time)

    names, find = [*sniffer.names.all, *sniffer.dialect.aliases], sniffer.names.find
    target = parse(settings.target, names)
    of_target = [find(name) for name in names_in(target)]
    features = list(settings.features) or _others(settings, sniffer, of_target, time, final)
    trees = [parse(feature, names) for feature in features]
    resolved = [find(tree) if isinstance(tree, str) else tree for tree in trees]
    if len(set(resolved)) < len(resolved):
        twice = next(f for f, r in zip(features, resolved, strict=True) if resolved.count(r) > 1)
        raise UsageError(f"The feature {twice!r} is given twice.")
    if not settings.horizon and (of_target[0] if isinstance(target, str) else target) in resolved:
        raise UsageError(
            f"{settings.target!r} is both the target and a feature. "
            f"To predict it from its past, use lag({settings.target},1) or a --horizon."
        )
    inputs = names_in(*trees, target)
    return Columns(settings.target, features, inputs, time, settings.key, settings.timed)


def _others(
    settings: Settings, sniffer: Sniffer, of_target: list[str], time: list[str], final: bool
) -> list[str]:
    """The default features."""
    taken = [*of_target, *time]
    for name in filter(None, (settings.key, *conditions(settings))):
        taken = taken + sniffer.names.matches(name)
    others = [name for name in sniffer.numeric_columns(final, of_target) if name not in taken]
    if not others and not settings.horizon:
        sniffer.refuse_garbled(())
        raise Undecided(
            f"No other column holds numbers, of: {listed(sniffer.names.all)}. Name the features, "
            f"or predict the target from its past with --features 'lag({settings.target},1)'."
        )
    if others and sniffer.dialect.format == "json":  # Its first messages decide, so show how.
        log.info("Features: %s.", listed(others))
    if sniffer.empty and sniffer.dialect.format != "json":
        log.info("These columns start empty, and are not features: %s.", listed(sniffer.empty))
    return others or [settings.target]


def _joined(settings: Settings, time: list[str]) -> Columns:
    if not settings.features:
        raise UsageError("With --join, name the symbols to regress on with --features.")
    features = list(settings.features)
    return Columns(settings.target, features, [settings.price], time, settings.join, timed=True)
