"""The kinds of question."""

import importlib
from typing import Any

from pipeline.datasets.questions import Question
from pipeline.errors import PipelineError
from pipeline.tasks.base import Task
from pipeline.tasks.choice import MultipleChoice

TASKS: dict[str, Task] = {task.name: task for task in (MultipleChoice(),)}


def task_for(question: Question) -> Task:
    name = "choice" if question.choices else "open"
    if name not in TASKS:
        raise PipelineError("These questions have no `choices`, and only multiple choice is supported.")
    return TASKS[name]


def model_class(task: str, model: str) -> Any:
    module, _, name = TASKS[task].models[model].partition(":")
    return getattr(importlib.import_module(module), name)
