"""Feeds to learn from, and ways to run the product on them."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from online_lr.checkpoint.folder import Folder
from online_lr.pipeline.rows import Rows
from online_lr.settings import options

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("ONLINE_LR_DATA", ROOT.parent / "shared" / "data"))
COMMAND = [sys.executable, "-m", "online_lr"]
LEARNERS = [{"learner": name} for name in options.LEARNERS]

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="no reference data at $ONLINE_LR_DATA")


def index(name):
    """One of the reference data's JSON indexes, or nothing where there are no such data."""
    return json.loads((DATA / name).read_text("utf-8")) if DATA.is_dir() else {}


def pair(count, seed=0):
    """Two prices: x walks from 60,000 in steps of 0.05%, and y = 0.05x + 100 + noise."""
    random = np.random.default_rng(seed)
    x = 60_000 * np.cumprod(1 + 0.0005 * random.normal(size=count))
    return x[:, None], 0.05 * x + 100 + random.normal(size=count)


def walk(count, seed=0, step=1e-4):
    return 100 * np.exp(np.cumsum(np.random.default_rng(seed).normal(0, step, count)))


def hedged(count, seed=0):
    """A walk x, and y = 5 + 1.5x + noise."""
    x = walk(count, seed)
    return x, 5 + 1.5 * x + np.random.default_rng(seed + 1000).normal(0, 0.02, count)


def steady(count, width=3, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, width))
    return x, x @ np.arange(1, width + 1) + 4 + random.normal(size=count)


def frame(count, width=3, seed=0):
    x, y = steady(count, width, seed)
    return pl.DataFrame(x, schema=list("abcdefghij"[:width])).with_columns(y=y)


def ticks(count, symbols=("AAA", "BBB", "CCC"), seed=0):
    """Interleaved symbols, each a random walk, at uneven times in milliseconds."""
    random = np.random.default_rng(seed)
    which = random.integers(len(symbols), size=count)
    walks = 100 * np.exp(np.cumsum(random.normal(0, 0.001, (count, len(symbols))), axis=0))
    price = walks[np.arange(count), which]
    times = 1_700_000_000_000 + np.cumsum(random.integers(0, 1500, count))
    columns = {"time": times, "symbol": np.array(symbols)[which], "price": price}
    return pl.DataFrame(columns | {"bid": price - 0.02 * random.random(count)})


def least_squares(x, y, weights=None, intercept=True):
    """θ with the intercept first, and its standard errors: the slow, obvious way."""
    weights = np.ones(len(y)) if weights is None else weights
    centre = np.average(x, axis=0, weights=weights) * intercept
    design = np.c_[np.ones((len(y), int(intercept))), x - centre] * np.sqrt(weights)[:, None]
    lengths = np.linalg.norm(design, axis=0)
    inverse = np.linalg.pinv(design / lengths) / lengths[:, None]
    residuals = np.sqrt(weights) * y - design @ (inverse @ (np.sqrt(weights) * y))
    if intercept:
        inverse[0] -= centre @ inverse[1:]
    variance = residuals @ residuals / (weights.sum() - design.shape[1])
    return inverse @ (np.sqrt(weights) * y), np.sqrt(variance * np.square(inverse).sum(axis=1))


def theta(model):
    """Of an `OnlineRegressor`, a model in a result, or a result with one model."""
    if not isinstance(model, dict):
        return [model.intercept, *model.coefficients.values()]
    (model,) = model.get("models", [model])
    return [model["intercept"], *model["coefficients"].values()]


def own_theta(model):
    """The same, of a forecasting learner before it is shrunk."""
    (model,) = model.get("models", [model])
    return theta(model.get("unshrunk", model))


def output(name="out.csv"):
    return pl.read_csv(name, infer_schema_length=None)


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def python(code, **environment):
    """What a script prints, run in the current folder."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def start(*words, **more):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | more.pop("env", {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, words)], env=environment, **pipes | more)


def stop(process):
    """End a live run cleanly, and return its JSON result and its messages."""
    process.terminate()
    out, err = process.communicate(timeout=60)
    assert process.returncode == 0, err
    return json.loads(out), err


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def saved_records(state):
    """How many records the newest checkpoint has seen, or -1 if there is none."""
    newest = Folder(state).newest()
    return newest[1].counts.records if newest else -1


def rows_of(model, records):
    """Update a model of the pipeline, and give the rows that it would write."""
    return Rows(model.settings, model.columns)(records, model.update(records))[0]
