"""One server serves all of these: first as a bulk-loaded graph, then, by its address, as an external one."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from neo4j.exceptions import SessionExpired

from cypher import external
from cypher.adhoc import run_query
from cypher.connection import Connection
from cypher.distribution import library_folder
from cypher.errors import GraphError
from cypher.external import ExternalGraph
from cypher.managed import ManagedGraph
from cypher.store import Store
from ingest import batches
from ingest.errors import InputError
from ingest.sources import ingest, read_tables
from pipeline.cli import main

TEXTS = [
    *("007", "NA", "null", "1e3", " padded ", "a,b;c|d", "tab\there", "unit\x1fseparator", "\ue000"),
    *('"', '""', '"quoted"', "it's", "back\\slash\\", '\\"', "\\u0060", "`", "a``b`]->() DETACH DELETE n //"),
    *(
        "line\nbreak",
        "crlf\r\nend\r",
        "\nfirst",
        "\u2028",
        "日本語",
        "עברית",
        "😀",
        "e\u0301",
        "\ufeffmark",
        "\uffff",
    ),
]
NAMES = [*TEXTS, "nul\0byte", " ", 'a "megabyte"\n' * 80_000]
TRIPLES = {(name, TEXTS[row % len(TEXTS)], NAMES[row - 1]) for row, name in enumerate(NAMES)}
ALIASES = {name: [f"{name}!", name[::-1] + " ", *TEXTS[:9]] for name in NAMES}


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def query(graph, text):
    with Connection(graph.address) as connection:
        return connection.transact(lambda transaction: transaction.run(text).values(), write=True)


def content(graph):
    nodes = query(graph, "MATCH (n:Entity) RETURN n.id, n.name, n.aliases ORDER BY n.id")
    return nodes, sorted(map(tuple, query(graph, "MATCH (a)-[r]->(b) RETURN a.name, type(r), b.name")))


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    nodes = [("name", "aliases"), *((name, json.dumps(aliases)) for name, aliases in ALIASES.items())]
    edges = write_csv(folder / "edges.csv", [("source", "relation", "target"), *TRIPLES])
    return {"source": "triples", "inputs": [edges], "nodes": write_csv(folder / "nodes.csv", nodes)}


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    """A folder with Plugin.java's jar, or an empty one on a machine that can only run Java."""
    classes, folder = tmp_path_factory.mktemp("classes"), tmp_path_factory.mktemp("plugins")
    if shutil.which("javac"):
        options = ["-proc:none", "--release", "17", "-cp", library_folder() / "*", "-d", classes]
        subprocess.run(["javac", *options, Path(__file__).with_name("Plugin.java")], check=True)
        Path(shutil.make_archive(folder / "plugin", "zip", classes)).rename(folder / "plugin.jar")
    return folder


@pytest.fixture(scope="module")
def managed(tmp_path_factory, awkward, plugins):
    def create_with_plugins(store, arguments, create=Store.create, **options):
        create(store, arguments, **options)
        shutil.copytree(plugins, store.folder / "plugins")

    graph = ManagedGraph(tmp_path_factory.mktemp("home") / "a, (b) [c]", "awkward")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Store, "create", create_with_plugins)
        ingest(graph, **awkward)
    yield graph
    graph.drop()


@pytest.fixture(scope="module")
def bulk_loaded(managed):
    return content(managed)


@pytest.fixture
def server(managed, bulk_loaded, monkeypatch):
    """An empty external database."""
    query(managed, "MATCH (n) DETACH DELETE n")
    monkeypatch.setenv("NEO4J_PASSWORD", managed.address().password)
    for name in ("USERNAME", "DATABASE", "SOURCE_USERNAME", "SOURCE_PASSWORD", "SOURCE_DATABASE"):
        monkeypatch.delenv(f"NEO4J_{name}", raising=False)
    monkeypatch.setattr(batches, "_ROWS", 7)
    monkeypatch.setattr(external, "_DELETE_ROWS", 7)
    return ExternalGraph(managed.address().uri)


@pytest.fixture
def chain(tmp_path):
    return [
        write_csv(tmp_path / "chain.csv", [(f"n{number}", "next", f"n{number + 1}") for number in range(20)])
    ]


def test_text_survives_the_bulk_loader(bulk_loaded):
    nodes, edges = bulk_loaded
    assert nodes == [[row, name, ALIASES[name]] for row, name in enumerate(sorted(NAMES))]
    assert edges == sorted(TRIPLES)


