"""Account for every record, and speak up about bad ones."""

import logging
from collections import Counter

import numpy as np

from online_lr.errors import Mistake, shorten
from online_lr.flow import Counts, Examples, Reason, Records, is_bad
from online_lr.learners.state import Action

log = logging.getLogger(__name__)

SHOWN = 5
FIRST_RECORDS, FEWEST_TO_JUDGE = 200, 20

_ADVICE = {
    Reason.MISSING_VALUE: "Choose other --features, or keep one kind of message with --where.",
    Reason.NOT_A_NUMBER: "Check the columns, and the --decimal mark.",
    Reason.AMBIGUOUS_NUMBER: "Give --decimal point or --decimal comma.",
    Reason.BROKEN_LINE: "A record is one line, with as many fields as the header.",
    Reason.BAD_TIME: "Check --time and --dates.",
    Reason.LATE: "Sort the records by time. If each symbol has its own order, give --key.",
    Reason.STALE_PRICE: "Raise --max-age, or sample into --bar periods.",
    Reason.FILTERED_OUT: "Check the values in --where, or the symbols of --join.",
    Reason.WARMING_UP: "The lags need more records than there are.",
    Reason.GAP: "The records are further apart than the horizon allows. See --max-gap.",
}


class Tally:
    def __init__(self, counts: Counts, judge_first: bool) -> None:
        self.counts = counts
        self._shown = 0
        self._to_judge = FIRST_RECORDS if judge_first else 0
        self._judged = 0
        self._faults: Counter[Reason] = Counter()
        self._examples: dict[Reason, str] = {}

    def add(self, records: Records, examples: Examples) -> None:
        """Count some records once the learner has dealt with them."""
        counts, steps = self.counts, examples.steps
        counts.records += len(records)
        labels = steps["action"] != Action.FORECAST if examples.tickets else slice(None)
        counts.add_flags(steps["flag"][labels])
        for reason, count in examples.dropped.items():
            counts.skip(reason.text, count)
        if examples.reasons.any():
            for code, count in enumerate(np.bincount(examples.reasons)[1:], start=1):
                counts.skip(Reason(code).text, count)
            self._show(records, examples)
        if self._to_judge:
            self._judge(records, examples)

    def _show(self, records: Records, examples: Examples) -> None:
        if self._shown <= SHOWN:
            for row in np.flatnonzero(is_bad(examples.reasons))[: SHOWN + 1 - self._shown]:
                self._shown += 1
                if self._shown <= SHOWN:
                    log.warning("Skipped %s", describe(records, examples, row))
                else:
                    log.warning("Further bad records are only counted. --rejects FILE keeps all.")

    def _judge(self, records: Records, examples: Examples) -> None:
        """Stop early if the settings evidently do not fit the feed."""
        reasons = examples.reasons
        aside = np.isin(reasons, [Reason.FILTERED_OUT, Reason.EMPTY_MESSAGE, Reason.JOINED])
        rows = np.flatnonzero(~aside)[: self._to_judge]
        self._to_judge, self._judged = self._to_judge - len(rows), self._judged + len(rows)
        for row in rows[is_bad(reasons[rows])]:
            reason = Reason(reasons[row])
            if reason not in self._examples:
                self._examples[reason] = describe(records, examples, row)
            # A record with no target is there to be predicted.
            if not (reason == Reason.MISSING_VALUE and _was_predicted(examples, row)):
                self._faults[reason] += 1
        if not self._to_judge:
            self._check_first()

    def _check_first(self) -> None:
        bad = self._faults.total()
        if self._judged >= FEWEST_TO_JUDGE and 2 * bad > self._judged:
            cause = self._explain(self._faults.most_common(1)[0][0])
            raise Mistake(
                f"{bad} of the first {self._judged} records are bad. {cause} "
                "To go on regardless, add --lenient."
            )

    def conclude(self, unseen_symbols: list[str]) -> None:
        """At the feed's end, fail if there is no model to speak of."""
        counts = self.counts
        if counts.learned:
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
            raise Mistake("There are no records to learn from.")
        raise Mistake(f"Nothing could be learned from {counts.records:,} records. {cause}".strip())

    def _explain(self, reason: Reason) -> str:
        example = f"The first is {self._examples[reason]}\n" if reason in self._examples else ""
        return example + _ADVICE.get(reason, "")


def _was_predicted(examples: Examples, row: int) -> bool:
    at = np.searchsorted(examples.rows, row)
    return bool(at < len(examples.rows) and examples.rows[at] == row)


def describe(records: Records, examples: Examples, row: int) -> str:
    """A bad record's place, cause and text."""
    line, cause = records.lines[row], Reason(examples.reasons[row]).text
    if (culprit := examples.culprits[row]) >= 0:
        cause += f" in {records.columns.present[culprit]!r}"
    text = records.block.line(line)[:400].decode(errors="replace")
    return f"{records.block.place(line)}: {cause}: {shorten(text, 100)}"
