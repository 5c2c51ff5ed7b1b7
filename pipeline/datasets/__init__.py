"""The built-in question sets, and the user's own."""

import importlib
from dataclasses import replace
from pathlib import Path

from pipeline.datasets.folder import load_folder
from pipeline.datasets.questions import QuestionSet
from pipeline.errors import PipelineError, suggest
from pipeline.storage.published import PACKAGED_GRAPHS

# Those that do not ship in the package each have a module here, with `load() -> QuestionSet`.
DATASETS = ("sample", "obqa", "csqa", "medqa", "webq", "webqsp", "dated", "fb15k237", "zograscope")


def source_of(dataset: str | Path) -> str:
    return str(dataset if dataset in DATASETS else Path(dataset).resolve())


def load_dataset(dataset: str | Path) -> QuestionSet:
    """A built-in set by its name, or else a folder. `./obqa` is a folder."""
    if isinstance(dataset, str) and dataset in PACKAGED_GRAPHS:
        return replace(load_folder(PACKAGED_GRAPHS[dataset].parent), default_graph=dataset)
    if dataset in DATASETS:
        return importlib.import_module(f"{__name__}.{dataset}").load()
    if Path(dataset).is_dir():
        return load_folder(Path(dataset))
    raise PipelineError(
        f"{dataset} is neither a folder nor a built-in question set. {suggest(str(dataset), DATASETS)}"
    )
