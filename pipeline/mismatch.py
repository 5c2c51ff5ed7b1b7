"""Finds out from the pruned tables whether a graph and a set of questions are about different things."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from pipeline.cache import Output, cached
from pipeline.datasets.questions import Question, full_digest
from pipeline.report.statistics import interval
from retrieval.schema import NodeType

if TYPE_CHECKING:
    from pipeline.shards import Tables

_CAUSES = {
    "nothing_linked": "link no entity",
    "no_choice_linked": "have no choice in the graph",
    "no_right_candidate": "have no right answer among their candidates",
}
# An entity that a larger share of the questions link is part of their wording, like "need" or "live".
_FILLER_SHARE = 0.2
# A bare majority of fewer questions may be chance.
_MIN_QUESTIONS = 10
_EXAMPLES = 3
_MAX_CHARACTERS = 160
# For each question, a key of `_CAUSES`, or "" if the graph covers it.
_Faults = list[str]


class Mismatch(NamedTuple):
    splits: Mapping[str, Sequence[Question]]
    # Only of the splits that the graph mostly fails.
    faults: dict[str, _Faults]

    def counts(self) -> dict[str, dict[str, int]]:
        return {split: dict(Counter(filter(None, faults))) for split, faults in self.faults.items()}

    def warnings(self, *, quote_train: bool = False) -> list[str]:
        """One text, or none. What is stored in a run must not quote a training question."""
        if not self.faults:
            return []
        lines = ["The graph and the questions do not match, so the scores say little about the model."]
        for split, causes in self.counts().items():
            parts = " and ".join(f"{count:,} {_CAUSES[cause]}" for cause, count in causes.items())
            lines.append(f"Of {len(self.splits[split]):,} {split} questions, {parts}.")
        examples = dict.fromkeys(
            f"  For example: {_quote(question, fault)}"
            for split, faults in self.faults.items()
            for question, fault in zip(self.splits[split], faults, strict=True)
            if fault and (quote_train or split != "train")
        )
        advice = "Check --graph, and that the questions spell names as the graph does."
        return ["\n".join([*lines, *islice(examples, _EXAMPLES), advice])]


def find_mismatch(
    task: str, splits: Mapping[str, Sequence[Question]], pruned: Mapping[str, Output]
) -> Mismatch:
    faults = {split: _faults(task, splits[split], output) for split, output in pruned.items()}
    pooled = [fault for each in faults.values() for fault in each]
    fails_all = _mostly(pooled) if len(pooled) >= _MIN_QUESTIONS else _surely_mostly(pooled)
    # A split that fails alone must do so beyond chance, since it may have only a few questions.
    fails = _mostly if fails_all else _surely_mostly
    return Mismatch(splits, {split: each for split, each in faults.items() if fails(each)})


def _mostly(faults: _Faults) -> bool:
    return 2 * faults.count("") < len(faults)


def _surely_mostly(faults: _Faults) -> bool:
    return _mostly(faults) and interval([float(bool(fault)) for fault in faults])[0] > 0.5


def _faults(task: str, questions: Sequence[Question], pruned: Output) -> _Faults:
    def build(_: Any) -> dict[str, Any]:
        from pipeline.shards import read_tables

        check = {"choice": _choice_faults, "open": _open_faults, "logical": _logical_faults}[task]
        return {"faults": check(questions, read_tables(pruned.folder))}

    return cached("mismatch", [pruned.key, full_digest(questions)], build).summary["faults"]


def _choice_faults(questions: Sequence[Question], tables: "Tables") -> _Faults:
    subgraphs = (
        (entities.values.to_numpy(), types.values.to_numpy())
        for entities, types in zip(
            tables["subgraphs"]["entity"], tables["subgraphs"]["node_type"], strict=True
        )
    )
    topics: list[set[int]] = []
    links_a_choice = []
    for question in questions:
        own = list(islice(subgraphs, len(question.choices)))
        topics.append({e for entities, types in own for e in entities[types == NodeType.QUESTION].tolist()})
        links_a_choice.append(any((types == NodeType.ANSWER).any() for _, types in own))
    frequency = Counter(entity for linked in topics for entity in linked)
    fillers = {
        entity for entity, count in frequency.items() if count > max(2, _FILLER_SHARE * len(questions))
    }
    choice_sets = [frozenset(map(str.casefold, question.choices)) for question in questions]
    shared = Counter(choice_sets)

    def fault(linked: set[int], has_choice: bool, choices: frozenset[str]) -> str:
        if not linked:
            return "nothing_linked"
        # Choices that most questions share, like yes and no, need not be entities.
        are_labels = 2 * shared[choices] > len(questions)
        return "" if has_choice or (are_labels and linked - fillers) else "no_choice_linked"

    return list(map(fault, topics, links_a_choice, choice_sets))


def _open_faults(questions: Sequence[Question], tables: "Tables") -> _Faults:
    from pipeline.tasks.open.tables import Pruned

    split = Pruned(questions, tables)

    def fault(index: int) -> str:
        if not split.given[index]:
            return "nothing_linked"
        is_reached = (split.right(index, split.examples[row]).any() for row in split.given[index])
        return "no_right_candidate" if questions[index].answers and not any(is_reached) else ""

    return list(map(fault, range(len(questions))))


def _logical_faults(questions: Sequence[Question], tables: "Tables") -> _Faults:
    """Retrieval has already refused a query whose entities the graph lacks."""
    names = set(tables["entities"]["name"].to_pylist())
    return ["no_right_candidate" if q.answers and names.isdisjoint(q.answers) else "" for q in questions]


def _quote(question: Question, fault: str) -> str:
    if fault == "nothing_linked":
        title, missing = "topic", question.topics
    else:
        title, missing = (
            ("choices", question.choices) if question.choices else ("answer", question.answers or ())
        )
    return _shorten(question.text) + (f" ({title}: {_shorten('; '.join(missing))})" if missing else "")


def _shorten(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _MAX_CHARACTERS else f"{text[: _MAX_CHARACTERS - 3]}..."
