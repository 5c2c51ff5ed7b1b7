"""The Python API. `import pipeline` offers these names."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.errors import PipelineError, suggest
from pipeline.knowledge_graph import KnowledgeGraph
from pipeline.registry import PARSER
from pipeline.runs.folder import read_report
from pipeline.runs.loading import Run
from pipeline.runs.orchestrator import run
from pipeline.runs.parsing import Text2Cypher
from pipeline.runs.plan import plan
from pipeline.stages.ingest import ingest
from pipeline.stages.prepare import prune, retrieve
from pipeline.storage.shards import read_tables

if TYPE_CHECKING:
    from pipeline.tasks.choice.loader import Loader

__all__ = ["batches", "load", "open_graph", "run"]
# The settings, and whole sections of them, that decide what `batches` yields.
_BATCH_SETTINGS = {"seed", "data", "retrieval", "relevance", "encoder.name"}


def load(
    folder: str | Path | None = None,
    *,
    graph: str | None = None,
    uri: str | None = None,
    glossary: str | Path | None = None,
    model: str | type | None = None,
    device: str | None = None,
) -> Run | Text2Cypher:
    """A finished run's model, or without `folder` the shipped `text2cypher`, with its graph."""
    if folder is not None and read_report(Path(folder)).model != PARSER:
        if glossary:
            raise PipelineError(f"Only {PARSER} reads a glossary.")
        return Run(folder, graph=graph, uri=uri, model=model, device=device)
    if folder is None and graph is None and uri is None:
        raise PipelineError("Give a finished run with --run, or a graph to ask with --graph or --uri.")
    if model not in (None, PARSER) or device not in (None, "auto", "cpu"):
        raise PipelineError(f"{PARSER} runs on the CPU, and takes no --model. For another model, give --run.")
    return Text2Cypher(folder, graph=graph, uri=uri, glossary=glossary)


def open_graph(
    name: str = "", *, uri: str | None = None, glossary: str | Path | None = None
) -> KnowledgeGraph:
    """A managed graph by name, ingested now if it is a built-in one, or the graph at `uri`."""
    return KnowledgeGraph(Text2Cypher(graph=name, uri=uri, glossary=glossary))


def batches(
    dataset: str | Path,
    split: str = "train",
    *,
    batch_size: int = 32,
    shuffle: bool = False,
    graph: str | None = None,
    uri: str | None = None,
    recipe: str | Path = "quick",
    settings: Mapping[str, Any] | None = None,
    limit: int | None = None,
) -> "Loader":
    """A multiple-choice split, retrieved and pruned as `run` would, in batches of `batch_size` questions."""
    from pipeline.tasks.choice.loader import Loader

    job = plan(dataset, recipe, settings, limit)
    questions = job.questions
    if job.task.name != "choice":
        raise PipelineError("Batches of subgraphs are made for multiple-choice questions only.")
    if unused := [key for key in settings or {} if _BATCH_SETTINGS.isdisjoint((key, key.partition(".")[0]))]:
        raise PipelineError(f"{unused[0]} has no effect on batches. Leave it out.")
    if split not in questions.splits:
        raise PipelineError(f"There is no split named {split!r}. {suggest(split, questions.splits)}")
    if batch_size < 1:
        raise PipelineError("batch_size must be at least 1.")
    job = ingest(
        replace(job, questions=replace(questions, splits={split: questions.splits[split]})), graph, uri
    )
    with job.session or nullcontext():
        job = retrieve(job)
    pruned = read_tables(prune(job).pruned[split].folder)
    return Loader(questions.splits[split], pruned, batch_size, job.task.recipe.seed if shuffle else None)
