"""python -m benchmarks [SUITE ...] measures, and rewrites those suites in results.md."""

import argparse
import os
import platform
import tempfile
from datetime import date
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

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
RESULTS = Path(__file__).with_name("results.md")
HEADER = ("What", "online-lr", "Beside", "Ratio", "Target")

parser = argparse.ArgumentParser()
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
chosen = parser.parse_args().suites or SUITES
if unknown := set(chosen) - set(SUITES):
    parser.error(f"no such suite: {unknown.pop()}")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for name in chosen:
    header = matrix.HEADER if name in matrix.SUITES else HEADER
    machine = f"{os.cpu_count()} cores of {get_host_cpu_name()}, Python {platform.python_version()}"
    lines = [
        f"{name}\n",
        f"{date.today()}, {machine}.\n",
        f"| {' | '.join(header)} |",
        "|" + "---|" * len(header),
    ]
    print("\n##", *lines[:1], flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for row in SUITES[name](Path(folder)):
            lines.append(f"| {' | '.join(row)} |")
            print(lines[-1], flush=True)
    head, *sections = RESULTS.read_text("utf-8").split("\n## ")
    known = {each.partition("\n")[0]: each for each in [*sections, "\n".join([*lines, ""])]}
    RESULTS.write_text("\n## ".join([head, *(known[n] for n in SUITES if n in known)]), "utf-8")
