"""The kinds of question."""

import importlib
from typing import Any

from pipeline.datasets.logical import LogicalQuestion
from pipeline.datasets.questions import Question
from pipeline.tasks.base import Task
from pipeline.tasks.choice import MultipleChoice
from pipeline.tasks.logical import LogicalQueries
from pipeline.tasks.open import OpenQuestions

TASKS: dict[str, Task] = {task.name: task for task in (MultipleChoice(), OpenQuestions(), LogicalQueries())}


def task_for(question: Question) -> Task:
    if isinstance(question, LogicalQuestion):
        return TASKS["logical"]
    return TASKS["choice" if question.choices else "open"]


def model_class(task: str, model: str) -> Any:
    module, _, name = TASKS[task].models[model].partition(":")
    return getattr(importlib.import_module(module), name)
