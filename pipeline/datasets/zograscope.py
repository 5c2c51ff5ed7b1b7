"""ZOGRASCOPE (Cazzaro et al. 2025): questions with their Cypher, about Neo4j's POLE graph.

Only each question and its query are read. Dev is cut from the training file.
"""

import csv
import re
from pathlib import Path

from cypher.expressions import sort_key
from cypher.kinds import ISO, Kind, ValueKind
from pipeline.datasets.questions import QueryQuestion, Question, QuestionSet, cut_dev
from pipeline.storage.downloads import Published
from pipeline.storage.published import ZOGRASCOPE

FILES = {
    name: Published("zograscope", f"{ZOGRASCOPE}/{path}", sha256)
    for name, path, sha256 in (
        (
            "train",
            "data/zograscope_train_v1.csv",
            "b889c4b6866d0750b89bde4ef13a20cd920cb7da4ba83262106d43a38c62b77d",
        ),
        (
            "test",
            "data/zograscope_test_v1.csv",
            "61b9a9cedcfd975a9a42cb292d5f1a197fe2292c036426eb6e76238673ede23f",
        ),
        ("iid", "data/ids_iid_test.txt", "2176d38f02ea682538aeaca5d0f25903c20f47379abe1d6ef078b7dae742fbaf"),
        (
            "glossary",
            "schema/graph_schema.json",
            "8838a60066f1135e6c227bf9ae4e9ff52235a6a00de94a7e6d023de4cb7270a7",
        ),
    )
}
_DAY, _NUMBER = ValueKind(Kind.DATE, "%d/%m/%Y"), ValueKind(Kind.NUMBER, "1234.5")
# The published queries sort these as the text that they are stored as, which puts 9/08 after 31/08.
_SORTED = {
    "date": _DAY,
    "call_date": _DAY,
    "year": _NUMBER,
    "call_duration": _NUMBER,
    "call_time": ValueKind(Kind.TIME, ISO),
}
_FIRST_NAME = re.compile(r"\b(x\d+)\.name\b")
_RANKING = re.compile(r"RETURN (.+?)\s+ORDER BY (\w+\.(\w+)) (ASC|DESC)\s+LIMIT 1")


def load() -> QuestionSet:
    iid = set(FILES["iid"].fetch().read_text(encoding="utf-8").split())
    splits = cut_dev(_read(FILES["train"].fetch())) | {"test": _read(FILES["test"].fetch(), iid)}
    return QuestionSet("zograscope", splits, "pole", glossary=FILES["glossary"].fetch())


def _read(path: Path, iid: set[str] | None = None) -> list[Question]:
    questions: list[Question] = []
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            # Once ingested, `name` is the full name.
            cypher = _FIRST_NAME.sub(r"\1.source_name", row["mr"])
            ranking = _RANKING.search(cypher)
            # Nearly nobody in the graph has an age, so a ranking by age has no answer.
            if ranking and ranking[3] not in _SORTED:
                continue
            tags = () if iid is None else ("iid" if row["id"] in iid else "compositional",)
            questions.append(
                QueryQuestion(
                    row["id"],
                    row["nl"].strip(),
                    tags=tags,
                    cypher=cypher,
                    answer_cypher=_RANKING.sub(
                        _truly_ranked, _FIRST_NAME.sub(r"coalesce(\1.source_name, \1.name)", row["mr"])
                    ),
                )
            )
    return questions


def _truly_ranked(ranking: re.Match[str]) -> str:
    """In the true order, and with all that tie."""
    returned, stored, key, order = ranking.groups()
    grouped = f"WITH {sort_key(stored, _SORTED[key])} AS rank, collect({returned}) AS best"
    return f"{grouped} ORDER BY rank {order} LIMIT 1 UNWIND best AS answer RETURN answer"
