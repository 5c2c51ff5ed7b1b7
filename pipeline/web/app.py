"""The JSON API, and the page that calls it."""

import asyncio
import json
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict

from cypher.errors import GraphError
from models.errors import ModelError
from pipeline.errors import PipelineError
from pipeline.runs.loading import Run
from pipeline.runs.parsing import Text2Cypher
from pipeline.tasks.answers import Answer
from pipeline.text2cypher.outline import Part, outline
from pipeline.text2cypher.reply import Reply
from pipeline.web.guard import Guard
from pipeline.web.marks import save_mark

T = TypeVar("T")


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid")
    question: str
    choices: list[str] = []
    topics: list[str] = []


class AskedAs(Asked):
    # For text2cypher: the Cypher of one of the question's readings, to answer under that one.
    cypher: str | None = None


class Outline(BaseModel):
    parts: list[Part]
    examples: list[str]


class Marked(BaseModel):
    folder: str
    questions: int


class RunInfo(BaseModel):
    dataset: str
    model: str
    graph: str
    has_choices: bool
    metrics: dict[str, dict[str, float]]
    examples: list[Asked]


def create_app(run: Run | Text2Cypher, marks: Path | None = None) -> FastAPI:
    """Returns once the model and the graph's server are warm."""
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="kgqa-pipeline", version=version("kgqa-pipeline"), docs_url=None, redoc_url=None)
    app.add_middleware(Guard)
    # A foreign name that resolves to this machine would otherwise count as our own origin.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    report = run.report
    examples = [
        Asked(question=example["question"], choices=list(example.get("choices", {}).values()))
        for example in report.get("examples", {}).get("dev", [])
    ]
    # One thread, because torch keeps a pool of workers and of memory for each thread that calls it.
    worker = ThreadPoolExecutor(1)
    worker.submit(run.warm_up).result()
    first = examples[0] if examples else Asked(question="Ready?", choices=["yes", "no"] * run.has_choices)
    worker.submit(run.ask, first.question, first.choices).result()

    @app.exception_handler(RequestValidationError)
    async def refuse(_: Request, error: RequestValidationError) -> Response:
        """FastAPI's own reply repeats the input, and fails where that is NaN or not Unicode."""
        faults = [{key: fault[key] for key in ("type", "loc", "msg")} for fault in error.errors()]
        return Response(json.dumps({"detail": faults}), 422, media_type="application/json")

    @app.get("/api/run")
    async def describe_run() -> RunInfo:
        """The model that answers, with a few of its dev questions."""
        return RunInfo(
            **{field: report[field] for field in ("dataset", "model", "metrics")},
            graph=report["graph"]["name"],
            has_choices=run.has_choices,
            examples=examples,
        )

    async def in_turn(work: Callable[..., T], *arguments: Any) -> T:
        try:
            return await asyncio.wrap_future(worker.submit(work, *arguments))
        except PipelineError as error:
            raise HTTPException(422, str(error)) from error
        except (GraphError, ModelError, OSError) as error:
            raise HTTPException(503, str(error)) from error

    def answer(asked: AskedAs) -> Answer | Reply:
        if asked.cypher is None:
            return run.ask(asked.question, asked.choices, topics=asked.topics)
        if isinstance(run, Run) or asked.choices:
            raise PipelineError("Only text2cypher has readings to choose from, and it takes no choices.")
        return run.answerer.read_as(asked.question, asked.cypher, topics=asked.topics)

    @app.post("/api/ask")
    async def ask(asked: AskedAs) -> Answer | Reply:
        """Answer one question. A multiple-choice model needs `choices`; an open one takes none."""
        return await in_turn(answer, asked)

    @app.get("/api/names")
    async def complete(text: Annotated[str, Query(max_length=200)]) -> list[str]:
        """The graph's names that `text` may be the start of."""
        return await in_turn(run.complete, text)

    if isinstance(run, Text2Cypher):
        from pipeline.text2cypher.suggestions import suggest_questions

        folder = marks or Path("marked", re.sub(r"[^\w-]+", "-", run.graph.name))

        @lru_cache(1)
        def outline_in(_state: str) -> Outline:
            return Outline(
                parts=outline(run.answerer.view.ontology), examples=suggest_questions(run.answerer)
            )

        @app.get("/api/schema")
        async def describe_schema() -> Outline:
            """The graph's schema in brief, and some questions that it can answer."""
            return await in_turn(lambda: outline_in(run.answerer.current_view().state))

        @app.post("/api/marks")
        async def mark(asked: AskedAs) -> Marked:
            """Save a question with its right reading, for `pipeline run` to learn from."""
            reply = await in_turn(answer, asked)
            if not reply.cypher:
                raise HTTPException(
                    422, "The question was declined. Give the `cypher` of one of its readings."
                )
            count = await in_turn(
                save_mark, folder / "train.jsonl", reply.question, asked.topics, reply.cypher
            )
            return Marked(folder=str(folder), questions=count)

    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app
