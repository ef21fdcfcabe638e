"""river's own scaled linear regression, on the same steps as the online learner."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from river import linear_model, preprocessing

from online_lr.arrays import Array, Floats
from online_lr.batch.scoring import AsIssued, has_label


class Challenger:
    def __init__(self) -> None:
        self._issued = AsIssued()
        self._models: dict[int, Any] = defaultdict(
            lambda: preprocessing.StandardScaler() | linear_model.LinearRegression()
        )

    def __call__(self, steps: Array, x: Floats, tickets: int) -> Floats:
        predictions = np.empty(len(steps))
        keys, targets = steps["key"].tolist(), steps["y"].tolist()
        rows = zip(keys, x.tolist(), targets, has_label(steps), strict=True)
        for i, (key, values, y, labelled) in enumerate(rows):
            model, record = self._models[key], dict(enumerate(values))
            predictions[i] = model.predict_one(record)
            if labelled:
                model.learn_one(record, y)
        self._issued.reserve(tickets)
        return self._issued(steps, np.nan_to_num(predictions, nan=math.inf, posinf=math.inf))
