"""python -m benchmarks [SUITE ...] prints a Markdown table for each suite."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import accuracy, api, files, live, matrix

SUITES = {
    "accuracy": accuracy.prices,
    "api": api.calls,
    "replay": files.replay,
    "offline": files.offline,
    "forms": files.forms,
    "keys": files.keys,
    "kafka": live.backlog,
    "latency": live.latency,
    "group": live.group,
    "soak": live.soak,
    "matrix": matrix.widths,
}

parser = argparse.ArgumentParser()
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
chosen = parser.parse_args().suites or SUITES
if unknown := set(chosen) - set(SUITES):
    parser.error(f"no such suite: {unknown.pop()}")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in chosen:
    print(f"\n### {name}\n\n| What | online-lr | Beside | Ratio | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for row in SUITES[name](Path(folder)):
            print("| " + " | ".join(row) + " |", flush=True)
