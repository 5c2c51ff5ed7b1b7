"""Scores a run on `dated` on other wordings of time: `python -m benchmarks.time_wordings RUN`.

The wordings are model-written, have no tense word, and were not seen while the ranker was tuned. Each is put
to every test ship.
"""

import json
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from statistics import fmean

import pipeline
from benchmarks.write_dated_sample import TEMPLATES
from pipeline.datasets import load_dataset
from pipeline.report.statistics import interval


def reworded() -> Iterator[dict]:
    wordings = json.loads(Path(__file__).with_suffix(".json").read_text())
    for question, kind in zip(load_dataset("dated").splits["test"], cycle(TEMPLATES)):
        patterns = (re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+)", re.escape(text)) for text in TEMPLATES[kind][2])
        slots = next(filter(None, (re.fullmatch(pattern, question.text) for pattern in patterns))).groupdict()
        for number, wording in enumerate(wordings.get(kind, ())):
            yield {
                "id": f"{kind} {number} {question.id}",
                "question": wording.format(**slots),
                "topic": question.topics[0],
                "answers": question.answers,
            }


def main(folder: Path) -> None:
    scores = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, pipeline.load(folder) as run:
        questions = Path(scratch) / "wordings.jsonl"
        questions.write_text("".join(json.dumps(record) + "\n" for record in reworded()))
        predictions = run.evaluate(questions, out=Path(scratch) / "scored") / "predictions.test.jsonl"
        for record in map(json.loads, predictions.read_text().splitlines()):
            scores[record["id"].split()[0]].append(record["scores"]["f1"])
    scores["one time"] = [score for kind, own in scores.items() if kind != "all" for score in own]
    for kind, own in scores.items():
        print(
            "{:9} {:4} questions, F1 {:.3f} ({:.3f} to {:.3f})".format(
                kind, len(own), fmean(own), *interval(own)
            )
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
