"""python -m benchmarks [SUITE ...] prints a Markdown table for each suite."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import accuracy, delay, files, formats, frames, live, matrix, serving

SUITES = {
    "accuracy": accuracy.prices,
    "forecasts": accuracy.forecasts,
    **matrix.SUITES,
    "largest": matrix.largest,
    "replay": files.replay,
    "offline": files.offline,
    "compare": files.comparing,
    "quick": files.quick,
    "features": files.features,
    "keys": files.keys,
    "frames": frames.frames,
    "backlog": live.backlog,
    "formats": formats.formats,
    "delay-tail": delay.tail,
    "delay-kafka": delay.kafka,
    "delay-group": delay.group,
    "predict": serving.predict,
    "page": serving.page,
    "group": live.group,
    "soak": live.soak,
}
HEADER = ("What", "online-lr", "Beside", "Ratio", "Target")

parser = argparse.ArgumentParser()
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
chosen = parser.parse_args().suites or SUITES
if unknown := set(chosen) - set(SUITES):
    parser.error(f"no such suite: {unknown.pop()}")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in chosen:
    header = matrix.HEADER if name in matrix.SUITES else HEADER
    print(f"\n### {name}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    with tempfile.TemporaryDirectory() as folder:
        for row in SUITES[name](Path(folder)):
            print("| " + " | ".join(row) + " |", flush=True)
