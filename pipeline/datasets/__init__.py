"""The built-in question sets, and the user's own."""

import importlib
from pathlib import Path

from pipeline.datasets.folder import load_folder
from pipeline.datasets.questions import QuestionSet
from pipeline.errors import PipelineError, suggest

# Each module has `load() -> QuestionSet`.
DATASETS = {
    "sample": "pipeline.datasets.sample_set",
    "obqa": "pipeline.datasets.obqa",
    "csqa": "pipeline.datasets.csqa",
    "medqa": "pipeline.datasets.medqa",
    "webq": "pipeline.datasets.webq",
    "dated": "pipeline.datasets.dated_set",
    "fb15k237": "pipeline.datasets.fb15k237",
}


def load_dataset(dataset: str | Path) -> QuestionSet:
    """A built-in set by its name, or else a folder. `./obqa` is a folder."""
    if isinstance(dataset, str) and dataset in DATASETS:
        return importlib.import_module(DATASETS[dataset]).load()
    if Path(dataset).is_dir():
        return load_folder(Path(dataset))
    raise PipelineError(
        f"{dataset} is neither a folder nor a built-in question set. {suggest(str(dataset), DATASETS)}"
    )
