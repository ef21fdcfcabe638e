"""Every option, once: its name, default, help and parser. The command line and the config file
are both built from these classes."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import Any

from online_lr.settings.values import (
    Span,
    addresses,
    condition,
    counting,
    duration,
    encoding,
    fraction,
    has_duration,
    names,
    one_of,
    path,
    penalty,
    port,
    positive,
    separator,
    span,
    switch,
    whole,
    whole_span,
    wholes,
)
from online_lr.utils.errors import UsageError, suggest

LEARNERS = {
    "sgd": "tunes itself",
    "lms": "is the textbook rule",
    "rls": "is exact least squares",
}
"""Each is a module in `learners`."""


def option(
    default: Any, parse: Callable[[str], Any], value: str, help: str, repeats: bool = False
) -> Any:
    metadata = {"parse": parse, "value": value, "help": help, "repeats": repeats}
    return field(default=default, metadata=metadata)


def flag(default: bool, help: str) -> Any:
    return option(default, switch, "", help)


def choice(default: str | None, choices: str, help: str) -> Any:
    return option(default, one_of(*choices.split("|")), choices, help)


@dataclass(frozen=True)
class Task:
    """What to predict from what."""

    target: str = option(
        "", str.strip, "COL", "the column to predict, or an expression; or several, as A,B"
    )
    features: tuple[str, ...] = option(
        (), names, "A,B", "columns, or expressions like lag(x,1) (default: other numeric columns)"
    )
    time: tuple[str, ...] = option((), names, "COL", "the record's time, or DATE,TIME columns")
    key: str | None = option(None, str.strip, "COL", "keep a model for each value of this column")
    where: tuple[str, ...] = option(
        (),
        condition,
        "FIELD=VALUE",
        "keep only matching records, or with != the others; repeatable",
        repeats=True,
    )
    horizon: Span | None = option(None, whole_span, "N", "forecast N records, or 5m, ahead")
    max_gap: Span | None = option(
        None,
        duration,
        "TIME",
        "drop a label that comes this much too late (default: the horizon; 7d for daily data)",
    )
    join: str | None = option(
        None, str.strip, "COL", "make a column of each symbol in COL, holding its latest price"
    )
    price: str = option("price", str.strip, "COL", "the column that --join takes prices from")
    max_age: Span | None = option(
        None, duration, "TIME", "the oldest price that --join uses (default: 1m, or one bar)"
    )
    bar: Span | None = option(None, duration, "TIME", "sample the joined prices into bars")


@dataclass(frozen=True)
class Learning:
    """How to learn."""

    learner: str = choice("sgd", "|".join(LEARNERS), "; ".join(map(" ".join, LEARNERS.items())))
    learning_rate: float | None = option(
        None, positive, "RATE", "the step of lms (default: 0.01), or of an iterative refit"
    )
    half_life: Span | None = option(None, span, "N", "halve a weight after N records, or after 1h")
    window: Span | None = option(
        None, whole_span, "N", "fit only the last N records, or the last 1h"
    )
    ridge: float = option(
        0.0, penalty, "LAMBDA", "add LAMBDA/2 times the squared slopes to the cost"
    )
    weight: str | None = option(None, str.strip, "COL", "each record's weight, or an expression")
    intercept: bool = flag(True, "fit no intercept")
    guard: bool = flag(True, "learn from absurd ticks and stuck feeds too")
    coverage: float = option(0.9, fraction, "P", "the fraction of targets that the interval holds")


@dataclass(frozen=True)
class Form:
    """How the feed is written, where its head leaves doubt."""

    columns: tuple[str, ...] = option((), names, "A,B", "the names of a table with no header")
    separator: str | None = option(None, separator, "CHAR", "the character between fields")
    decimal: str | None = choice(None, "point|comma", "the decimal mark")
    dates: str | None = choice(None, "day-first|month-first", "how to read 01/02/2024")
    time_unit: str | None = choice(None, "s|ms|us|ns", "the unit of times that are numbers")
    missing: tuple[str, ...] = option((), names, "A,B", "more spellings of a missing value")
    records: str | None = option(
        None, str.strip, "PATH", "the array in a JSON message whose items are the records, or none"
    )
    order: str | None = choice(
        None, "oldest-first|newest-first|time", "how the file is sorted; or sort it by time"
    )
    encoding: str | None = option(None, encoding, "NAME", "the text encoding (default: utf-8)")
    sheet: str | None = option(
        None, str, "NAME", "the sheet of a workbook (default: the first table)"
    )
    table: int | None = option(None, counting, "N", "which of the tables in one file")


@dataclass(frozen=True)
class Checks:
    """Bad input."""

    rejects: str | None = option(None, path, "FILE", "keep every bad record here, with its cause")
    strict: bool = flag(False, "stop at the first bad record")
    lenient: bool = flag(False, "go on even if the input seems not to fit the options")
    max_keys: int = option(100_000, whole, "N", "stop rather than keep more models than this")


@dataclass(frozen=True)
class Saving:
    """Checkpoints."""

    state: str | None = option(None, path, "DIR", "checkpoint there, and resume from there")
    checkpoint_every: Span = option(
        Span(micros=5 * 10**6), whole_span, "N", "a count of records, or a duration"
    )
    fresh: bool = flag(False, "start a new model, whatever the state holds")
    amend: bool = flag(False, "carry the saved model on under changed settings")
    new_source: bool = flag(False, "carry the model on to another source, or past lost records")


@dataclass(frozen=True)
class Expiring:
    """Keys that come and go."""

    expire: Span | None = option(
        None, duration, "TIME", "drop the model of a key that has been silent for so long"
    )


@dataclass(frozen=True)
class Output:
    """Predictions."""

    output: str | None = option(
        None, path, "FILE", "write them as .csv, .jsonl or .parquet; - is stdout"
    )
    theta: bool = flag(False, "add the θ that made each prediction")


@dataclass(frozen=True)
class Live:
    """Live feeds."""

    start: str = option(
        "earliest", str.strip, "WHERE", "earliest, latest or (Kafka) a time; for a new source only"
    )
    output_topic: str | None = option(None, str.strip, "TOPIC", "send predictions to this topic")


@dataclass(frozen=True)
class Serving:
    """HTTP (beyond loopback, --serve needs a token in $ONLINE_LR_TOKEN)."""

    serve: int | None = option(None, port, "PORT", "serve a page and an API; 0 picks a free port")
    serve_host: str = option("127.0.0.1", str.strip, "HOST", "the address for --serve")
    metrics_port: int | None = option(None, port, "PORT", "serve only the metrics and the probes")
    metrics_host: str = option("127.0.0.1", str.strip, "HOST", "the address for --metrics-port")


@dataclass(frozen=True)
class Logging:
    """Messages on standard error."""

    log_format: str = choice("text", "text|json", "json writes an object on each line")


@dataclass(frozen=True)
class Brokers:
    """Kafka connection (passwords come from $KAFKA_PASSWORD and $KAFKA_KEY_PASSWORD)."""

    brokers: tuple[str, ...] = option((), addresses, "HOST:PORT", "one or more brokers")
    kafka_config: str | None = option(None, path, "FILE", "a client.properties to connect with")
    tls: bool = flag(False, "connect with TLS")
    tls_ca: str | None = option(None, path, "FILE", "trust this authority; implies --tls")
    tls_cert: str | None = option(None, path, "FILE", "a client certificate; implies --tls")
    tls_key: str | None = option(None, path, "FILE", "that certificate's private key")
    sasl: str | None = choice(
        None, "PLAIN|SCRAM-SHA-256|SCRAM-SHA-512|OAUTHBEARER|AWS_MSK_IAM", "how to log in"
    )
    username: str | None = option(None, str, "NAME", "the SASL user (default: $KAFKA_USERNAME)")
    token_url: str | None = option(None, str.strip, "URL", "where OAUTHBEARER gets its tokens")
    token_scope: str | None = option(None, str.strip, "SCOPE", "what it asks for there")


@dataclass(frozen=True)
class Schemas:
    """Avro, Protobuf and JSON Schema (log in with $SCHEMA_REGISTRY_USERNAME and _PASSWORD)."""

    schema_registry: str | None = option(None, str.strip, "URL", "for messages with a schema's id")
    registry_ca: str | None = option(None, path, "FILE", "trust this authority for the registry")
    schema: str | None = option(None, path, "FILE", "a .avsc or .proto, for messages with no id")


@dataclass(frozen=True)
class Topic:
    """Reading a topic."""

    partitions: tuple[int, ...] = option((), wholes, "0,1", "only these (default: all)")
    stop_at_end: bool = flag(False, "stop at the offsets that were last at start")
    mirror_group: str | None = option(
        None, str.strip, "NAME", "copy checkpointed offsets to this group, for lag dashboards"
    )


@dataclass(frozen=True)
class Group:
    """Consumer groups."""

    group: str | None = option(None, str.strip, "NAME", "share work and state in this group")
    session_timeout: Span = option(
        Span(micros=10**7), duration, "TIME", "how long until a silent worker counts as dead"
    )


@dataclass(frozen=True)
class Fitting:
    """The offline fit."""

    method: str = choice("exact", "exact|batch-gd|sgd", "how to minimise the cost")
    max_iterations: int | None = option(None, whole, "N", "the most steps or epochs to take")


@dataclass(frozen=True)
class Comparing:
    """The offline rivals."""

    refit_every: Span = option(
        Span(100), whole_span, "N", "how often the one that runs now and then is refitted, as 1d"
    )


@dataclass(frozen=True)
class Settings(
    Task,
    Learning,
    Form,
    Checks,
    Saving,
    Expiring,
    Output,
    Live,
    Serving,
    Logging,
    Brokers,
    Schemas,
    Topic,
    Group,
    Fitting,
    Comparing,
):
    """A whole run."""

    given: frozenset[str] = frozenset()
    """The options that were asked for, even if at their defaults."""

    def __post_init__(self) -> None:
        for name, other in (_NEEDS | (_NEEDS_WITH_TARGET if self.target else {})).items():
            if self.asks_for(name) and getattr(self, other) in (None, ()):
                raise UsageError(f"{spell(name)} needs {spell(other)}.")
        if self.max_iterations is not None and self.method == "exact":
            raise UsageError("--max-iterations is for the methods batch-gd and sgd.")
        if self.max_gap and self.target and not (self.horizon and self.horizon.micros):
            raise UsageError("--max-gap needs a --horizon that is a duration, such as 5m.")
        if self.join and self.key:
            raise UsageError(
                "--join makes one model out of many symbols, so it cannot go with --key."
            )
        if self.window and self.half_life:
            raise UsageError("--window and --half-life are two ways to forget. Choose one.")
        if self.amend and self.fresh:
            raise UsageError(
                "--amend carries a model on, and --fresh starts a new one. Choose one."
            )
        if len(self.time) > 2:
            raise UsageError("--time takes one column, or two: a date and a time of day.")

    def asks_for(self, name: str) -> bool:
        """Whether the user has set an option to something else than its default."""
        return name in self.given and getattr(self, name) != getattr(Settings, name)

    @property
    def timed(self) -> bool:
        spans = self.horizon, self.half_life, self.window, self.refit_every
        expressions = self.expressions
        return bool(
            self.join or any(s and s.micros for s in spans) or any(map(has_duration, expressions))
        )

    @property
    def expressions(self) -> tuple[str, ...]:
        return self.target, *self.features, self.weight or ""


def names_of(*groups: type) -> tuple[str, ...]:
    return tuple(each.name for group in groups for each in fields(group))


_NEEDS = {"tls_key": "tls_cert", "session_timeout": "group", "metrics_host": "metrics_port"}
_NEEDS |= dict.fromkeys(
    ("output_topic", "group", *names_of(Brokers)[1:], *names_of(Schemas)), "brokers"
)
_NEEDS |= {"registry_ca": "schema_registry", "token_scope": "token_url", "serve_host": "serve"}
"""Options that would do nothing without another."""
_NEEDS_WITH_TARGET = dict.fromkeys(("bar", "max_age", "price"), "join") | {"expire": "key"}
"""With no target, the other may yet come from a checkpoint."""

OPTIONS = {each.name: each for each in fields(Settings) if each.metadata}
MODEL_OPTIONS = names_of(Task, Learning)
"""The options that make a model what it is."""
FORM_OPTIONS = names_of(Form)
SAVED_OPTIONS = MODEL_OPTIONS + FORM_OPTIONS
LISTED = ("learner", "half_life", "window", "ridge", "learning_rate")
"""Those of which `compare` takes a list."""


def spell(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse(name: str, given: str | Sequence[str]) -> Any:
    """An option's value from its text, or its list of items. A `ValueError` says what is wrong."""
    read, is_text = OPTIONS[name].metadata["parse"], isinstance(given, str)
    items = [given] if isinstance(given, str) else given
    if OPTIONS[name].metadata["repeats"]:
        return tuple(sorted(set(map(read, items))))
    if read is names and not is_text:  # An item is one name, even if it has a comma.
        return tuple(item.strip() for item in items if item.strip())
    if name == "target" and not is_text:
        return ",".join(
            f"`{item}`" if names(item)[1:] and items[1:] else item.strip() for item in items
        )
    if len(items) != 1 and not isinstance(getattr(Settings, name), tuple):
        raise ValueError("expected one value, not a list")
    return read(",".join(items)) if items else ()


