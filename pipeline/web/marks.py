"""Keeps the readings that users mark as right, in a question file that `pipeline run` learns from."""

import json
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from pipeline.errors import PipelineError


def save_mark(path: Path, question: str, topics: Sequence[str], cypher: str) -> int:
    """It replaces an earlier mark of the same question. Returns how many the file now has."""
    mark = {"question": question, "cypher": cypher} | ({"topic": list(topics)} if topics else {})
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        kept = []
        for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
            try:
                if line.strip() and any(
                    json.loads(line).get(key) != mark.get(key) for key in ("question", "topic")
                ):
                    kept.append(line)
            except (ValueError, AttributeError) as error:
                raise PipelineError(
                    f"{path}, line {number}: this is not a JSON object. Mend it first."
                ) from error
        kept.append(json.dumps(mark, ensure_ascii=False).encode())
        draft = path.with_name(f".{path.name}.draft")
        draft.write_bytes(b"".join(line + b"\n" for line in kept))
        draft.replace(path)
    return len(kept)
