"""The commands and their options. Nothing heavy is imported here, so `--help` is instant."""

import argparse
import re
from dataclasses import MISSING, fields
from typing import Any, NoReturn

from online_lr import __version__
from online_lr import settings as s
from online_lr.errors import Mistake, suggest

_READING = (s.Task, s.Learning, s.Form, s.Checks)
_ONLINE = (*_READING, s.Saving, s.Output)
_KAFKA = (*_ONLINE, s.Live, s.Brokers, s.Topic, s.Group)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if wrong := re.search(r"invalid choice: '(.*?)' \(choose from (.*)\)", message):
            message = (
                f"There is no {wrong[1]!r}. {suggest(wrong[1], re.findall(r'[a-z]+', wrong[2]))}"
            )
        raise Mistake(f"{message[0].upper()}{message[1:].rstrip('.')} (see {self.prog} --help).")


def _add(parser: argparse.ArgumentParser, *groups: type, without: tuple[str, ...] = ()) -> None:
    for group in groups:
        section = parser.add_argument_group(str(group.__doc__).rstrip("."))
        for option in (each for each in fields(group) if each.name not in without):
            meta, default = option.metadata, option.default
            common: dict[str, Any] = {"dest": option.name, "default": argparse.SUPPRESS}
            if isinstance(default, bool):
                for value, name in ((True, option.name), (False, f"no_{option.name}")):
                    text = argparse.SUPPRESS if value == default else meta["help"]
                    section.add_argument(
                        s.spell(name), action="append_const", const=str(value), help=text, **common
                    )
            else:
                shown = f" (default: {default})" if default and default is not MISSING else ""
                section.add_argument(
                    s.spell(option.name),
                    action="append",
                    metavar=meta["value"],
                    help=meta["help"] + shown,
                    **common,
                )