def take_lists(given: dict[str, Any]) -> dict[str, list[Any]]:
    """Take the `LISTED` options that have several values out of `given`, and parse the others in
    place. In a list, `none` is the default."""
    lists = {}
    for name in [name for name in LISTED if given.get(name) is not None]:
        text = each if isinstance(each := _as_text(given.pop(name)), str) else ",".join(each)
        try:
            found = [
                getattr(Settings, name) if i.lower() == "none" else parse(name, i)
                for i in names(text)
            ]
        except ValueError as cause:
            raise UsageError(f"{spell(name)} {text}: {cause}.") from None
        if len(values := list(dict.fromkeys(found))) > 1:
            lists[name] = values
        else:
            given[name] = values[0]
    return lists


def completed(given: dict[str, Any]) -> dict[str, Any]:
    """With the addresses that a `--kafka-config` holds, unless they are given."""
    if not given.get("kafka_config"):
        return given
    from online_lr.settings.properties import addresses_in

    return addresses_in(given["kafka_config"]) | given


def from_python(given: Mapping[str, Any], allowed: Collection[str] = OPTIONS) -> Settings:
    chosen = {}
    for name, value in given.items():
        if name not in allowed:
            raise UsageError(f"There is no option {name} here. {suggest(name, allowed, 60)}")
        if value is not None:
            try:
                chosen[name] = parse(name, _as_text(value))
            except ValueError as cause:
                raise UsageError(f"{name}={value!r}: {cause}") from None
    chosen = completed(chosen)
    return Settings(**chosen, given=frozenset(chosen))


def _as_text(value: Any) -> str | list[str]:
    if isinstance(value, timedelta):
        return f"{value / timedelta(milliseconds=1):f}ms"
    if isinstance(value, dict):
        return [f"{field}={each}" for field, each in value.items()]
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return [str(_as_text(each)) for each in value] if is_list else str(value)


def describe(name: str, value: Any) -> str:
    """An option as it would be typed."""
    if isinstance(value, bool):
        return f"the {name}" if value else spell("no_" + name)
    if value is None or value == ():
        return f"no {spell(name)}"
    return f"{spell(name)} {','.join(value) if isinstance(value, tuple) else value}"
