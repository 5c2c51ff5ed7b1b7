"""Runs a command, then prints its wall time and its peak memory, with Neo4j and all else that it started.

python benchmarks/measure.py pipeline run --dataset obqa
"""

import sys
import time
from contextlib import suppress

import psutil


def resident_bytes(root):
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            total += process.memory_info().rss
    return total


if __name__ == "__main__":
    started, peak = time.perf_counter(), 0
    command = psutil.Popen(sys.argv[1:])
    while command.poll() is None:
        peak = max(peak, resident_bytes(command))
        time.sleep(0.25)
    print(f"{time.perf_counter() - started:.1f} s, peak {peak / 1e9:.2f} GB", file=sys.stderr)
    sys.exit(command.returncode)
