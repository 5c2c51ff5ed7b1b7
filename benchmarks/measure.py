"""Wall time and peak memory, of this process or of a command."""

import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click
import psutil

PIPELINE = Path(sys.executable).with_name("pipeline")
SCALE = 10
# Time may exceed its share by this much before that counts as growth rather than noise.
_NOISE = 1.2


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.peak_bytes / 1e9:.2f} GB"


class Meter:
    """Samples the resident memory of this process alone, or of another with all that it has started."""

    def __init__(self, process=None):
        self._process, self._stopped = process, threading.Event()
        self._started, self._peak = time.perf_counter(), 0

    def __enter__(self):
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopped.set()

    def lap(self):
        """Since the last lap."""
        seconds = time.perf_counter() - self._started
        cost = Cost(seconds, max(self._peak, self._resident()))
        self._started, self._peak = time.perf_counter(), 0
        return cost

    def _watch(self):
        while not self._stopped.wait(0.1):
            resident = self._resident()
            self._peak = max(self._peak, resident)

    def _resident(self):
        if self._process is None:
            return psutil.Process().memory_info().rss
        total = 0
        with suppress(psutil.Error):
            for process in (self._process, *self._process.children(recursive=True)):
                total += process.memory_info().rss
        return total


def measure_command(command, marks=None, env=None):
    """The cost up to each line of output that `marks` matches, under its first group, and of the `whole`."""
    laps, lines = {}, []
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with psutil.Popen(list(map(str, command)), env=env, **pipes) as process, Meter(process) as meter:
        for line in process.stdout:
            lines.append(line)
            if marks and (mark := re.match(marks, line)):
                laps[mark[1]] = meter.lap()
        if process.wait():
            raise click.ClickException(f"{' '.join(map(str, command))} failed:\n{''.join(lines[-10:])}")
        seconds, peaks = zip(*laps.values(), meter.lap(), strict=True)
    return laps | {"whole": Cost(sum(seconds), max(peaks))}


def check_growth(usual, large):
    """Fails if `SCALE` times the input took more than `SCALE` times the time or memory."""
    slower, larger = (after / max(before, 1e-9) for before, after in zip(usual, large, strict=True))
    print(f"  {SCALE} times the input: {slower:.1f} times the time, {larger:.2f} times the memory")
    if max(slower / _NOISE, larger) > SCALE:
        raise click.ClickException("The cost grows faster than the input.")
