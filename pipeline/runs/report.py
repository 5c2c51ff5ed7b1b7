"""The type of `report.json`, and the one place where a report is made."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from pydantic import BaseModel

from pipeline.datasets.questions import full_digest
from pipeline.stages.job import Job
from pipeline.storage.cache import Output, digest
from pipeline.storage.provenance import code_of

RUN_FORMAT = 4
# The fields that an evaluation's report takes from the run's.
OF_TRAINING = {"recipe", "dataset_source", "limit", "facts", "device", "ranks", "epochs"}
_STAGE_MODULES = [f"pipeline.stages.{name}" for name in ("prepare", "train", "evaluate")]


class GraphSummary(BaseModel, frozen=True, extra="allow"):
    """The other fields are those of `GraphInfo`."""

    name: str
    managed: bool
    fingerprint: str


class Identity(BaseModel, frozen=True):
    """Digests that tell runs apart."""

    # Of the questions, the graph, the settings, the seed, the code and the libraries.
    id: str
    # The same without the code and the libraries.
    inputs: str = ""
    # The same without the seed and the libraries. An evaluation has that of its model's run.
    experiment: str = ""
    # The fields of a `Code`.
    code: dict[str, Any] = {}
    question_digests: dict[str, str] = {}


class Report(Identity, frozen=True):
    """A field has a default if a run that stopped early, or one of an earlier format, may lack it."""

    format: int
    dataset: str
    dataset_source: str
    limit: int | None
    task: str
    model: str
    # A digest of the model's class, if it is a user's own.
    model_digest: str | None = None
    recipe: str
    main_metric: str
    graph: GraphSummary
    # Their `source` and `count`.
    facts: dict[str, Any] | None = None
    # By its name in the recipe, the digest of each local model that the run has a copy of.
    pretrained: dict[str, str] = {}
    device: str | None = None
    ranks: int | None = None
    # Each one's `epoch`, `loss`, `dev` score and `seconds`.
    epochs: list[dict[str, int | float]] = []
    seconds: dict[str, float]
    reused: list[str]
    warnings: list[str] = []
    # The rest is by split.
    questions: dict[str, int]
    shards: dict[str, str]
    prepared_from: dict[str, str] = {}
    mismatch: dict[str, dict[str, int]] = {}
    repeated_from_train: dict[str, int] = {}
    metrics: dict[str, dict[str, float]] = {}
    intervals: dict[str, dict[str, tuple[float, float]]] = {}
    slices: dict[str, dict[str, Any]] = {}
    calibration: dict[str, dict[str, Any]] = {}
    coverage: dict[str, dict[str, int | float]] = {}
    examples: dict[str, list[dict[str, Any]]] = {}

    @classmethod
    def of(cls, job: Job, identity: Identity, **origin: Any) -> Self:
        """`origin` has the fields that say what the run was given, which a job does not know."""
        results = dict(job.trained.summary) if job.trained else {}
        results |= by_section(job.evaluated)
        return cls(
            format=RUN_FORMAT,
            dataset=job.questions.name,
            task=job.task.name,
            model=job.task.recipe.model,
            model_digest=job.task.model.digest,
            main_metric=job.task.main_metric,
            graph=GraphSummary(**job.graph),
            seconds=job.seconds,
            reused=list(job.reused),
            warnings=list(job.warnings),
            questions={split: len(questions) for split, questions in job.questions.splits.items()},
            shards={split: output.key for split, output in job.pruned.items()},
            mismatch=job.mismatch,
            repeated_from_train=job.repeated_from_train,
            **dict(identity) | origin | results,
        )

    def to_json(self) -> str:
        fields = {"format": self.format, "limit": self.limit} | self.model_dump(exclude_none=True)
        return json.dumps(fields, indent=2, ensure_ascii=False)


def by_section(evaluated: Mapping[str, Output]) -> dict[str, dict[str, Any]]:
    """The splits' summaries, as a report holds them: by section, and then by split."""
    sections: dict[str, dict[str, Any]] = {}
    for split, output in evaluated.items():
        for section, content in output.summary.items():
            sections.setdefault(section, {})[split] = content
    return sections


def identify(job: Job, experiment: str | None = None) -> Identity:
    """A run's identity, known before any stage. With `experiment`, that of a finished evaluation of it."""
    task = job.task
    content = {split: full_digest(questions) for split, questions in job.questions.splits.items()}
    code = code_of(_STAGE_MODULES).merged(task.code("retriever", "pruner", "coverage"), task.model.code())
    given: list[Any] = [content, job.graph["fingerprint"], experiment]
    if not experiment:
        unseeded = replace(task, recipe=task.recipe.model_copy(update={"seed": 0}))
        given += [task.retrieve_settings(), task.prune_settings(), unseeded.train_settings()]
    inputs = digest([given, task.recipe.seed])
    return Identity(
        id=digest([inputs, code, [output.key for output in job.evaluated.values()]]),
        inputs=inputs,
        experiment=experiment or digest([given, code.source]),
        code=code._asdict(),
        question_digests={split: content[split] for split in job.questions.held_out},
    )
