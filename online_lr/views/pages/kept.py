"""The page of a state's kept checkpoints. It only reads, and takes no lock."""

import shlex
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from online_lr.checkpoint.contents import Checkpoint
from online_lr.checkpoint.folder import Folder, read_file
from online_lr.inputs import sources
from online_lr.schema.results import MEAN, NO_CHANGE, ONLINE
from online_lr.settings.values import Span
from online_lr.utils.errors import RunError, UsageError
from online_lr.utils.threads import Rationed
from online_lr.views import words
from online_lr.views.pages import charts, document, parts
from online_lr.views.pages.parts import Address, ModelPage, Moment, Overview, Table, Tile

MOST_IN_A_FILE = 100
"""Models."""
MOST_SEEN = 50
"""States of a group, or of a lone file."""


class _Kept(NamedTuple):
    saved_at: datetime | None
    origin: str
    moment: Moment
    sheets: list[parts.Sheet]
    horizon: Span | None = None


class KeptPage:
    _note = ""

    def __init__(self, title: str) -> None:
        self._title, self._kept = title, dict[int, _Kept]()
        self._refreshed = Rationed(self._refresh, 1.0)

    def _refresh(self) -> dict[int, _Kept]:
        raise NotImplementedError

    def overview(self) -> Overview:
        kept = self._refreshed()
        sheets = next((each.sheets for each in reversed(kept.values()) if each.sheets), [])
        rows = [
            [str(n), f"{k.saved_at:%Y-%m-%d %H:%M:%S}", k.origin, f"{k.moment.counts['records']:,}"]
            if k.saved_at
            else [str(n), "damaged", "", ""]
            for n, k in reversed(kept.items())
        ]
        return Overview(
            ",".join(each.columns.target for each, *_ in sheets) or "online-lr",
            f"checkpoints of {self._title}",
            [each.moment for each in kept.values()],
            next(iter(parts.busiest(sheets)), None),
            [],
            [["checkpoint", "saved (UTC)", "by", "records"], *rows],
            self._note,
        )

    def table(self, at: int | None) -> Table:
        kept = self._kept.get(at or 0)
        return parts.table(kept.sheets if kept else [])

    def model(self, address: Address) -> ModelPage | None:
        models, details = {}, {}
        for number, kept in self._kept.items():
            if place := parts.find(kept.sheets, address):
                standings = kept.sheets[place[0]][0]
                models[number] = standings.model(place[1])
                details[str(number)] = parts.detail(
                    standings.columns.target, kept.horizon, models[number]
                )
        if not (models := {number: model for number, model in models.items() if model.learned}):
            return ModelPage(details, [], []) if details else None
        x, course = list(map(str, models)), list(models.values())
        terms = [{"(intercept)": model.intercept, **model.coefficients} for model in course]
        thetas = {name: [each.get(name, np.nan) for each in terms] for name in terms[-1]}
        fields = {
            NO_CHANGE: "recent_baseline_rmse",
            MEAN: "recent_mean_rmse",
            ONLINE: "recent_rmse",
        }
        rmse = {who: [getattr(model, name) for model in course] for who, name in fields.items()}
        errors = charts.errors(f"RMSE over the {words.RECENTLY}", "checkpoint", x, rmse)
        return ModelPage(details, [errors], charts.thetas("checkpoint", x, thetas))

    def as_file(self) -> str:
        """With all that the page would ask a server for, of the busiest models."""
        overview, kept = self.overview(), self._kept
        chosen = [
            a
            for each in reversed(kept.values())
            for a in parts.busiest(each.sheets, MOST_IN_A_FILE)
        ]
        chosen = list(dict.fromkeys(chosen))[:MOST_IN_A_FILE]
        held = {
            "overview": overview,
            "tables": {number: _only(self.table(number), chosen) for number in kept},
            "models": [(address, self.model(address)) for address in chosen],
        }
        return document.render("page.html", parts.SCRIPTS, is_file=True, held=held)


