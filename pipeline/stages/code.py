"""The part of a task's code that each stage runs. An edit of a model thus spares retrieval and pruning."""

from pipeline.provenance import Code, code_of
from pipeline.recipes.schema import Recipe
from pipeline.tasks.base import Task

# The methods of `Task` that import what only the later stages run.
_LATER = {"retrieve": ("pruner", "learner", "complete"), "prune": ("learner", "complete")}


def preparation_code(task: Task, stage: str) -> Code:
    return code_of(["pipeline.stages.prepare", type(task).__module__], without=_LATER[stage])


def model_code(task: Task, recipe: Recipe) -> Code:
    return code_of(_model_modules(task, recipe))


def run_code(task: Task, recipe: Recipe) -> Code:
    """Of all stages after ingest."""
    stages = [f"pipeline.stages.{name}" for name in ("prepare", "train", "evaluate")]
    return code_of([*stages, *_model_modules(task, recipe)])


def _model_modules(task: Task, recipe: Recipe) -> list[str]:
    return [type(task).__module__, task.models[recipe.model].partition(":")[0]]
