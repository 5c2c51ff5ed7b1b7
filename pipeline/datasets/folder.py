"""A user's own questions: a folder with `train`, `dev` and `test` as JSON, CSV or Excel files."""

import re
from pathlib import Path

from ingest.errors import InputError
from pipeline.datasets.parsing import read_questions
from pipeline.datasets.questions import Question, QuestionSet, cut_dev

_NAMES = {"train": "train", "dev": "dev|val|valid|validation", "test": "test"}
_READABLE = r"(jsonl|ndjson|json|csv|tsv)(\.(gz|bz2|xz|zst|zip))?|xlsx"
_UNREADABLE = r"(\w+\.)?(xls[mb]?|ods|numbers|parquet|arrow|txt|zip|gz)"


def split_files(folder: Path) -> dict[str, Path]:
    files = {}
    for split, names in _NAMES.items():
        found, unreadable = (
            sorted(
                path for path in folder.iterdir() if re.fullmatch(rf"(?i)({names})\.({suffixes})", path.name)
            )
            for suffixes in (_READABLE, _UNREADABLE)
        )
        # Passing over it would silently drop test, or cut another dev from train.
        if unreadable and not found:
            raise InputError(f"{unreadable[0]}: save these questions as .csv, .tsv, .xlsx, .json or .jsonl.")
        if len(found) > 1:
            raise InputError(f"{folder}: both {found[0].name} and {found[1].name} are there. Keep one.")
        if found:
            files[split] = found[0]
    return files


def load_folder(folder: Path) -> QuestionSet:
    files = split_files(folder)
    if "train" not in files:
        raise InputError(f"{folder}: a folder of questions needs train.csv, train.xlsx or train.jsonl.")
    splits: dict[str, list[Question]] = {split: read_questions(path) for split, path in files.items()}
    for split, questions in splits.items():
        if split != "test" and not questions[0].is_labelled:
            raise InputError(f"{files[split]}: these questions need an `answer` (or `answers`), or `cypher`.")
        if bool(questions[0].choices) != bool(splits["train"][0].choices):
            raise InputError(f"{files[split]}: only one of this file and {files['train'].name} has choices.")
    if "dev" not in splits:
        splits = cut_dev(splits.pop("train")) | splits
    return QuestionSet(folder.resolve().name, splits)