class FolderPage(KeptPage):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._folder, self._stamps = Folder(path), dict[int, int]()

    def _refresh(self) -> dict[int, _Kept]:
        kept, stamps = {}, {}
        for number in self._folder.numbers():
            with suppress(FileNotFoundError):  # A running learner has moved on.
                stamps[number] = self._folder.file(number).stat().st_mtime_ns
                is_known = stamps[number] == self._stamps.get(number)
                kept[number] = self._kept[number] if is_known else self._read(number)
        self._kept, self._stamps = kept, {number: stamps[number] for number in kept}
        return kept

    def _read(self, number: int) -> _Kept:
        path = str(self._folder.path.absolute())
        command = shlex.join(["online-lr", "rollback", path, "--to", str(number)])
        try:
            return _summary(number, read_file(self._folder.file(number)), command)
        except UsageError as error:
            self._folder.file(number).stat()  # One that has gone is not damaged.
            damaged = Tile("bad", f"Checkpoint {number} cannot be read", str(error))
            unknown = Tile("neutral", "No model", "Choose another checkpoint.")
            return _Kept(None, "", Moment(number, damaged, unknown, {}, {}, [], {}), [])


class LatestPage(KeptPage):
    """Of a group or one file, which holds only its latest state."""

    _note = "Only the latest state is kept. These are the ones seen since this began."

    def __init__(self, title: str, first: Checkpoint, read: Callable[[], Checkpoint]) -> None:
        super().__init__(title)
        self._kept, self._read = {1: _summary(1, first)}, read
        self._reading = threading.Thread()

    def _refresh(self) -> dict[int, _Kept]:
        if not self._reading.is_alive():  # Brokers may take longer to answer than a page waits.
            self._reading = threading.Thread(target=self._look, daemon=True)
            self._reading.start()
        return self._kept

    def _look(self) -> None:
        try:
            checkpoint, last = self._read(), max(self._kept)
            if checkpoint.saved_at != self._kept[last].saved_at:
                earlier = list(self._kept.items())[1 - MOST_SEEN :]
                self._kept = dict(earlier) | {last + 1: _summary(last + 1, checkpoint)}
            self._note = LatestPage._note
        except (UsageError, RunError) as error:
            self._note = f"The latest state cannot be read. {error}"
        time.sleep(5)

    def as_file(self) -> str:
        self._refreshed = Rationed(lambda: self._kept)
        return super().as_file()


def _summary(number: int, checkpoint: Checkpoint, command: str | None = None) -> _Kept:
    each = [part for part in checkpoint.parts() if part.columns]
    sheets = parts.sheets([p.bank().standings(p.columns, p.keys) for p in each if p.columns])
    saved_at = checkpoint.saved_at.astimezone(UTC)
    status = Tile(
        "good",
        f"Checkpoint {number} is sound",
        f"Saved on {saved_at:%Y-%m-%d at %H:%M:%S} UTC by {checkpoint.origin}, "
        f"in format {checkpoint.version}. Its checksum is verified.",
    )
    facts = {"position": sources.describe(checkpoint.position)}
    facts["settings"] = words.settings(checkpoint.settings)
    counts = parts.counted(checkpoint.counts, sum(len(sheet[0].keys) for sheet in sheets))
    skips = parts.skips(checkpoint.counts)
    moment = Moment(number, status, parts.verdict(sheets), {}, counts, skips, facts, command)
    return _Kept(saved_at, checkpoint.origin, moment, sheets, checkpoint.settings.horizon)


def _only(table: Table, chosen: Iterable[Address]) -> Table:
    wanted = set(chosen)
    rows = [
        at for at, each in enumerate(zip(table.keys, table.targets, strict=True)) if each in wanted
    ]

    def cut(column: list[Any]) -> list[Any]:
        return [column[row] for row in rows]

    columns = {name: cut(column) for name, column in table.columns.items()}
    return Table(cut(table.keys), cut(table.targets), columns, table.total)
