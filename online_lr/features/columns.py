"""The columns that a run's expressions come to."""

from collections.abc import Callable, Collection, Sequence

from online_lr.features.expressions import Expression, names_in, parse
from online_lr.schema.records import Columns
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError


def columns_of(
    settings: Settings,
    targets: Sequence[str],
    features: Sequence[str],
    time: Sequence[str],
    known: Collection[str],
    find: Callable[[str], str],
) -> Columns:
    """`find` gives the one of the `known` columns that a name means."""

    def meaning(tree: Expression) -> Expression:
        return find(tree) if isinstance(tree, str) else tree

    inputs, key = [settings.price], settings.join
    if not settings.join:
        trees, of_targets = ([parse(each, known) for each in part] for part in (features, targets))
        meant = list(map(meaning, trees))
        if len(set(meant)) < len(meant):
            twice = next(
                n for n, each in zip(features, meant, strict=True) if meant.count(each) > 1
            )
            raise UsageError(f"The feature {twice!r} is given twice.")
        for name, tree in zip(targets, of_targets, strict=True):
            if meaning(tree) in meant and not settings.horizon:
                raise UsageError(
                    f"{name!r} is both the target and a feature. "
                    f"To predict it from its past, use lag({name},1) or a --horizon."
                )
        weight = [parse(settings.weight, known)] if settings.weight else []
        inputs, key = names_in(*trees, *of_targets, *weight), settings.key
    several = list(targets) if targets[1:] else []
    return Columns(
        targets[0], [*features], inputs, [*time], key, settings.timed, [], settings.weight, several
    )
