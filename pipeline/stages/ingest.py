"""Opens a job's graph, after ingesting it if it is a built-in one that is absent."""

import time
from dataclasses import replace

from pipeline.errors import PipelineError
from pipeline.graphs import find_graph
from pipeline.graphs.builtin import ensure_graph
from pipeline.graphs.session import GraphSession
from pipeline.runtime import distributed
from pipeline.stages.job import Job


def graph_name(job: Job, name: str | None, uri: str | None) -> str:
    name = name or job.questions.default_graph or ""
    if not name and uri is None:
        raise PipelineError("Say which graph these questions are about, with --graph or --uri.")
    return name


def ingest(job: Job, name: str | None = None, uri: str | None = None) -> Job:
    name = graph_name(job, name, uri)
    started, graph = time.perf_counter(), find_graph(name, uri)
    with distributed.main_process_first():
        reused = () if ensure_graph(graph, name) else ("ingest",)
        session = GraphSession(graph)
    seconds = {"ingest": time.perf_counter() - started}
    return replace(job, session=session, graph=session.summary(), seconds=seconds, reused=reused)
