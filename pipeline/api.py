"""The Python API. `import pipeline` offers these names."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.errors import PipelineError, suggest
from pipeline.graph_access import KnowledgeGraph
from pipeline.orchestrator import plan, run_stages, session_for
from pipeline.stages.ingest import available_graph
from pipeline.stages.prepare import Preparation
from pipeline.trained import Run

if TYPE_CHECKING:
    from pipeline.loader import Loader

run = run_stages
# The settings, and whole sections of them, that decide what `batches` yields.
_OF_BATCHES = {"seed", "data", "retrieval", "relevance", "encoder.name"}


def load(
    folder: str | Path, *, graph: str | None = None, uri: str | None = None, device: str | None = None
) -> Run:
    """A finished run, on the graph that it was trained on unless another is named."""
    return Run(folder, graph=graph, uri=uri, device=device)


def open_graph(name: str = "", *, uri: str | None = None) -> KnowledgeGraph:
    """A managed graph by name, ingested now if it is a built-in one, or the graph at `uri`."""
    return KnowledgeGraph(available_graph(name, uri))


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
    from pipeline.loader import Loader
    from pipeline.shards import read_tables

    questions, task, resolved = plan(dataset, recipe, settings, limit)
    if task.name != "choice":
        raise PipelineError("Batches of subgraphs are made for multiple-choice questions only.")
    if unused := [key for key in settings or {} if _OF_BATCHES.isdisjoint((key, key.partition(".")[0]))]:
        raise PipelineError(f"{unused[0]} has no effect on batches. Leave it out.")
    if split not in questions.splits:
        raise PipelineError(f"There is no split named {split!r}. {suggest(split, questions.splits)}")
    if batch_size < 1:
        raise PipelineError("batch_size must be at least 1.")
    members = questions.splits[split]
    preparation = Preparation(task, resolved)
    with session_for(questions, graph, uri)[0] as session:
        retrieved = preparation.retrieve(session, members)
    pruned = read_tables(preparation.prune(retrieved, members).folder)
    return Loader(members, pruned, batch_size, resolved.seed if shuffle else None)