def test_a_managed_graph_survives_a_refused_or_faulty_ingest(managed, chain):
    store, before = managed.store, content(managed)
    with pytest.raises(InputError, match="--replace"):
        ingest(managed, "triples", chain)
    chain[0].write_text("a,b,c\nd,e\n")
    with pytest.raises(InputError, match="line 2"):
        ingest(managed, "triples", chain, replace=True)
    assert (managed.store, content(managed)) == (store, before)
    assert {path.name for path in store.folder.parent.iterdir()} == {"graph.json", store.folder.name}


def test_an_external_load_equals_the_bulk_load(server, managed, awkward, bulk_loaded, chain):
    # Leaves a name index, which the megabyte name does not fit.
    ingest(server, "triples", chain)
    with pytest.raises(InputError, match="--replace"):
        ingest(server, **awkward)
    assert ingest(server, **awkward, replace=True) == server.info() == managed.info()
    assert content(server) == bulk_loaded


def test_the_fingerprint_moves_with_writes_alone(server, chain):
    ingest(server, "triples", chain)
    before = server.fingerprint()
    content(server)
    assert ExternalGraph(server.uri.replace("bolt", "neo4j")).fingerprint() == before
    query(server, "MATCH (n:Entity {id: 0}) SET n.name = 'renamed'")
    assert server.fingerprint() != before


@pytest.mark.parametrize(("loaded", "label"), [(False, "Person"), (False, "Entity"), (True, "Person")])
def test_foreign_data_is_left_alone(server, chain, loaded, label):
    if loaded:
        ingest(server, "triples", chain)
    query(server, f"CREATE (:{label} {{name: 'theirs'}})")
    before = query(server, "MATCH (n) RETURN properties(n)")
    with pytest.raises(GraphError, match="did not write"):
        ingest(server, "triples", chain, replace=True)
    with pytest.raises(GraphError):
        server.drop()
    assert query(server, "MATCH (n) RETURN properties(n)") == before


def test_half_a_graph_is_not_served_and_the_same_command_finishes_it(server, chain, monkeypatch):
    def interrupted(*tables, whole=batches.edge_batches):
        yield next(whole(*tables))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(batches, "edge_batches", interrupted)
        ingest(server, "triples", chain)
    with pytest.raises(GraphError, match="has not finished"):
        server.connect()
    ingest(server, "triples", chain)
    assert list(map(len, content(server))) == [21, 20]


def test_a_batch_whose_reply_was_lost_is_applied_once(server, chain, monkeypatch):
    from neo4j import Session

    execute_write, calls = Session.execute_write, []

    def lose_every_other_reply(session, work):
        calls.append(execute_write(session, work))
        if len(calls) % 2:
            raise SessionExpired("the reply was lost")
        return calls[-1]

    monkeypatch.setattr(Session, "execute_write", lose_every_other_reply)
    ingest(server, "triples", chain)
    assert list(map(len, content(server))) == [21, 20]


def test_of_two_loads_at_once_the_later_wins(server, chain, tmp_path, monkeypatch):
    def overtaken(*tables):
        monkeypatch.setattr(batches, "edge_batches", whole)
        ingest(server, "triples", [write_csv(tmp_path / "later.csv", [("a", "b", "c")])])
        yield from whole(*tables)

    whole = batches.edge_batches
    monkeypatch.setattr(batches, "edge_batches", overtaken)
    with pytest.raises(GraphError, match="taken over"):
        ingest(server, "triples", chain)
    assert (server.info().edges, content(server)[1]) == (1, [("a", "b", "c")])


def test_drop(server, chain):
    ingest(server, "triples", chain)
    server.drop()
    assert not server.exists()
    assert query(server, "MATCH (n) RETURN count(n)") == [[0]]


def test_the_command_prints_a_summary(server, tmp_path):
    path = tmp_path / "triples.tsv"
    path.write_text("ann\tfilm.actor.film\tm.0a\n" * 2)
    result = CliRunner().invoke(main, ["ingest", "freebase", str(path), "--uri", server.uri])
    assert result.exit_code == 0, result.output
    assert "Loaded 2 nodes and 1 edges" in result.stdout
    assert "duplicate edges" in result.stdout
    assert query(server, "MATCH (n:Entity:CVT) RETURN properties(n)") == [[{"id": 1, "name": "m.0a"}]]


