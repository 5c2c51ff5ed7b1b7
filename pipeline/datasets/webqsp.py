"""WebQSP (Yih et al. 2016): the WebQuestions that Freebase can answer, with their answers made whole."""

import gzip
import json
import zipfile
from pathlib import Path
from typing import Any

from ingest.errors import InputError
from pipeline.datasets.questions import AmbiguousQuestion, Question, QuestionSet, cut_dev
from pipeline.storage.downloads import Published, find_local

PARSES = Published(
    "webq",
    "https://download.microsoft.com/download/F/5/0/F5012144-A4FB-4084-897F-CFDA99C60BDF/WebQSP.zip",
    None,
)


def load() -> QuestionSet:
    train, test = map(_read, ("WebQSP.train.json", "WebQSP.test.json"))
    return QuestionSet("webqsp", cut_dev(train) | {"test": test}, "freebase")


def _read(name: str) -> list[Question]:
    try:
        return list(map(_question, read_parses(name)))
    except (KeyError, TypeError, IndexError) as error:
        raise InputError(f"{name}: this is not the published WebQSP file ({error!r}).") from None


def _question(record: dict[str, Any]) -> Question:
    """Of a parse, only the topic and the answers are read. The rest gives the answer away."""
    parses = record["Parses"]
    lists = dict.fromkeys(
        tuple(answer["EntityName"] or answer["AnswerArgument"] for answer in parse["Answers"])
        for parse in parses
    )
    answers = sorted(lists, key=lambda each: not each)
    return AmbiguousQuestion(
        id=record["QuestionId"],
        text=record["RawQuestion"],
        topics=tuple(dict.fromkeys(filter(None, (parse["TopicEntityName"] for parse in parses)))),
        answers=answers[0],
        other_answers=tuple(answers[1:]),
    )


def read_parses(name: str) -> list[dict[str, Any]]:
    path = find_local("webq", name, f"{name}.gz") or PARSES.fetch()
    try:
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = {Path(member).name: member for member in archive.namelist()}
                content = archive.read(members[name])
        else:
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        return json.loads(content)["Questions"]
    except (ValueError, KeyError, TypeError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: this is not WebQSP's {name} ({error}).") from None
