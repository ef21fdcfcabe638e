"""Parse `ret(close)` or `(bid + ask) / 2` into a tree. Nothing is ever evaluated as Python."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from online_lr.features.functions import FUNCTIONS
from online_lr.schema.records import Columns, fold
from online_lr.settings import Settings
from online_lr.settings.values import Span, duration
from online_lr.settings.values import names as split_names
from online_lr.utils.errors import UsageError, shorten, suggest

MAX_LENGTH = 500
MAX_DIFFERENCES = 12
"""Each nested one doubles the tree."""
MAX_LAG = 100_000

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Expression, ...]
    n: Span | None = None
    """The length of its window, if it has one."""

    def __str__(self) -> str:
        """One spelling for all that mean the same. A window's state is saved under it."""
        parts = [f"`{each}`" if isinstance(each, str) else str(each) for each in self.arguments]
        if not self.function.isalpha():
            return f"({self.function.join(parts)})"
        return f"{self.function}({parts[0]}{f',{self.n}' if self.n else ''})"


type Expression = str | float | Call
"""A column's name, a constant, or an operation."""


class Formula:
    """A run's features and target, parsed. If they are `joined`, their names are symbols."""

    def __init__(self, columns: Columns, joined: bool) -> None:
        known = None if joined else dict.fromkeys(columns.inputs)
        self.features = [parse(text, known) for text in columns.features]
        self.target = parse(columns.target, known)
        self.weight = parse(columns.weight, known) if columns.weight else None
        self.needed = self.features if self.weight is None else [*self.features, self.weight]
        """What a record is of no use without."""
        self.calls = [part for part in walk(*self.needed, self.target) if isinstance(part, Call)]
        """Each after those that it needs."""
        self.lags = len({call.n for call in self.calls if call.function == "lag"})
        """How many distinct ones there are."""

    def place_of_target(self) -> int:
        """Among the features, or else the place after them."""
        spellings = [*self.features, self.target]
        if self.target not in self.features:  # A name may be spelled in another case.
            spellings = [fold(str(each)) for each in spellings]
        return spellings.index(spellings[-1])


def parse(text: str, columns: Collection[str] | None) -> Expression:
    """Read an expression in which the names of `columns` stand for themselves, however odd.

    With no columns, names are symbols such as BTC-USD, and arithmetic needs spaces around it.
    """
    if columns and (text in columns or fold(text) in map(fold, columns)):
        return text
    if len(text) > MAX_LENGTH:
        raise UsageError(f"{shorten(text, 40)!r} is over the limit of {MAX_LENGTH} characters.")
    names: dict[str, Expression] = {}

    def stand_in(match: re.Match[str]) -> str:
        if not (name := match["quoted"] or match["column"] or match["word"]):
            return match[0]
        names[f"_{len(names)}"] = name
        return f" _{len(names) - 1} "

    if len(re.findall(r"(?i)\b(?:diff|ret)\s*\(", text)) > MAX_DIFFERENCES:
        raise UsageError(f"{shorten(text, 40)!r} has more than {MAX_DIFFERENCES} of diff and ret.")
    try:
        code = _tokens(text, columns).sub(stand_in, text).replace("^", "**").strip()
        tree = _convert(ast.parse(code, mode="eval").body, names)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        if re.search(r"\w\(", text):
            cause = (
                error if isinstance(error, UsageError) else "It is not a well-formed expression."
            )
            raise UsageError(f"Cannot read {text!r}. {cause}") from None
        return text
    return tree if names else text


def targets_in(text: str, columns: Collection[str]) -> list[str]:
    """A `--target` may list several. The name of a column is one, even with a comma in it."""
    return [text] if fold(text) in map(fold, columns) else list(dict.fromkeys(split_names(text)))


def has_window(text: str) -> bool:
    """Whether an expression reaches into the past. It can tell before the columns are known."""
    called = re.findall(r"(\w+)\s*\(", re.sub("`[^`]*`", "", text).lower())
    return any(not FUNCTIONS[name].compute for name in called if name in FUNCTIONS)


def needs_order(settings: Settings) -> bool:
    """Whether a model looks back or ahead."""
    spans = settings.horizon or settings.window or settings.timed
    return bool(spans or any(map(has_window, settings.expressions)))


def _tokens(text: str, columns: Collection[str] | None) -> re.Pattern[str]:
    """A pattern for the names in `text`, and for the functions and numbers that are no names."""
    present = [c for c in columns or () if c and c.casefold() in text.casefold()]
    known = sorted((c for c in present if not re.fullmatch(_NUMBER, c)), key=len, reverse=True)
    column = "|".join(map(re.escape, known)) or "(?!)"
    joint = r"\." if columns else "[-/.:]"
    return re.compile(
        rf"`(?P<quoted>[^`]+)`|(?P<column>{column})(?![\w.(])"
        rf"|\w+\s*(?=\()|{_NUMBER}(?!\w|{joint}\w)|(?P<word>\w+(?:{joint}\w+)*)(?!\w*\s*\()",
        re.IGNORECASE,
    )


def _convert(node: ast.expr, names: Mapping[str, Expression]) -> Expression:
    match node:
        case ast.Name(id=name) if name in names:
            return names[name]
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
            return float(number)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return Call("*", (-1.0, _convert(operand, names)))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return Call(_OPERATORS[type(op)], (_convert(left, names), _convert(right, names)))
        case ast.Call(func=ast.Name(id=name), args=[first, *rest], keywords=[]):
            return _call(name.lower(), _convert(first, names), [_convert(r, names) for r in rest])
    raise SyntaxError


def _call(name: str, x: Expression, rest: list[Expression]) -> Expression:
    if not (function := FUNCTIONS.get(name)):
        known = filter(str.isalpha, FUNCTIONS)
        raise UsageError(f"There is no function {name!r}. {suggest(name, known)}")
    if function.compute:
        if rest:
            raise UsageError(f"{name} takes one argument.")
        return Call(name, (x,))
    n = rest[0] if len(rest) == 1 else None if rest else function.default_n
    if isinstance(n, str) and function.takes_duration:
        with suppress(ValueError):
            return Call(name, (x,), duration(n))
    least = 1 + (name in ("std", "zscore"))
    if not isinstance(n, int | float) or n % 1 or not least <= n <= MAX_LAG:
        also = ", or a duration such as 5m" * function.takes_duration
        raise UsageError(f"In {name}(x, n), n is a whole number from {least} to {MAX_LAG:,}{also}.")
    if function.stands_for:
        return _convert(ast.parse(function.stands_for, mode="eval").body, {"x": x, "n": float(n)})
    return Call(name, (x,), Span(int(n)))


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
