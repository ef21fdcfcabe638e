"""Write docs/options.md from the command line's own tables: python -m tools.reference"""

import argparse
import textwrap
from pathlib import Path

from online_lr.cli.parser import COMMANDS, parser_of
from online_lr.settings import Settings

PAGE = Path(__file__).parents[1] / "docs" / "options.md"
_HEAD = """# Options

`online-lr COMMAND --help` prints the same for one command. [Commands](commands.md) has the rules
that all options share. `make docs` writes this page from the code.
"""
_OWN = "Of single commands"


def page() -> str:
    titles = [*(str(group.__doc__).rstrip(".") for group in Settings.__bases__), _OWN]
    sections: dict[str, dict[tuple[str, str], list[str]]] = {title: {} for title in titles}
    for command in (usage.split()[0] for usage in COMMANDS):
        for group in parser_of([command])._action_groups:
            title = _OWN if group.title == "options" else str(group.title)
            for action in group._group_actions:
                if (
                    action.option_strings
                    and action.dest != "help"
                    and action.help != argparse.SUPPRESS
                ):
                    sections[title].setdefault(_cells(action), []).append(command)
    return "\n".join([_HEAD, *(_table(*each) for each in sections.items())])


def _cells(action: argparse.Action) -> tuple[str, str]:
    value = action.metavar or "|".join(action.choices or ())
    option, meaning = f"{action.option_strings[0]} {value}".strip(), str(action.help)
    return f"`{option}`".replace("|", r"\|"), meaning


def _table(title: str, rows: dict[tuple[str, str], list[str]]) -> str:
    """It names once the commands that take most of its options, and then only the exceptions."""
    takers = list(rows.values())
    usual = [] if title == _OWN else max(takers, key=takers.count)
    heading, _, note = title.removesuffix(")").partition(" (")
    said = f"For {_named(usual)}." * bool(usual) + f" {note[:1].upper()}{note[1:]}." * bool(note)
    lines = [
        f"## {heading}",
        "",
        *[textwrap.fill(said, 100), ""] * bool(said),
        "| Option | Meaning |",
        "|---|---|",
    ]
    for (option, meaning), commands in rows.items():
        more, fewer = (
            [c for c in commands if c not in usual],
            [c for c in usual if c not in commands],
        )
        meaning += f". {'Also for' if usual else 'For'} {_named(more)}" * bool(more)
        lines.append(f"| {option} | {meaning}" + f". Not for {_named(fewer)}" * bool(fewer) + " |")
    return "\n".join([*lines, ""])


def _named(commands: list[str]) -> str:
    return (
        "all commands" if len(commands) == len(COMMANDS) else ", ".join(f"`{c}`" for c in commands)
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
