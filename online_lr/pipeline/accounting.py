"""Speak up about bad records, and stop a run whose settings evidently do not fit its feed."""

import copy
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from online_lr.inputs.batch import Batch
from online_lr.pipeline.model import Model
from online_lr.schema.counts import Counts, Reason, is_bad
from online_lr.schema.records import Examples
from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError, plural, shorten

log = logging.getLogger(__name__)

SHOWN = 5
FIRST_RECORDS, FEWEST_TO_JUDGE = 200, 20
BARREN_SECONDS, REMIND_SECONDS = 5, 60
"""After so long in which records come and none is learned, a live run says why; and again."""
FEWEST_TO_WARN, MOST_HEARTBEATS, MOST_IN_PASSING = 5, 100, 20_000

_IN_PASSING = [
    each.text
    for each in (Reason.FILTERED_OUT, Reason.JOINED, Reason.WARMING_UP, Reason.IN_THE_HISTORY)
]
_FOR_OTHERS = [Reason.FILTERED_OUT, Reason.EMPTY_MESSAGE, Reason.JOINED, Reason.CONTROL_MESSAGE]
_ADVICE = {
    Reason.MISSING_VALUE: "Choose other --features, or keep one kind of message with --where.",
    Reason.NOT_A_NUMBER: "Check the columns, the --decimal mark, and --missing.",
    Reason.AMBIGUOUS_NUMBER: "Give --decimal point or --decimal comma.",
    Reason.BROKEN_LINE: "A record is one line, with as many fields as the header.",
    Reason.BAD_TIME: "Check --time and --dates.",
    Reason.LATE: "Sort a file with --order time. If each symbol has its own order, give --key.",
    Reason.STALE_PRICE: "Raise --max-age, or sample into --bar periods.",
    Reason.OTHER_LAYOUT: "Give each layout a run of its own, or use a --group of topics.",
    Reason.FILTERED_OUT: "Check the values in --where, or the symbols of --join.",
    Reason.WARMING_UP: "The lags need more records than there are.",
    Reason.GAP: "The records are further apart than the horizon allows. See --max-gap.",
}


class Accounting:
    def __init__(self, judge_first: bool) -> None:
        self._shown = self._judged = 0
        self._to_judge = FIRST_RECORDS if judge_first else 0
        self._faults: Counter[Reason] = Counter()
        self._examples: dict[Reason, str] = {}
        self._fruitful, self._warn_at = Counts(learned=-1), 0.0
        """The counts when a record was last learned."""
        self._latest_fault: Callable[[], str] | None = None
        self._has_fault = False
        """Whether that is a bad record, rather than a control message."""
        self._barren: tuple[int, int, str] | None = None
        """While nothing is learned: from how many records, and how many were skipped for what."""

    def watch(self, counts: Counts) -> None:
        """Say why a live feed teaches nothing, for as long as that lasts."""
        now, before = time.monotonic(), self._fruitful
        if counts.learned != before.learned:
            self._fruitful, self._latest_fault, self._has_fault = copy.copy(counts), None, False
            self._barren = None
        if counts.learned != before.learned or counts.records == before.records:
            self._warn_at = now + BARREN_SECONDS
        elif now >= self._warn_at or self._barren:
            skipped = Counter(counts.skipped) - Counter(before.skipped)
            faults = Counter({text: n for text, n in skipped.items() if text not in _IN_PASSING})
            if faults[Reason.CONTROL_MESSAGE.text] < MOST_HEARTBEATS:
                del faults[Reason.CONTROL_MESSAGE.text]
            # Most of a mixed feed may be meant for others, but not all of it for long.
            if not faults and skipped.total() >= MOST_IN_PASSING:
                faults = skipped
            if faults.total() >= FEWEST_TO_WARN:
                text, count = faults.most_common(1)[0]
                self._barren = counts.records - before.records, count, text
                if now >= self._warn_at:
                    self._warn_at = now + REMIND_SECONDS
                    log.warning("%s", self.trouble)

    @property
    def trouble(self) -> str | None:
        """Any thread may ask."""
        if not (barren := self._barren):
            return None
        said = "Nothing has been learned from the last {:,} records: {:,} were skipped as {!r}."
        latest = self._latest_fault
        return said.format(*barren) + (f" The latest is {latest()}" if latest else "")

    def add(self, batch: Batch, examples: Examples) -> None:
        if np.count_nonzero(examples.reasons):
            control = (examples.reasons == Reason.CONTROL_MESSAGE) & (not self._has_fault)
            for row in np.flatnonzero((bad := is_bad(examples.reasons)) | control)[-1:]:
                self._has_fault = bool(bad[row])
                self._latest_fault = partial(describe, batch, examples, row)
            self._show(batch, examples)
        if self._to_judge:
            self._judge(batch, examples)

    def _show(self, batch: Batch, examples: Examples) -> None:
        if self._shown <= SHOWN:
            for row in np.flatnonzero(is_bad(examples.reasons))[: SHOWN + 1 - self._shown]:
                self._shown += 1
                if self._shown <= SHOWN:
                    log.warning("Skipped %s", describe(batch, examples, row))
                else:
                    log.warning("Further bad records are only counted. --rejects FILE keeps all.")

    def _judge(self, batch: Batch, examples: Examples) -> None:
        reasons = examples.reasons
        aside = np.isin(reasons, _FOR_OTHERS)
        rows = np.flatnonzero(~aside)[: self._to_judge]
        self._to_judge, self._judged = self._to_judge - len(rows), self._judged + len(rows)
        for row in rows[is_bad(reasons[rows])]:
            reason = Reason(reasons[row])
            if reason not in self._examples:
                self._examples[reason] = describe(batch, examples, row)
            # A record with no target is there to be predicted.
            if not (reason == Reason.MISSING_VALUE and _was_predicted(examples, row)):
                self._faults[reason] += 1
        if not self._to_judge:
            self._check_first()

    def _check_first(self) -> None:
        bad = self._faults.total()
        if self._judged >= FEWEST_TO_JUDGE and 2 * bad > self._judged:
            cause = self._explain(self._faults.most_common(1)[0][0])
            raise UsageError(
                f"{bad} of the first {self._judged} records are bad. {cause} "
                "To go on regardless, add --lenient."
            )

    def conclude(self, model: Model[Any] | None) -> None:
        """At the feed's end, fail if there is no model to speak of."""
        if not model:
            raise UsageError("There are no records to learn from.")
        worst = min(model.targets, key=lambda target: target.counts.learned)
        counts, unseen_symbols = worst.counts, worst.features.unseen_symbols()
        if counts.learned:
            control = counts.skipped.get(Reason.CONTROL_MESSAGE.text, 0)
            if control >= max(MOST_HEARTBEATS, counts.learned / 4):
                log.warning("%s messages have none of the columns that are used.", f"{control:,}")
            return self._check_first()
        if unseen_symbols:
            cause = f"No price came for {', '.join(map(repr, unseen_symbols))}."
        elif counts.waiting > sum(counts.skipped.values()):
            cause = "The feed is shorter than the horizon."
        elif counts.skipped:
            by_text = {reason.text: reason for reason in Reason}
            bad = [t for t in counts.skipped if is_bad(np.array(by_text.get(t, Reason.NONE)))]
            text = max(bad or counts.skipped, key=counts.skipped.__getitem__)
            reason = by_text.get(text, Reason.NONE)
            cause = f"{counts.skipped[text]:,} were skipped as {text!r}. {self._explain(reason)}"
        else:
            raise UsageError("There are no records to learn from.")
        whose = f" of {worst.columns.target!r}" * (len(model.targets) > 1)
        raise UsageError(
            f"Nothing could be learned{whose} from {plural(counts.records)}. {cause}".strip()
        )

    def _explain(self, reason: Reason) -> str:
        example = f"The first is {self._examples[reason]}\n" if reason in self._examples else ""
        return example + _ADVICE.get(reason, "")