def test_replacing_an_edited_graph_needs_a_yes(server, chain, cli, monkeypatch):
    monkeypatch.setattr(external, "_CHECKSUM_NODES", 7)
    replace = ("ingest", "triples", *chain, "--uri", server.uri, "--replace")
    cli(*replace)
    for edit, undo in {
        "SET n.name = 'renamed'": "SET n.name = 'n9'",
        "SET n.born = date('2020-01-02')": "REMOVE n.born",
        "SET n:Checked": "REMOVE n:Checked",
        "SET n.id = 'x-1'": "SET n.id = 20",
        "SET r.weight = 2": "REMOVE r.weight",
        "CREATE (m)-[:next]->(n) DELETE r": "CREATE (n)-[:next]->(m) DELETE r",
        "CREATE (n)-[:other]->(m) DELETE r": "CREATE (n)-[:next]->(m) DELETE r",
        "CREATE (:Entity {name: 'newt'})": "MATCH (new {name: 'newt'}) DELETE new",
    }.items():
        last_edge = "MATCH (m {name: 'n10'})-[r]-(n) WHERE n.name <> 'n11'"
        query(server, f"{last_edge} {edit}")
        edited = server.fingerprint()
        assert "Give --yes" in cli(*replace, fails=True)
        assert server.fingerprint() == edited
        query(server, f"{last_edge} {undo}")
        assert not server.may_hold_edits()
    cli(*replace)
    # As release 0.2.0 left it, so that nothing shows whether it was edited.
    query(server, "MATCH (marker:PipelineGraph) REMOVE marker.checksum")
    assert "Give --yes" in cli(*replace, fails=True)
    assert "Loaded 21 nodes" in cli(*replace, "--yes")


@pytest.mark.parametrize(
    "call", ["RETURN point.mine()", "RETURN coll.sort()", "CALL vector.mine()", "CALL bare()"]
)
def test_a_plugin_is_refused_whatever_its_name(server, plugins, call):
    if not any(plugins.iterdir()):
        pytest.skip("javac is not on PATH")
    assert query(server, call) == [["plugin"]]
    with Connection(server.address) as connection, pytest.raises(GraphError, match="is refused"):
        run_query(connection, call)


def test_no_message_holds_a_password(server, monkeypatch):
    monkeypatch.setenv("NEO4J_PASSWORD", "wrong-secret")
    inside = server.uri.replace("//", "//neo4j:wrong-secret@")
    for uri in (server.uri, inside, f"{server.uri}?user=neo4j,password=wrong-secret", "neo4j:wrong-secret"):
        with pytest.raises(GraphError) as raised:
            ExternalGraph(uri).info()
        assert "wrong-secret" not in str(raised.value)


def test_copying_a_users_graph_only_reads(server):
    query(
        server,
        """CREATE (:Film:`Old one` {title: 1984, id: 7, year: 1956, rating: 6.5, seen: true, vector: [0.5]})
           <-[:`wrote, once` {weight: 1}]-
           (a:Person {title: 'Orwell', aliases: 'Blair', born: date('1903-06-25')}),
           (a)-[:KNOWS]->(:Person {nickname: 'nameless'})""",
    )
    before = server.last_edit()
    with pytest.raises(InputError, match=r"no node has a 'name'\. Properties: aliases, born, id"):
        read_tables("neo4j", [server.uri], name_property="name")
    tables = read_tables("neo4j", [server.uri], name_property="title")
    assert server.last_edit() == before

    nodes = {node.pop("name"): node for node in tables.nodes.to_dicts()}
    assert nodes.keys() == {"1984", "Orwell", "nameless"}
    assert (nodes["Orwell"]["id"], "wrote, once", nodes["1984"]["id"]) in tables.edges.rows()
    assert tables.edge_properties["weight"].drop_nulls().to_list() == [1]
    assert (nodes["Orwell"]["aliases"], nodes["Orwell"]["born::date"]) == ("Blair", "1903-06-25")
    film = {key: value for key, value in nodes["1984"].items() if value is not None and key != "id"}
    assert film == {
        ":labels": ["Film", "Old one"],
        "key": query(server, "MATCH (n:Film) RETURN elementId(n)")[0][0],
        "source_id": 7,
        "title::long": 1984,
        "year": 1956,
        "rating": 6.5,
        "seen": True,
        "vector": [0.5],
    }
    assert not tables.skipped
