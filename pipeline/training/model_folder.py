"""A model's folder: its description as JSON and its weights as safetensors. Loading one runs no code."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_model, save_model

from models.device import best_device
from models.memory import must_fit
from pipeline.cache import file_digest
from pipeline.errors import PipelineError
from pipeline.recipes.schema import Recipe
from pipeline.stages.evaluate import WEIGHTS_DIGEST
from pipeline.tasks.base import Learner, Task

_WEIGHTS = "weights.safetensors"


def save_learner(learner: Learner[Any, Any], folder: Path) -> None:
    folder.mkdir()
    learner.describe(folder)
    save_model(learner.model, str(folder / _WEIGHTS))
    (folder / WEIGHTS_DIGEST).write_text(file_digest(folder / _WEIGHTS))


def load_learner(task: Task, recipe: Recipe, folder: Path) -> Learner[Any, Any]:
    try:
        if file_digest(folder / _WEIGHTS) != (folder / WEIGHTS_DIGEST).read_text():
            raise ValueError("its weights do not match their checksum.")
        learner = task.learner().from_description(recipe, folder)
        load_model(learner.model, folder / _WEIGHTS)
    except (SafetensorError, OSError, ValueError, RuntimeError) as error:
        raise PipelineError(f"The model in {folder} cannot be loaded: {error}") from error
    with must_fit("the model"):
        learner.model.to(best_device()).eval()
    return learner
