"""The JSON API, and the page that calls it."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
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
from pipeline.text2cypher.reply import Reply
from pipeline.web.guard import Guard


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid")
    question: str
    choices: list[str] = []
    topics: list[str] = []


class RunInfo(BaseModel):
    dataset: str
    model: str
    graph: str
    has_choices: bool
    metrics: dict[str, dict[str, float]]
    examples: list[Asked]


def create_app(run: Run | Text2Cypher) -> FastAPI:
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

    @app.post("/api/ask")
    async def ask(asked: Asked) -> Answer | Reply:
        """Answer one question. A multiple-choice model needs `choices`; an open one takes none."""
        try:
            return await asyncio.wrap_future(
                worker.submit(run.ask, asked.question, asked.choices, topics=asked.topics)
            )
        except PipelineError as error:
            raise HTTPException(422, str(error)) from error
        except (GraphError, ModelError) as error:
            raise HTTPException(503, str(error)) from error

    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app