def build() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    main = _Parser(
        prog="online-lr",
        description="A linear regressor that learns from a live price feed.",
        epilog="Start with `online-lr demo`. Each command has its own --help.",
    )
    main.add_argument("--version", action="version", version=f"online-lr {__version__}")
    choices = main.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    commands: dict[str, argparse.ArgumentParser] = {}

    def command(name: str, usage: str, job: str) -> argparse.ArgumentParser:
        made = choices.add_parser(
            name,
            help=job,
            description=f"{job[0].upper()}{job[1:]}.",
            usage=f"online-lr {name} {usage}[options]",
            allow_abbrev=False,
        )
        made.prog = f"online-lr {name}"
        made.add_argument("--json", action="store_true", help="print the result as one JSON object")
        commands[name] = made
        return made

    files: dict[str, Any] = {
        "nargs": "+",
        "metavar": "FILE",
        "help": "CSV, JSON, Parquet or Excel; - is stdin",
    }
    state_help = "a state folder, or one checkpoint file"

    _add(command("demo", "", "learn from bundled exchange rates"), s.Learning, s.Saving, s.Output)

    run = command("run", "[CONFIG] ", "do what config.yaml says; options override it")
    run.add_argument("config", nargs="?", default="config.yaml", metavar="CONFIG")
    _add(run, *_KAFKA)

    replay = command("replay", "FILE... ", "learn from files, and stop at their end")
    replay.add_argument("inputs", **files)
    _add(replay, *_ONLINE)

    tail = command("tail", "FILE ", "learn from a file as it grows")
    tail.add_argument("inputs", nargs=1, metavar="FILE")
    _add(tail, *_ONLINE, s.Live, s.Brokers, without=("order", "sheet"))

    kafka = command("kafka", "TOPIC --brokers HOST:PORT ", "learn from a Kafka topic")
    kafka.add_argument("inputs", nargs=1, metavar="TOPIC")
    _add(kafka, *_KAFKA, without=("order", "sheet"))

    publish = command(
        "publish", "FILE TOPIC --brokers HOST:PORT ", "send a file's records to a topic"
    )
    publish.add_argument("file", metavar="FILE")
    publish.add_argument("topic", metavar="TOPIC", help="created if there is none")
    publish.add_argument(
        "--rate", type=s.positive, metavar="N", help="records a second (default: no limit)"
    )
    publish.add_argument(
        "--key",
        action="append",
        default=argparse.SUPPRESS,
        metavar="COL",
        help="the column for each message's key",
    )
    publish.add_argument(
        "--partition-count",
        type=s.whole,
        default=1,
        metavar="N",
        help="for a new topic (default: 1)",
    )
    _add(publish, s.Form, s.Brokers)

    offline = files | {"help": files["help"] + "; with --brokers, a topic"}
    refit = command("refit", "FILE... ", "fit offline by least squares")
    refit.add_argument("inputs", **offline)
    refit.add_argument(
        "--guard",
        action="append_const",
        const="true",
        default=argparse.SUPPRESS,
        help="leave out what the guard would hold back",
    )
    refit.add_argument(
        "--no-guard",
        action="append_const",
        const="false",
        dest="guard",
        default=argparse.SUPPRESS,
        help=argparse.SUPPRESS,
    )
    _add(
        refit,
        s.Fitting,
        *_READING,
        s.Saving,
        s.Brokers,
        without=("learner", "guard", "coverage", "checkpoint_every", "new_source"),
    )

    compare = command("compare", "FILE... ", "set the online model against offline ones")
    compare.add_argument("inputs", **offline)
    compare.add_argument("--report", metavar="FILE.html", help="write a page of charts")
    compare.add_argument(
        "--river", action="store_true", help="add river's own regressor as a challenger"
    )
    _add(compare, *_READING, s.Output, s.Brokers)

    inspect = command("inspect", "STATE ", "show a checkpoint")
    inspect.add_argument("path", nargs="?", metavar="STATE", help=state_help)
    inspect.add_argument(
        "--at", type=s.whole, metavar="N", help="checkpoint N rather than the newest"
    )
    inspect.add_argument(
        "--history", action="store_true", help="list and plot the kept checkpoints"
    )
    inspect.add_argument(
        "--save", metavar="FILE", help="write what is shown as one checkpoint file"
    )
    _add(inspect, s.Group, s.Brokers, without=("session_timeout",))

    diff = command("diff", "[STATE] A B ", "show what changed between two checkpoints")
    diff.add_argument(
        "which", nargs="+", metavar="A B", help="two files or folders, or a folder and two numbers"
    )
    diff.add_argument(
        "--state", dest="folder", metavar="DIR", help="the folder in which A and B are numbers"
    )

    rollback = command("rollback", "STATE --to N ", "make an earlier checkpoint current")
    rollback.add_argument("path", metavar="STATE")
    rollback.add_argument(
        "--to", type=s.whole, required=True, metavar="N", help="see inspect --history"
    )
    rollback.add_argument(
        "--skip", action="store_true", help="go on from where the feed stood (default: re-read it)"
    )

    predict = command("predict", "STATE FILE... ", "predict without learning")
    predict.add_argument(
        "inputs",
        nargs="+",
        metavar="STATE FILE",
        help=f"{state_help} (none with --group), and files",
    )
    predict.add_argument(
        "--carry-on",
        action="store_true",
        help="the file follows the learned feed, so lags reach back into it",
    )
    _add(predict, s.Output, s.Form, s.Checks, s.Group, s.Brokers, without=("session_timeout",))
    return main, commands


def parse(words: list[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The command's own arguments, and the settings that were given."""
    main, commands = build()
    if not words or words[0] not in commands:
        main.parse_args(words or ["--help"])
        main.error("name a command first")
    parser = commands[words[0]]
    arguments, unknown = parser.parse_known_intermixed_args(
        words[1:], argparse.Namespace(command=words[0])
    )
    if unknown:
        known = re.findall(r"--[a-z-]+", parser.format_help())
        name = unknown[0].partition("=")[0]
        hint = (
            suggest(name, known, 60)
            if name.startswith("-")
            else "Separate names by commas, and quote spaces."
        )
        raise Mistake(f"{parser.prog} does not take {name!r}. {hint}")
    given = {}
    for option in fields(s.Settings):
        if texts := getattr(arguments, option.name, None):
            lists = isinstance(option.default, tuple)
            try:
                given[option.name] = s.parse(option.name, texts if lists else texts[-1:])
            except ValueError as cause:
                raise Mistake(f"{s.spell(option.name)} {texts[-1]}: {cause}.") from None
    return arguments, given
