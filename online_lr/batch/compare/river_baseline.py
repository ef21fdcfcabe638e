"""river's own scaled linear regression, on the same steps as the online learner."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from river import linear_model, preprocessing

from online_lr.schema.steps import Action, Flag
from online_lr.utils.arrays import Array, Floats


class RiverBaseline:
    def __init__(self) -> None:
        self._pending: dict[int, float] = {}
        self._models: dict[int, Any] = defaultdict(
            lambda: preprocessing.StandardScaler() | linear_model.LinearRegression()
        )

    def __call__(self, steps: Array, x: Floats, predictions: Floats) -> None:
        """Fill in the predictions, as they were issued. It learns what the online learner has."""
        orders = steps[["key", "slot", "y", "action", "flag"]].tolist()
        for i, ((key, slot, y, action, flag), row) in enumerate(
            zip(orders, x.tolist(), strict=True)
        ):
            model, record = self._models[key], dict(enumerate(row))
            if action <= Action.FORECAST:
                self._pending[slot] = model.predict_one(record)
            predictions[i] = self._pending[slot]
            if action != Action.FORECAST and flag <= Flag.JUMP:
                model.learn_one(record, y)
        predictions[np.isnan(predictions)] = math.inf
