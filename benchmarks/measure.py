"""Clocks, and the rows that they fill."""

import gc
import subprocess
import sys
import timeit
from dataclasses import dataclass
from pathlib import Path

OURS = [sys.executable, "-m", "online_lr"]
PEERS = Path(__file__).with_name("peers.py")
REPEATS = 2


@dataclass
class Run:
    seconds: float
    cpu: float
    megabytes: float
    out: str


def once(command, piped=None, output=None):
    """Through a small launcher, since a child's peak memory starts at its parent's."""
    launcher = (
        "import os, subprocess, sys, time; start = time.perf_counter();"
        "child = subprocess.Popen(sys.argv[1:]); _, status, used = os.wait4(child.pid, 0);"
        "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024);"
        "sys.exit(status != 0)"
    )
    pipe = ["sh", "-c", 'cat "$0" | "$@"', piped] if piped else []
    words = [sys.executable, "-c", launcher, *map(str, [*pipe, *command])]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    if output:  # Or the next run would be timed for emptying it.
        output.unlink()
    *out, figures = done.stdout.splitlines()
    return Run(*map(float, figures.split()), "\n".join(out))


def best(command, piped=None, output=None):
    """The fastest of a few whole processes. A slow one is run once."""
    runs = []
    while len(runs) < (1 if runs and runs[0].seconds > 10 else REPEATS):
        runs.append(once(command, piped, output))
    return min(runs, key=lambda run: run.seconds)


def ours(*words, output=None, piped=None):
    return best([*OURS, *words, "--json", *(["--output", output] if output else [])], piped, output)


def peer(name, *words, piped=None, runner=best, **options):
    flags = [f"--{option}={value}" for option, value in options.items()]
    return runner([sys.executable, PEERS, name, *words, *flags], piped, options.get("output"))


def fastest(call):
    """Seconds within this process, after one call to warm up. A short call gets more tries."""
    call()
    times = []
    while len(times) < 3 or sum(times) < 0.2:
        times.append(timeit.timeit(call, "gc.enable()", number=1, globals={"gc": gc}))
    return min(times)


def versus(what, mine, name, theirs, target="≥ 2x", show="{:.2f} s".format):
    """A row whose ratio is their time over ours."""
    mine, theirs = (getattr(each, "seconds", each) for each in (mine, theirs))
    return what, show(mine), f"{name}: {show(theirs)}", f"{theirs / mine:.2f}x", target


def cost(what, mine, name, reference, target=""):
    """A row whose ratio is our time over the reference's."""
    mine, reference = (getattr(each, "seconds", each) for each in (mine, reference))
    ratio = f"{mine / reference:.2f}x the time"
    return what, f"{mine:.2f} s", f"{name}: {reference:.2f} s", ratio, target


def alone(what, figure, target=""):
    return what, figure, "", "", target


def rates(count, *row):
    """`versus`, shown as records a second."""
    return versus(*row, show=lambda seconds: per_second(seconds / count))


def per_second(seconds):
    return f"{1 / seconds:,.0f}/s" if seconds > 1e-6 else f"{1e-6 / seconds:.1f} M/s"
