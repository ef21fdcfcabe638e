"""`predict`: a saved model's predictions for a file. Nothing is learned or saved."""

import logging
from dataclasses import replace

import msgspec
import numpy as np

from online_lr.arrays import Array, Floats
from online_lr.batch.scoring import AsIssued, Errors, NoChange, has_label
from online_lr.errors import Mistake, listed
from online_lr.features.expressions import names_in, parse
from online_lr.flow import Columns
from online_lr.learners.bank import Bank
from online_lr.learners.state import Action, Estimates
from online_lr.records.survey import Survey
from online_lr.result import Result, known
from online_lr.session import Session
from online_lr.settings.options import MODEL_OPTIONS
from online_lr.snapshots.snapshot import Snapshot, State

log = logging.getLogger(__name__)


class Frozen:
    """A bank that only predicts, and keeps score on this file."""

    def __init__(self, bank: Bank) -> None:
        self._bank, self._no_change, self._issued = bank, NoChange(), AsIssued()
        self.errors, self.baseline_errors = Errors(), Errors()
        self.predicted = self.unknown = 0

    def reserve(self, keys: int, tickets: int = 0) -> None:
        self._bank.reserve(keys)
        self._no_change.reserve(keys, tickets)
        self._issued.reserve(tickets)

    def run(self, steps: Array, x: Floats) -> None:
        actions, keys = steps["action"].copy(), steps["key"]
        steps["action"] = Action.PREDICT
        self._bank.run(steps, x)
        steps["action"] = actions
        # A key that the model has never learned gets no prediction, rather than 0.
        unknown, asked = steps["experience"] == 0, actions <= Action.FORECAST
        steps["prediction"][unknown] = np.nan
        self.unknown += int((unknown & asked).sum())
        self.predicted += int((~unknown & asked).sum())
        y = np.where(has_label(steps) & ~unknown, steps["y"], np.nan)
        issued = self._issued(steps, steps["prediction"])
        self.errors.add(keys, y - issued, self._bank.keys)
        self.baseline_errors.add(keys, y - self._no_change(steps), self._bank.keys)
        steps["prediction"] = issued

    def estimates(self) -> Estimates:
        return self._bank.estimates()

    def snapshot(self) -> dict[str, Array]:
        return self._bank.snapshot()


def predict(session: Session, saved: Snapshot, carry_on: bool) -> Result:
    """With `carry_on`, the file follows the checkpoint's feed, and lags reach back into that."""
    model, frozen, columns = saved.settings, Frozen(saved.bank()), saved.state.columns
    assert columns
    shaping = {name: getattr(model, name) for name in MODEL_OPTIONS}
    session.settings = replace(session.settings, **shaping, state=None)

    def choose(survey: Survey, final: bool) -> Columns:
        """A file of things to predict may well lack the target, and a time that nothing needs."""
        needed = names_in(*(parse(feature, columns.inputs) for feature in columns.features))
        absent = [name for name in columns.inputs if not survey.names.matches(name)]
        has_time = columns.timed or all(survey.names.matches(name) for name in columns.time)
        optional = [] if model.join else [name for name in absent if name not in needed]
        time = columns.time if has_time else []
        return msgspec.structs.replace(columns, time=time, absent=optional)

    state = State(saved.state.settings, keys=saved.state.keys)
    session.open(Snapshot(state, saved.arrays if carry_on else {}), lambda _: frozen, choose)
    session.run(must_learn=False)
    counts = session.pipeline.counts
    if not frozen.predicted and session.feed.ended:
        causes = [*counts.skipped, *(["unknown key"] if frozen.unknown else [])]
        problem = f"Nothing could be predicted from {counts.records:,} records: {listed(causes)}."
        if "warming up" in causes:
            problem += " If the file follows the learned feed, add --carry-on."
        raise Mistake(problem)
    if frozen.unknown:
        log.warning("%s records get no prediction: their key has no model.", f"{frozen.unknown:,}")
    rmse, mae = frozen.errors.overall()
    on_file = {
        "records": counts.records,
        "predicted": frozen.predicted,
        "unknown_key": frozen.unknown,
        "rmse": known(rmse),
        "mae": known(mae),
        "baseline_rmse": known(frozen.baseline_errors.overall()[0]),
    }
    return saved.result() | {"file": on_file}
