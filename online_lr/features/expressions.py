"""Parse `ret(close)` or `(bid + ask) / 2` into a tree. Nothing is ever evaluated as Python."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from online_lr.errors import Mistake, shorten, suggest
from online_lr.flow import Columns, fold

MAX_LENGTH = 500
MAX_DIFFERENCES = 12
"""Each nested one doubles the tree."""
MAX_LAG = 100_000

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_PLAIN = ("log", "sqrt", "abs")
_WINDOWED = ("lag", "diff", "ret", "ema")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple["Expression", ...]
    n: int = 0
    """The window of `lag` and `ema`."""


Expression: TypeAlias = str | float | Call
"""A column's name, a constant, or an operation."""


def parse(text: str, columns: Sequence[str] | None) -> Expression:
    """Read an expression in which the names of `columns` stand for themselves, however odd.

    With no columns, names are symbols such as BTC-USD, and arithmetic needs spaces around it.
    """
    if columns and (text in columns or fold(text) in map(fold, columns)):
        return text
    if len(text) > MAX_LENGTH:
        raise Mistake(f"{shorten(text, 40)!r} is over the limit of {MAX_LENGTH} characters.")
    names: list[str] = []

    def stand_in(match: re.Match[str]) -> str:
        if not (name := match["quoted"] or match["column"] or match["word"]):
            return match[0]
        names.append(name)
        return f" _{len(names) - 1} "

    if len(re.findall(r"(?i)\b(?:diff|ret)\s*\(", text)) > MAX_DIFFERENCES:
        raise Mistake(f"{shorten(text, 40)!r} has more than {MAX_DIFFERENCES} of diff and ret.")
    try:
        code = _tokens(text, columns).sub(stand_in, text).replace("^", "**").strip()
        tree = _convert(ast.parse(code, mode="eval").body, names)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        if re.search(r"\w\(", text):
            cause = error if isinstance(error, Mistake) else "It is not a well-formed expression."
            raise Mistake(f"Cannot read {text!r}. {cause}") from None
        return text
    return tree if names else text


def parse_columns(columns: Columns, joined: bool) -> tuple[list[Expression], Expression]:
    """A run's features and its target. In a join, their names are symbols."""
    known = None if joined else columns.inputs
    return [parse(text, known) for text in columns.features], parse(columns.target, known)


def _tokens(text: str, columns: Sequence[str] | None) -> re.Pattern[str]:
    """A pattern for the names in `text`, and for the functions and numbers that are no names."""
    present = [c for c in columns or () if c and c.casefold() in text.casefold()]
    known = sorted((c for c in present if not re.fullmatch(_NUMBER, c)), key=len, reverse=True)
    column = "|".join(map(re.escape, known)) or "(?!)"
    joint = r"\." if columns else "[-/.:]"
    return re.compile(
        rf"`(?P<quoted>[^`]+)`|(?P<column>{column})(?![\w.(])"
        rf"|\w+\s*(?=\()|{_NUMBER}(?!\w|{joint}\w)|(?P<word>\w+(?:{joint}\w+)*)",
        re.IGNORECASE,
    )


def _convert(node: ast.expr, names: list[str]) -> Expression:
    match node:
        case ast.Name(id=name) if re.fullmatch(r"_\d+", name) and int(name[1:]) < len(names):
            return names[int(name[1:])]
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
            return float(number)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return Call("*", (-1.0, _convert(operand, names)))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return Call(_OPERATORS[type(op)], (_convert(left, names), _convert(right, names)))
        case ast.Call(func=ast.Name(id=name), args=[first, *rest], keywords=[]):
            return _call(name.lower(), _convert(first, names), [_convert(r, names) for r in rest])
    raise SyntaxError


def _call(function: str, x: Expression, rest: list[Expression]) -> Expression:
    if function in _PLAIN:
        if rest:
            raise Mistake(f"{function} takes one argument.")
        return Call(function, (x,))
    if function not in _WINDOWED:
        raise Mistake(f"There is no function {function!r}. {suggest(function, _PLAIN + _WINDOWED)}")
    n = rest[0] if len(rest) == 1 else 1.0 if not rest and function != "ema" else None
    if not isinstance(n, float) or n % 1 or not 1 <= n <= MAX_LAG:
        raise Mistake(f"In {function}(x, n), n is a whole number from 1 to {MAX_LAG:,}.")
    if function in ("lag", "ema"):
        return Call(function, (x,), int(n))
    before = Call("lag", (x,), int(n))
    if function == "diff":
        return Call("-", (x, before))
    return Call("-", (Call("/", (x, before)), 1.0))


def walk(*expressions: Expression, into_lags: bool = True) -> Iterator[Expression]:
    """Every distinct part of the expressions, each after its own parts."""
    seen: set[Expression] = set()

    def visit(expression: Expression) -> Iterator[Expression]:
        if expression not in seen:
            seen.add(expression)
            if isinstance(expression, Call) and (into_lags or expression.function != "lag"):
                for argument in expression.arguments:
                    yield from visit(argument)
            yield expression

    for expression in expressions:
        yield from visit(expression)


def names_in(*expressions: Expression, into_lags: bool = True) -> list[str]:
    return [part for part in walk(*expressions, into_lags=into_lags) if isinstance(part, str)]


def change_over(expression: Expression) -> int:
    """For a `diff` or a `ret`, scaled or not, over how many records it is. Otherwise 0."""
    match expression:
        case Call("-", (x, Call("lag", (before,), n))) if x == before:
            return n
        case Call("-", (Call("/", (x, Call("lag", (before,), n))), 1.0)) if x == before:
            return n
        case Call("log", (Call("/", (x, Call("lag", (before,), n))),)) if x == before:
            return n
        case Call("*" | "/", (change, float())) | Call("*", (float(), change)):
            return change_over(change)
    return 0
