"""Starts `pipeline serve` on a run, and asks its dev questions from one client and then from sixteen.

python benchmarks/serve_load.py RUN [REQUESTS]
"""

import itertools
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import quantiles

import httpx
import psutil


def load_test(run, requests, url, server):
    records = [json.loads(line) for line in (run / "predictions.dev.jsonl").read_bytes().splitlines()][:500]
    client = httpx.Client(timeout=60)

    def ask(record):
        asked = {"question": record["question"], "choices": list(record.get("choices", {}).values())}
        reply = client.post(f"{url}api/ask", json=asked).raise_for_status().json()
        return reply["answer"], reply["probabilities"], reply["reasoning"]

    alone, milliseconds = [], []
    for record in records:
        started = time.perf_counter()
        alone.append(ask(record))
        milliseconds.append(1000 * (time.perf_counter() - started))
    cuts = quantiles(milliseconds, n=20)
    print(f"One client, {len(records)} questions: median {cuts[9]:.0f} ms, 95th percentile {cuts[18]:.0f} ms")
    # A bare open question is answered as evaluation answers it with the linker's topic.
    evaluated = [
        r["choices"][r["prediction"]] if "choices" in r else r["linked"]["prediction"] for r in records
    ]
    same = sum(reply[0] == answer for reply, answer in zip(alone, evaluated, strict=True))
    print(f"  {same} answers equal evaluation's")

    started, different, memory = time.perf_counter(), 0, []
    with ThreadPoolExecutor(16) as pool:
        replies = pool.map(ask, itertools.islice(itertools.cycle(records), requests))
        for number, (reply, expected) in enumerate(zip(replies, itertools.cycle(alone)), 1):
            different += reply != expected
            if number % max(1, requests // 5) == 0:
                memory.append(round(server.memory_info().rss / 1e6))
    rate = requests / (time.perf_counter() - started)
    print(
        f"Sixteen clients, {requests} requests: {rate:.0f} a second, {different} differ; MB by fifth {memory}"
    )


if __name__ == "__main__":
    command = [Path(sys.executable).with_name("pipeline"), "serve", "--run", sys.argv[1], "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            load_test(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 5000, address, process)
        finally:
            process.terminate()
