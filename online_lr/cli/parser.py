"""The commands and their options. Nothing heavy is imported here, so `--help` is instant."""

import argparse
import re
from dataclasses import Field, fields
from typing import Any, NoReturn

from online_lr import __version__
from online_lr.settings import options as o
from online_lr.settings.values import positive, whole
from online_lr.utils.errors import UsageError, suggest

type Parser = argparse.ArgumentParser

_READING = (o.Task, o.Learning, o.Form, o.Checks)
_ONLINE = (*_READING, o.Saving, o.Expiring, o.Output, o.Serving)
_KAFKA = (*_ONLINE, o.Live, o.Brokers, o.Schemas, o.Topic, o.Group)
_SINGLE = (*o.MODEL_OPTIONS, "state", "output", "rejects", "output_topic", "group")
_FILES = "CSV, JSON, Parquet, Feather, Avro or Excel; - is stdin"
_FILES_OR_TOPIC = f"{_FILES}; with --brokers, topics"
_STATE = "a state folder, or one checkpoint file"

COMMANDS = {
    "demo": "learn from bundled exchange rates",
    "run [CONFIG]": "do what config.yaml says; options override it",
    "replay FILE...": "learn from files, and stop at their end",
    "tail FILE": "learn from a file as it grows",
    "kafka TOPIC... --brokers HOST:PORT": "learn from Kafka topics",
    "publish FILE TOPIC --brokers HOST:PORT": "send a file's records to a topic",
    "record URL FILE": "write a websocket's messages to a file, for tail",
    "refit FILE...": "fit offline by least squares",
    "compare FILE...": "set the online model against offline ones",
    "inspect STATE": "show a checkpoint",
    "diff [STATE] A B": "show what changed between two checkpoints",
    "rollback STATE --to N": "make an earlier checkpoint current",
    "forget STATE KEY...": "drop the models of these keys",
    "predict STATE FILE...": "predict without learning",
}


def _declare(command: str, parser: Parser) -> None:
    """Give a command its own arguments, and the groups of options that it takes."""
    add = parser.add_argument
    add("--json", action="store_true", help="print the result as one JSON object")
    if command in ("run", "replay", "tail", "kafka"):
        add(
            "--check", action="store_true", help="try the settings, source and state; write nothing"
        )
    match command:
        case "demo":
            add("--live", action="store_true", help="play them as a feed, and serve the page")
            _add(parser, o.Learning, o.Saving, o.Output, o.Serving)
        case "run":
            add("config", nargs="?", default="config.yaml", metavar="CONFIG")
            _add(parser, *_KAFKA)
        case "replay":
            add("inputs", nargs="+", metavar="FILE", help=_FILES)
            _add(parser, *_ONLINE)
        case "tail":
            add("inputs", nargs=1, metavar="FILE")
            _add(parser, *_ONLINE, o.Live, o.Brokers, without="order sheet table")
        case "kafka":
            add("inputs", nargs="+", metavar="TOPIC", help="in a name, * matches anything")
            _add(parser, *_KAFKA, without="order sheet table")
        case "publish":
            add("file", metavar="FILE")
            add("topic", metavar="TOPIC", help="created if there is none")
            add("--rate", type=positive, metavar="N", help="records a second (default: no limit)")
            add("--key", action="append", metavar="COL", help="the column for each message's key")
            add("--partition-count", type=whole, default=1, metavar="N", help="for a new topic")
            formats = ("json", "avro", "protobuf", "json-schema")
            add("--format", choices=formats, help="all but json need --schema-registry")
            _add(parser, o.Form, o.Brokers, o.Schemas, without="records")
        case "record":
            add("url", metavar="URL", help="ws:// or wss://")
            add("file", metavar="FILE", help="it gets a message on each line")
            add(
                "--send",
                action="append",
                default=[],
                metavar="TEXT",
                help="to subscribe; repeatable",
            )
            add("--header", action="append", default=[], metavar="NAME:VALUE", help="repeatable")
            add(
                "--ping", metavar="TEXT", help="send this every 20 seconds, where a server wants it"
            )
            add("--rotate-at", type=positive, default=100, metavar="MB", help="(default: 100)")
            add("--keep", type=whole, metavar="N", help="only so many old files (default: all)")
        case "refit":
            add("inputs", nargs="+", metavar="FILE", help=_FILES_OR_TOPIC)
            _add_switch(parser, "guard", False, "leave out what the guard would hold back")
            unused = "learner guard coverage checkpoint_every new_source amend"
            _add(parser, o.Fitting, *_READING, o.Saving, o.Brokers, o.Schemas, without=unused)
        case "compare":
            parser.epilog = f"These take lists, as 20,60,250: {', '.join(map(o.spell, o.LISTED))}."
            add("inputs", nargs="*", metavar="FILE", help=_FILES_OR_TOPIC)
            add("--state", dest="saved", metavar="STATE", help="judge that model, on its own feed")
            add("--report", metavar="FILE.html", help="write a page of charts")
            add("--river", action="store_true", help="add river's own regressor as a challenger")
            groups = (o.Comparing, *_READING, o.Output, o.Brokers, o.Schemas, o.Group)
            _add(parser, *groups, without="session_timeout")
        case "inspect":
            add("path", nargs="?", metavar="STATE", help=_STATE)
            add("--at", type=whole, metavar="N", help="checkpoint N rather than the newest")
            add("--history", action="store_true", help="list and plot the kept checkpoints")
            add("--save", metavar="FILE", help="write what is shown as one checkpoint file")
            add("--report", metavar="FILE.html", help="write the page of --serve as one file")
            _add(
                parser,
                o.Serving,
                o.Group,
                o.Brokers,
                without="session_timeout metrics_port metrics_host",
            )
        case "diff":
            add("which", nargs="+", metavar="A B", help="two files or folders, or two numbers")
            add("--state", dest="folder", metavar="DIR", help="the folder that has those numbers")
        case "rollback":
            add("path", metavar="STATE")
            add("--to", type=whole, required=True, metavar="N", help="see inspect --history")
            add("--skip", action="store_true", help="do not read the feed again from there")
        case "forget":
            add("words", nargs="+", metavar="STATE KEY", help="a state folder; none with --group")
            _add(parser, o.Group, o.Brokers, without="session_timeout")
        case "predict":
            add("inputs", nargs="+", metavar="STATE FILE", help=f"{_STATE}; none with --group")
            add("--carry-on", action="store_true", help="let lags reach back into the learned feed")
            _add(parser, o.Output, o.Form, o.Checks, o.Group, o.Brokers, without="session_timeout")
    _add(parser, o.Logging)


