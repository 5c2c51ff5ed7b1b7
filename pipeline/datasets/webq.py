"""WebQuestions (Berant et al. 2013), with the topic entities that WebQSP (Yih et al. 2016) marks in it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from ingest.errors import InputError
from pipeline.datasets.questions import Question, QuestionSet, cut_dev
from pipeline.datasets.webqsp import read_parses
from pipeline.storage.downloads import Published

DEV_QUESTIONS = 755
_STAGG = "https://raw.githubusercontent.com/scottyih/STAGG/6a4206b5108d917925f1c59f340b097929dbb0c3"
QUESTIONS = {
    split: Published("webq", f"{_STAGG}/webquestions.examples.{split}.json", sha256)
    for split, sha256 in {
        "train": "fb1797e4554a1b1be642388367de1379f8c0d5afc609ac171492c67f7b70cb1e",
        "test": "e3d4550e90660aaabe18458ba34b59f2624857273f375af7353273ce8b84ce6e",
    }.items()
}
_PARSE_FILES = [f"WebQSP.{split}{part}.json" for split in QUESTIONS for part in ("", ".partial")]
# One answer of `(list (description "Jaxon Bieber") (description Poet))`. Inner quotes are not always escaped.
_ANSWER = re.compile(r'\(description (?:"(.*?)"|(.+?))\)(?= \(description |\)$)', re.DOTALL)


def load() -> QuestionSet:
    topics = dict(_marked_topics())
    train, test = (
        _read(QUESTIONS[split].fetch(), prefix, topics)
        for split, prefix in (("train", "WebQTrn"), ("test", "WebQTest"))
    )
    return QuestionSet(
        "webq", cut_dev(train, min(DEV_QUESTIONS, len(train) // 2)) | {"test": test}, "freebase"
    )


def _read(path: Path, prefix: str, topics: dict[str, list[str]]) -> list[Question]:
    """WebQSP numbers the questions in their published order. The URL's topic is the second choice."""
    try:
        return [
            Question(
                id=(id := f"{prefix}-{number}"),
                text=record["utterance"],
                topics=(*topics.get(id, ()), record["url"].rpartition("/")[2].replace("_", " ")),
                answers=tuple(
                    re.sub(r"\\(.)", r"\1", quoted) or bare
                    for quoted, bare in _ANSWER.findall(record["targetValue"])
                ),
            )
            for number, record in enumerate(json.loads(path.read_bytes()))
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: this is not the published WebQuestions file ({error}).") from None


def _marked_topics() -> Iterator[tuple[str, list[str]]]:
    """The rest of a parse gives the answer away, and is not read."""
    for name in _PARSE_FILES:
        for record in read_parses(name):
            if topic := next(filter(None, (parse["TopicEntityName"] for parse in record["Parses"])), None):
                yield record["QuestionId"], [topic]
