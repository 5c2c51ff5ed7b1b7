import ipaddress
import json
import os
import pty
import socket
import stat
import subprocess
import sys
import time
import urllib.request
from dataclasses import replace

import psutil
import pytest

from cypher import server
from cypher.connection import Connection
from cypher.errors import GraphError
from cypher.managed import ManagedGraph

COMMAND = [sys.executable, "-c", "from pipeline.cli import main; main()"]


def query(connection, text):
    return connection.transact(lambda transaction: transaction.run(text).values())


def servers_of(graph):
    option = f"--home-dir={graph.store.folder}"
    return [
        process for process in psutil.process_iter(["cmdline"]) if option in (process.info["cmdline"] or [])
    ]


def test_it_listens_on_loopback_with_a_private_password_and_no_telemetry(scratch_graph):
    state = server.start(scratch_graph.store)
    sockets = [
        link
        for link in state.process().net_connections()
        if link.status == psutil.CONN_LISTEN or link.type == socket.SOCK_DGRAM
    ]
    assert {link.laddr.port for link in sockets} == {state.bolt_port, state.http_port}
    assert all(ipaddress.ip_address(link.laddr.ip.removeprefix("::ffff:")).is_loopback for link in sockets)
    assert stat.S_IMODE(scratch_graph.store.password_file.stat().st_mode) == 0o600
    password = scratch_graph.store.password
    files = (path for path in scratch_graph.store.folder.rglob("*") if path.is_file())
    assert [path.name for path in files if password.encode() in path.read_bytes()] == ["password"]
    assert password not in repr(scratch_graph.address()) + " ".join(state.process().cmdline())
    with scratch_graph.connect() as connection:
        reporting = (
            "SHOW SETTINGS YIELD name, value WHERE name =~ '.*(telemetry|usage_report).*' RETURN value"
        )
        assert query(connection, reporting) == [["false"]] * 3
    guessed = replace(scratch_graph.address(), password="neo4j")
    with Connection(lambda: guessed) as connection, pytest.raises(GraphError, match="password"):
        query(connection, "RETURN 1")


def test_db_commands_list_the_graph_and_serve_browser(scratch_graph, cli):
    assert cli("db", "start", "scratch").strip() == scratch_graph.address().uri
    assert json.loads(cli("db", "status", "scratch", "--format", "json"))[0]["server"] == "running"
    listed = {row["graph"]: row for row in json.loads(cli("db", "list", "--format", "json"))}
    assert (listed["scratch"]["source"], listed["scratch"]["edges"]) == ("triples", 1)
    with urllib.request.urlopen(cli("db", "browser", "scratch", "--no-open").strip()) as page:
        assert b"Neo4j Browser" in page.read()
    assert "Delete the graph" in cli("db", "drop", "scratch", fails=True)
    assert scratch_graph.exists()


@pytest.mark.parametrize(
    ("typed", "options", "outcome"),
    [
        (None, [], "Give --yes"),
        (b"n\n", [], "Aborted"),
        (b"y\n", [], "missing.csv"),
        (None, ["-y"], "missing.csv"),
    ],
)
def test_replacing_an_edited_graph_asks_before_it_reads(fill, typed, options, outcome):
    graph = fill(["by hand"])
    # The pipe stays open and silent, as a script's input may.
    ours, theirs = pty.openpty() if typed else os.pipe()[::-1]
    os.write(ours, typed or b"")
    command = [*COMMAND, "ingest", "triples", "missing.csv", "--name", graph.name, "--replace", *options]
    message = subprocess.run(command, stdin=theirs, capture_output=True, text=True, timeout=60).stderr
    os.close(ours)
    os.close(theirs)
    assert outcome in message.splitlines()[-1]
    assert ("Replace it?" in message) == bool(typed)


def test_the_fingerprint_moves_with_writes_only(fill):
    graph = fill(["a"])
    before = graph.fingerprint()
    with graph.connect() as connection:
        query(connection, "MATCH (n) RETURN n")
    assert graph.fingerprint() == before
    assert len({before, fill(["b"]).fingerprint(), fill(["c"]).fingerprint()}) == 3


def test_two_commands_share_one_server_which_stops_when_idle(scratch_graph, cli):
    store = scratch_graph.store
    # As after a crash: the supervisor is gone, and its Java is still there.
    server.start(store).process().parent().kill()
    cli("db", "stop", "--graph", "scratch")
    assert not servers_of(scratch_graph)
    fingerprint = scratch_graph.fingerprint()
    # A stale state file that names somebody else's process, which must not be signalled.
    server.ServerState(os.getpid(), 0.0, 1, 2).save(store)

    command = [*COMMAND, "db", "start", "scratch"]
    environment = os.environ | {"PIPELINE_IDLE_SECONDS": "4"}
    both = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    first, second = (process.communicate()[0] for process in both)
    assert first == second != ""
    assert time.time() - store.last_use.stat().st_mtime < 4
    assert len(servers_of(scratch_graph)) == 1

    with scratch_graph.connect() as connection:
        query(connection, "RETURN 1")
        time.sleep(5)
        assert server.status(store).bolt_uri == first.strip()
    deadline = time.monotonic() + 60
    while servers_of(scratch_graph) and time.monotonic() < deadline:
        time.sleep(0.2)
    assert not servers_of(scratch_graph)
    assert scratch_graph.fingerprint() == fingerprint


@pytest.mark.parametrize("name", ["", "../up", ".hidden", "a b"])
def test_a_name_cannot_leave_the_graphs_folder(home, name):
    with pytest.raises(GraphError, match="cannot name a graph"):
        ManagedGraph(home, name)
