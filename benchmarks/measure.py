"""Data to time on, and clocks."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

OURS = [sys.executable, "-m", "online_lr"]
PEERS = Path(__file__).with_name("peers.py")
POLARS_ONLINE = os.environ.get("POLARS_ONLINE_PYTHON")
REPEATS = 3


def table(count, width=10, seed=0):
    """Noisy prices near 100 with four decimals, and a target that is linear in them."""
    random = np.random.default_rng(seed)
    x = (100 + 5 * random.standard_normal((count, width))).round(4)
    y = x @ np.random.default_rng(width).normal(size=width) + random.standard_normal(count)
    return pl.DataFrame(x, [f"x{j}" for j in range(width)]).with_columns(y=y.round(4))


@dataclass
class Run:
    seconds: float
    cpu: float
    megabytes: float
    out: str


def once(command):
    """Through a small launcher, since a child's peak memory starts at its parent's."""
    launcher = (
        "import os, subprocess, sys, time; start = time.perf_counter();"
        "child = subprocess.Popen(sys.argv[1:]); _, status, used = os.wait4(child.pid, 0);"
        "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024);"
        "sys.exit(status != 0)"
    )
    done = subprocess.run(
        [sys.executable, "-c", launcher, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    *out, figures = done.stdout.splitlines()
    return Run(*map(float, figures.split()), "\n".join(out))


def best(command):
    """The fastest of a few whole processes. A slow one is run once."""
    runs = [once(command)]
    while len(runs) < REPEATS and runs[0].seconds < 20:
        runs.append(once(command))
    return min(runs, key=lambda run: run.seconds)


def ours(*words):
    return best([*OURS, *words, "--json"])


def peer(name, *words):
    """None for polars-online where it is not set up."""
    python = POLARS_ONLINE if name.startswith("polars_online") else sys.executable
    return best([python, PEERS, name, *words]) if python else None


def fastest(call):
    """Seconds within this process, after one call to warm up."""
    times = []
    for _ in range(REPEATS + 2):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def versus(what, mine, name, theirs, target="", show=lambda seconds: f"{seconds:.2f} s"):
    """A row whose ratio is their time over ours."""
    mine, theirs = (getattr(each, "seconds", each) for each in (mine, theirs))
    if theirs is None:
        return what, show(mine), f"{name}: not installed", "", target
    return what, show(mine), f"{name}: {show(theirs)}", f"{theirs / mine:.2f}x", target


def cost(what, mine, name, reference, target=""):
    """A row whose ratio is our time over the reference's."""
    mine, reference = (getattr(each, "seconds", each) for each in (mine, reference))
    return (
        what,
        f"{mine:.2f} s",
        f"{name}: {reference:.2f} s",
        f"{mine / reference:.2f}x the time",
        target,
    )


def per_second(seconds):
    return f"{1 / seconds:,.0f}/s" if seconds > 1e-6 else f"{1e-6 / seconds:.1f} M/s"