def worst(examples: Sequence[Examples]) -> Examples:
    """One target's, with the faults that only the others have found."""
    first = examples[0]
    for other in examples[1:]:
        if other.reasons.any():
            theirs = is_bad(other.reasons) & ~is_bad(first.reasons)
            reasons, culprits = (
                np.where(theirs, getattr(other, n), getattr(first, n))
                for n in ("reasons", "culprits")
            )
            first = replace(first, reasons=reasons, culprits=culprits)
    return first


def _was_predicted(examples: Examples, row: int) -> bool:
    at = np.searchsorted(examples.rows, row)
    return bool(at < len(examples.rows) and examples.rows[at] == row)


def describe(batch: Batch, examples: Examples, row: int, reason: Reason | None = None) -> str:
    """A skipped record's place, cause and text. The `reason` is for one that the learner gave."""
    message, cause = batch.messages[row], (reason or Reason(examples.reasons[row])).text
    if (culprit := examples.culprits[row]) >= 0:
        cause += f" in {batch.columns.present[culprit]!r}"
    text = batch.text(message)[:400].decode(errors="replace")
    if text.startswith("\0") and batch.block.are_messages:
        cause += " (it seems to need --schema-registry)"
    elif "\ufffd" in text[:-1] and not batch.block.are_messages:
        cause += " (it is not UTF-8: see --encoding)"
    return f"{batch.block.place(message)}: {cause}: {shorten(text, 100)}"


def stop_at_fault(batch: Batch, examples: Examples, option: str) -> None:
    for row in np.flatnonzero(is_bad(examples.reasons))[:1]:
        raise UsageError(f"Stopped by {option} at {describe(batch, examples, row)}")


def rejects(batch: Batch, examples: Examples, rows: Array) -> pl.DataFrame:
    """The same for several, as the rows of `--rejects`."""
    block, messages = batch.block, batch.messages[rows].tolist()
    inputs = [*batch.columns.present, None]
    table = {
        "place": [block.place(message) for message in messages],
        "reason": [Reason(code).text for code in examples.reasons[rows].tolist()],
        "column": [inputs[culprit] for culprit in examples.culprits[rows].tolist()],
        "record": [batch.text(message).decode(errors="backslashreplace") for message in messages],
    }
    return pl.DataFrame(table, schema=dict.fromkeys(table, pl.String))
