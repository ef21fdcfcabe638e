"""The verdicts, as a sentence that one can act on."""

import math

from online_lr.batch.compare.verdict import LEVEL
from online_lr.schema.results import MEAN, NO_CHANGE, ONLINE, Verdict

BASELINES = {NO_CHANGE: '"no change"', MEAN: "the mean so far"}


def answer(baseline: Verdict, best: Verdict, refits: int, refit_beats_baseline: bool) -> str:
    rival = f"the best of {refits} offline refits ({best.against})"
    naive = BASELINES[baseline.against]
    if not math.isfinite(baseline.gain):
        return "There are too few records to tell whether learning online is worth it."
    if baseline.winner != ONLINE and not refit_beats_baseline:
        return (
            f"Do not trade on this: neither the online model nor {rival} is shown to beat {naive}."
        )
    if best.winner == ONLINE and baseline.winner == ONLINE:
        return f"Learning online is worth it: its error is {gap(best)} than that of {rival}."
    if best.winner == best.against:
        return f"Refit offline instead: the online error is {gap(best)} than that of {rival}."
    if baseline.winner != ONLINE:
        return f"Prefer a refit: {rival} beats {naive}, and the online model is not shown to."
    if best.adjusted_p_value < LEVEL:
        return f"It is mixed: online and {rival} each win, one most periods and one overall."
    won = f" It wins {round(best.periods_won * best.periods)} of {best.periods} periods."
    tie = f"Either will do: the online model beats {naive}, and cannot be told from {rival}."
    return tie + won * bool(best.gain)


def gap(test: Verdict) -> str:
    """The smaller of the typical period's and the whole's."""
    gain = min(test.gain, test.overall_gain, key=abs)
    return f"{percent(abs(gain))} {'lower' if gain > 0 else 'higher'}"


def percent(share: float, sign: str = "") -> str:
    if not math.isfinite(share):
        return "–"
    digits = 0 if abs(share) >= 0.0995 else 1 if abs(share) >= 0.00995 else 2
    return f"{share:{sign},.{digits}%}".replace("-", "−") if abs(share) < 1e4 else f"{share:.0e}×"
