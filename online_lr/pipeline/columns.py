"""Settle which columns a run reads, from its settings and the feed's head."""

import logging

from online_lr.features.columns import columns_of
from online_lr.features.expressions import has_window, names_in, parse, targets_in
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
    if settings.join and not settings.features:
        raise UsageError("With --join, name the symbols to regress on with --features.")
    names, find = [*sniffer.names.all, *sniffer.dialect.aliases], sniffer.names.find
    targets, features = targets_in(settings.target, names), list(settings.features)
    if not features:
        of_targets = [find(name) for name in names_in(*(parse(each, names) for each in targets))]
        weights = names_in(parse(settings.weight, names)) if settings.weight else []
        features = (
            _others(settings, sniffer, of_targets, [*time, *map(find, weights)], final) or targets
        )
    chosen = columns_of(settings, targets, features, time, names, find)
    if not (settings.key or settings.join) and (symbol := sniffer.symbol_column()):
        cause, advice = (
            f"Column {symbol!r} has several symbols",
            "For a model of each, give it as --key.",
        )
        if (
            settings.horizon or any(map(has_window, (*targets, *features)))
        ) and not settings.lenient:
            raise UsageError(
                f"{cause}, so a lag or a horizon would reach from one into another. {advice} "
                "If they are one series, add --lenient."
            )
        log.warning("%s, and one model will mix them. %s", cause, advice)
    return chosen


def _others(
    settings: Settings, sniffer: Sniffer, of_target: list[str], aside: list[str], final: bool
) -> list[str]:
    """The default features."""
    taken = [*of_target, *aside]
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
        log.warning("These columns start empty, and are not features: %s.", listed(sniffer.empty))
    return others