def _add(parser: Parser, *groups: type, without: str = "") -> None:
    """Each option is gathered as a list of texts, for `options.parse`."""
    for group in groups:
        section = parser.add_argument_group(str(group.__doc__).rstrip("."))
        for option in (each for each in fields(group) if each.name not in without.split()):
            name, default, meta = option.name, option.default, option.metadata
            if isinstance(default, bool):
                _add_switch(section, name, default, meta["help"])
            else:
                help = meta["help"] + (f" (default: {default})" if default else "")
                section.add_argument(
                    o.spell(name), action="append", metavar=meta["value"], help=help
                )


def _add_switch(section: Any, name: str, default: bool, help: str) -> None:
    """Both `--name` and `--no-name`. The help shows the one that changes something."""
    for value, option in {True: o.spell(name), False: o.spell(f"no_{name}")}.items():
        shown = argparse.SUPPRESS if value == default else help
        section.add_argument(option, dest=name, action="append_const", const=str(value), help=shown)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if wrong := re.search(r"invalid choice: '(.*?)'.* \(choose from (.*)\)", message):
            choices = re.findall("[a-z]+", wrong[2])
            message = f"There is no {wrong[1]!r}. {suggest(wrong[1], choices)}"
        raise UsageError(f"{message[0].upper()}{message[1:].rstrip('.')} (see {self.prog} --help).")


def parser_of(words: list[str]) -> Parser:
    """The parser of the command that `words` start with."""
    main = _Parser(
        prog="online-lr",
        description="A linear regressor that learns from a live price feed.",
        epilog="Start with `online-lr demo`. Each command has its own --help.",
    )
    main.add_argument("--version", action="version", version=f"online-lr {__version__}")
    choices = main.add_subparsers(metavar="COMMAND", title="commands")
    for usage, job in COMMANDS.items():
        name = usage.split()[0]
        texts = {"usage": f"online-lr {usage} [options]", "description": job[0].upper() + job[1:]}
        parser = choices.add_parser(name, help=job, allow_abbrev=False, **texts)  # type: ignore[arg-type]
        if words[:1] == [name]:
            _declare(name, parser)
            return parser
    main.parse_args(words or ["--help"])
    main.error("name a command first")


def parse(words: list[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The command's own arguments, and the settings that were given."""
    parser, arguments = parser_of(words), argparse.Namespace(command=words[0])
    if "--missing" in words[:-1]:  # Its value looks like an option.
        at = words.index("--missing")
        words = [*words[:at], "=".join(words[at : at + 2]), *words[at + 2 :]]
    if unknown := parser.parse_known_intermixed_args(words[1:], arguments)[1]:
        name, hint = unknown[0].partition("=")[0], "Separate names by commas, and quote spaces."
        if name.startswith("-"):
            hint = suggest(name, re.findall(r"--[a-z-]+", parser.format_help()), 60)
        raise UsageError(f"{parser.prog} does not take {name!r}. {hint}")
    given = {}
    for option in o.OPTIONS.values():
        if texts := getattr(arguments, option.name, None):
            try:
                is_listed = words[0] == "compare" and option.name in o.LISTED
                given[option.name] = texts if is_listed else _value(option, texts)
            except ValueError as cause:
                raise UsageError(f"{o.spell(option.name)} {texts[-1]}: {cause}.") from None
    arguments.lists = o.take_lists(given) if words[0] == "compare" else {}
    return arguments, given


def _value(option: Field[Any], texts: list[str]) -> Any:
    """Of an option that may have been given several times. Lists add up. Where a user could hope
    for two models or two files, a second value is refused. Elsewhere the last one counts."""
    if isinstance(option.default, tuple):
        return o.parse(option.name, texts if option.metadata["repeats"] else ",".join(texts))
    if option.name == "target":
        return ",".join(dict.fromkeys(map(str.strip, texts)))
    found = [o.parse(option.name, text) for text in texts]
    if option.name in _SINGLE and len(set(found)) > 1 and not isinstance(option.default, bool):
        raise ValueError(f"it takes one value, and is also given as {texts[0]}")
    return found[-1]
