"""Between a comparison and a live model: judging a saved one, and the command for a new one."""

import logging
import re
import shlex
from dataclasses import replace
from pathlib import Path

from online_lr.batch.compare.grid import as_typed
from online_lr.checkpoint import resume
from online_lr.checkpoint.contents import Checkpoint
from online_lr.inputs.sources import SOURCES, Input
from online_lr.schema.results import Compared
from online_lr.settings import Settings
from online_lr.settings.options import FORM_OPTIONS, Brokers, Schemas, names_of
from online_lr.utils.errors import UsageError

log = logging.getLogger(__name__)

_TAILED = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".log", "")


def as_learned(saved: Checkpoint, source: Input, settings: Settings) -> tuple[Input, Settings]:
    """The model's own settings, and its own feed unless another is named."""
    settings = replace(resume.inherit(settings, saved.settings), group=None)
    resume.refuse_changes(settings, saved, "To try others, leave out --state.")
    match saved.position:
        case _ if source.names:
            return source, settings
        case {"topic": topics} if settings.brokers:
            return Input("kafka", (topics,)), settings
        case {"topic": topics}:
            raise UsageError(f"The model has learned from the topic {topics}. Give --brokers.")
        case {"files": files} if all(each["path"] != "-" for each in files):
            return Input("replay", tuple(dict.fromkeys(each["path"] for each in files))), settings
    raise UsageError("The model does not say which file it has learned from. Name one.")


def say_how_alike(saved: Checkpoint, result: Compared) -> None:
    """Its predictions are not kept, so they were made again."""
    own = saved.result()
    thetas = [[(m.key, m.intercept, m.coefficients) for m in each.models] for each in (own, result)]
    if thetas[0] == thetas[1]:
        log.info("Learning this feed again gives the saved model's θ, to the bit.")
    elif own.records != result.records:
        log.info(
            "The saved model has read %s records. Its settings are judged on all %s of this feed.",
            f"{own.records:,}",
            f"{result.records:,}",
        )
    else:
        log.warning(
            "The saved model has another θ, as it would after --amend or a refit. "
            "This judges its settings, learning from the start of the feed."
        )


def command(source: Input, settings: Settings) -> str:
    """That reads this source live. It has none of the model's options yet."""
    names = [name for name in FORM_OPTIONS if name not in SOURCES["replay"].options]
    if source.kind == "kafka":
        settings = replace(
            settings,
            schema_registry=_without_secrets(settings.schema_registry),
            token_url=_without_secrets(settings.token_url),
        )
        words, names = ["kafka", *source.names], [*names, *names_of(Brokers, Schemas)]
    else:
        can_be_tailed = source.files and Path(source.names[-1]).suffix.lower() in _TAILED
        words = ["tail", source.names[-1] if can_be_tailed else "FEED"]
    return f"{shlex.join(words)} {as_typed(settings, names)}".strip()


def _without_secrets(urls: str | None) -> str | None:
    """An address may hold a login, or a key in its query."""
    return urls and re.sub(r"(?<=://)[^/]*@|\?[^,]*", "", urls)
