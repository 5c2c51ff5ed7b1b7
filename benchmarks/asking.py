"""Asks a run's dev questions through the command, the Python API and `pipeline serve`."""

import itertools
import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import quantiles

import httpx
import psutil

import pipeline
from benchmarks.measure import PIPELINE, SCALE, Meter, measure_command
from pipeline.cli import warm

_CLIENTS = 16


def time_asking(run, questions):
    with tempfile.TemporaryDirectory() as out:
        if run is None:
            measure_command([PIPELINE, "run", "--dataset", "sample", "--recipe", "quick", "--out", out])
        run = run or Path(out)
        lines = (run / "predictions.dev.jsonl").read_bytes().splitlines()
        records = list(map(json.loads, lines[:questions]))
        question, choices = _asked(records[0])
        command = [
            PIPELINE,
            "ask",
            "--run",
            run,
            *(f"--choice={choice}" for choice in choices),
            "--",
            question,
        ]
        warm.stop()
        for what in ("the first, which loads the model", "a second time"):
            print(f"`pipeline ask`, {what}: {measure_command(command)['whole']}")
        warm.stop()
        _through_http(run, records)
        _through_the_api(run, records)


def _asked(record):
    return record["question"], list(record.get("choices", {}).values())


def _one_by_one(name, ask, records, process=None):
    """`ask` gives a tuple that starts with the answer."""
    replies, milliseconds = [], []
    with Meter(process) as meter:
        for record in records:
            started = time.perf_counter()
            replies.append(ask(record))
            milliseconds.append(1000 * (time.perf_counter() - started))
        cost, cuts = meter.lap(), quantiles(milliseconds, n=20, method="inclusive")
    # A bare open question is answered as evaluation answers it with the linker's topic.
    evaluated = [
        r["choices"][r["prediction"]] if "choices" in r else r["linked"]["prediction"] for r in records
    ]
    same = sum(reply[0] == answer for reply, answer in zip(replies, evaluated, strict=True))
    print(f"{name}, {len(records)} questions: {cost}")
    print(f"  median {cuts[9]:.0f} ms, 95th percentile {cuts[18]:.0f} ms; {same} answers equal evaluation's")
    return replies


def _through_the_api(run, records):
    with pipeline.load(run) as model:
        model.warm_up()
        model.ask("Ready?", ["yes", "no"] * model.has_choices)
        _one_by_one("Python API", lambda record: (model.ask(*_asked(record)).answer,), records)


def _through_http(run, records):
    command = [PIPELINE, "serve", "--run", run, "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with httpx.Client(base_url=server.stdout.readline().strip(), timeout=60) as client:
                _load_test(client, server, records)
        finally:
            server.terminate()


def _load_test(client, server, records):
    def ask(record):
        question, choices = _asked(record)
        reply = (
            client.post("api/ask", json={"question": question, "choices": choices}).raise_for_status().json()
        )
        return reply["answer"], reply["probabilities"], reply["reasoning"]

    alone = _one_by_one("HTTP, one client", ask, records, server)
    requests, started, different, memory = SCALE * len(records), time.perf_counter(), 0, []
    with ThreadPoolExecutor(_CLIENTS) as pool:
        replies = pool.map(ask, records * SCALE)
        for number, (reply, expected) in enumerate(zip(replies, itertools.cycle(alone)), 1):
            different += reply != expected
            if number % (requests // 5) == 0:
                memory.append(round(server.memory_info().rss / 1e6))
    rate = requests / (time.perf_counter() - started)
    print(f"HTTP, {_CLIENTS} clients, {requests} requests: {rate:.0f} a second, {different} differ")
    print(f"  the server's MB after each fifth: {memory}")
