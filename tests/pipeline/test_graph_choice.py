"""Which graph a run uses: one that it ingests by itself, or one on an external server."""

import gzip
import json
import os

import pytest

from cypher.managed import ManagedGraph
from pipeline.run_folder import read_report
from pipeline.stages.ingest import ensure_graph


@pytest.fixture
def external(fill, monkeypatch):
    """An empty server, reached by routing as a user's own would be."""
    address = fill([]).address()
    monkeypatch.setenv("NEO4J_PASSWORD", address.password)
    yield ["--uri", address.uri.replace("bolt", "neo4j")]
    fill([])


def test_every_command_gives_the_same_through_an_external_server(
    cli, external, sample_graph, tiny, tmp_path, home
):
    def run(name, *options):
        cli("run", "--dataset", "sample", "--limit", 16, *tiny, *options, "--out", tmp_path / name)
        return (tmp_path / name / "predictions.test.jsonl").read_text()

    assert run("external", *external) == run("managed")
    assert "retrieve" not in read_report(tmp_path / "external")["reused"]
    written = (path for folder in (tmp_path, home / "cache") for path in folder.rglob("*") if path.is_file())
    assert not [path for path in written if os.environ["NEO4J_PASSWORD"].encode() in path.read_bytes()]
    subgraph = ["subgraph", "--question", "A glornick in a cave eats moss", "--hops", 3, "--format", "json"]
    assert len(json.loads(cli(*subgraph, *external))["edges"]) > 10
    assert cli(*subgraph, *external) == cli(*subgraph, "--graph", "sample")

    ask = [
        "ask",
        "--run",
        tmp_path / "external",
        "What can the glornick do?",
        "--choice",
        "swim",
        "--choice",
        "dig",
    ]
    assert "Give --uri" in cli(*ask, fails=True)
    assert "glornick -[MemberOf]->" in cli(*ask[:-1], "swim", *external)

    run("again", *external)
    assert "retrieve" in read_report(tmp_path / "again")["reused"]
    cli("cypher", "MATCH ()-[r:Eats]->() DELETE r", "--write", *external)
    assert run("edited", *external) != run("managed")


def test_a_changed_source_file_is_ingested_again_unless_the_graph_was_edited(
    cli, home, tmp_path, monkeypatch
):
    def publish(term):
        row = f"/a/x\t/r/IsA\t/c/en/{term}\t/c/en/animal\t{{}}\n"
        (tmp_path / "conceptnet" / "conceptnet-en.csv.gz").write_bytes(gzip.compress(row.encode(), mtime=0))

    def first_name():
        return cli("cypher", "MATCH (a)-->() RETURN a.name", "--graph", "own-conceptnet").split()[-1]

    (tmp_path / "conceptnet").mkdir()
    monkeypatch.setenv("PIPELINE_DATA", str(tmp_path))
    graph = ManagedGraph(home, "own-conceptnet")
    for term, is_ingested in (("cat", True), ("cat", False), ("yak", True)):
        publish(term)
        assert (ensure_graph(graph, "conceptnet"), first_name()) == (is_ingested, term)
    cli("cypher", "MATCH (a)-->() SET a.name = 'mine'", "--graph", "own-conceptnet", "--write")
    publish("gnu")
    assert (ensure_graph(graph, "conceptnet"), first_name()) == (False, "mine")
    graph.drop()
