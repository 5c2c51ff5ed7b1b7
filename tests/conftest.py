"""Fixtures for all tests. Every graph is served by a real Neo4j, in a home of the tests' own."""

import contextlib
import os
import shutil
import string
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from hypothesis import settings

from cypher import server
from cypher.java import QUICK_START, java_command
from cypher.managed import ManagedGraph

if "PYTEST_XDIST_WORKER" in os.environ:
    # OpenMP's threads spin while they wait, and would starve the other workers.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIPELINE_HOME", str(folder))
        # Commands answer in the tests' own process, which has torch loaded and sees their patches.
        patch.setenv("PIPELINE_WARM", "0")
        # The tests' servers are too short-lived to repay Java's optimising compiler.
        patch.setattr(server, "java_command", lambda: [*java_command(), QUICK_START])
        if data := os.environ.get("PIPELINE_DATA"):
            patch.setenv("PIPELINE_DATA", str(Path(data).absolute()))
        yield folder
    for graph in ManagedGraph.all(folder):
        server.stop(graph.store)


@pytest.fixture(scope="session")
def real_data(home):
    if not os.environ.get("PIPELINE_DATA"):
        pytest.skip("PIPELINE_DATA is not set")
    return Path(os.environ["PIPELINE_DATA"])


@pytest.fixture(scope="session")
def cli():
    """Runs `pipeline ARGUMENTS` in this process. With `fails`, expects one message and returns it."""
    from pipeline.cli import main

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result.stderr if fails else result.stdout

    return run


@pytest.fixture(scope="session")
def capped():
    """Runs a command that must refuse its input within a minute and 1 GB, and returns its one message."""

    def run(*arguments):
        command = [sys.executable, "-m", "pipeline", *map(str, arguments)]
        deadline = time.monotonic() + 60
        with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            while process.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    if process.memory_info().rss > 2**30 or time.monotonic() > deadline:
                        process.kill()
                time.sleep(0.01)
            message = process.stderr.read()
        assert (process.returncode, message[:6]) == (1, "Error:"), message
        return message

    return run


@pytest.fixture(scope="session")
def sample_graph(home):
    from pipeline.graphs.builtin import ensure_graph

    graph = ManagedGraph(home, "sample")
    ensure_graph(graph, "sample")
    return graph


@pytest.fixture(scope="session")
def scratch_graph(home, tmp_path_factory):
    """A graph named `scratch` that any test may overwrite, with `fill`."""
    from ingest.sources import ingest

    triples = tmp_path_factory.mktemp("scratch") / "triples.csv"
    triples.write_text("source,relation,target\na,r,b\n")
    graph = ManagedGraph(home, "scratch")
    ingest(graph, "triples", [triples])
    return graph


@pytest.fixture(scope="session")
def fill(scratch_graph):
    """Replaces the scratch graph. A node is a name or its properties; an edge is (place, relation, place)."""

    def replace(nodes, edges=()):
        properties = [{"name": node} if isinstance(node, str) else node for node in nodes]

        def work(transaction):
            transaction.run("MATCH (n) DETACH DELETE n")
            transaction.run(
                "UNWIND $nodes AS node CREATE (n:Entity) SET n = node",
                nodes=[{"id": place} | node for place, node in enumerate(properties)],
            )
            transaction.run(
                "UNWIND $edges AS e MATCH (a:Entity {id: e[0]}), (b:Entity {id: e[2]}) "
                "CREATE (a)-[:$(e[1])]->(b)",
                edges=[list(edge) for edge in edges],
            )

        with scratch_graph.connect() as connection:
            connection.transact(work, write=True)
        return scratch_graph

    return replace


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The folder of a one-layer BERT with random weights, which spells words out letter by letter."""
    import torch
    import transformers

    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *".,?-", *letters, *(f"##{c}" for c in letters)]
    folder = tmp_path_factory.mktemp("tiny-encoder")
    vocabulary = {piece: place for place, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=512).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(pieces),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        initializer_range=0.2,
    )
    transformers.BertForMaskedLM(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny(tiny_encoder):
    """Options that make `pipeline run` take a moment."""
    settings = {"encoder.name": tiny_encoder, "train.epochs": 1}
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


@pytest.fixture(scope="session")
def sample_run(cli, sample_graph, tmp_path_factory):
    """The folder of the README's run."""
    folder = tmp_path_factory.mktemp("runs") / "sample"
    cli("run", "--dataset", "sample", "--out", folder)
    return folder


@pytest.fixture
def file_server():
    """Serves `files[path]` on loopback at `url`. A path in `interrupted` breaks off halfway.

    With `stall_after`, it sends that many bytes, sets `stalled` and waits for the client to go.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in http.files:
                return self.send_error(404)
            body = http.files[self.path]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if http.stall_after is not None:
                self.wfile.write(body[: http.stall_after])
                http.stalled.set()
                with contextlib.suppress(ConnectionError):
                    self.rfile.read()
                return
            self.wfile.write(body[: len(body) // 2] if self.path in http.interrupted else body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.files, http.interrupted, http.url = {}, set(), f"http://127.0.0.1:{http.server_port}"
        http.stall_after, http.stalled = None, threading.Event()
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield http
        http.shutdown()


@pytest.fixture
def page():
    """Fails the test if the page opens a dialog, throws, or asks another host for anything."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.on("dialog", lambda dialog: (faults.append("dialog"), dialog.dismiss()))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith(("http://127.0.0.1", "file:")) or faults.append(r.url))
        yield page
    assert faults == []
