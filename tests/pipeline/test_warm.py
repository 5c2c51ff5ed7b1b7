"""The warm process behind `ask` and `retrieve`, and reading questions line by line."""

import json
import shutil
import stat
import subprocess
import sys
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from pipeline.cli import main, warm
from pipeline.cli.open_models import OpenModels
from pipeline.namesakes import PACKAGES

GLORNICK = ["What can the glornick do?", "--choice", "swim", "--choice", "fly"]


@pytest.fixture(scope="module")
def warmed(home):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PIPELINE_WARM")
        yield
    warm.stop()


def workers(home):
    return [
        each
        for each in psutil.process_iter(["cmdline"])
        if str(home / "warm") in (each.info["cmdline"] or [])
    ]


def test_it_prints_what_the_command_alone_prints(cli, sample_run, warmed, home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PIPELINE_WARM", "0")
        alone = cli("ask", "--run", sample_run, *GLORNICK)
        refusal = cli("ask", "--run", sample_run, GLORNICK[0], fails=True)
    assert not workers(home)
    monkeypatch.chdir(sample_run.parent)
    command = [sys.executable, "-X", "importtime", "-m", "pipeline", "ask", "--run", "sample", *GLORNICK]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(2)]
    for printed, imports in (each.communicate() for each in both):
        assert printed.decode() == alone
        assert b"torch" not in imports and b"numpy" not in imports
    (worker,) = workers(home)
    assert cli("ask", "--run", sample_run, GLORNICK[0], fails=True) == refusal
    assert workers(home) == [worker]


def test_only_its_owner_reaches_it(cli, sample_run, warmed, home):
    answer = cli("ask", "--run", sample_run, *GLORNICK)
    (worker,) = workers(home)
    address = json.loads((home / "warm/process.json").read_bytes())["address"]
    assert {stat.S_IMODE(each.stat().st_mode) for each in (home / "warm", Path(address).parent)} == {0o700}
    assert all(each.status != psutil.CONN_LISTEN for each in worker.net_connections("inet"))
    with pytest.raises(AuthenticationError):
        Client(address, authkey=b"a guess")
    assert (cli("ask", "--run", sample_run, *GLORNICK), workers(home)) == (answer, [worker])


def test_it_never_answers_from_an_old_graph_glossary_or_run(cli, sample_run, warmed, fill, tmp_path):
    for ship in ("Argo", "Beagle"):
        fill(["Lisbon", ship], [(1, "docked_in", 0)])
        assert cli("retrieve", "--graph", "scratch", "What is docked in Lisbon?").startswith(ship)
    glossary = tmp_path / "glossary.toml"
    command = ["retrieve", "--graph", "scratch", "--glossary", glossary, "What is docked in Lisbon?"]
    glossary.write_text('[relationships]\ndocked_in = "moored at"')
    cli(*command)
    glossary.write_text("[relationships")
    assert "glossary.toml" in cli(*command, fails=True)
    run = shutil.copytree(sample_run, tmp_path / "run")
    cli("ask", "--run", run, *GLORNICK)
    next(run.glob("model/*.safetensors")).write_bytes(b"other weights")
    assert "checksum" in cli("ask", "--run", run, *GLORNICK, fails=True)


def test_it_is_replaced_when_killed_or_outdated_and_ends_when_idle_or_stopped(
    cli, sample_graph, warmed, home, monkeypatch
):
    def ask():
        # This needs the process, but no model.
        assert "no graph named 'absent'" in cli("ask", "--graph", "absent", "Why?", fails=True)
        return max(workers(home), key=psutil.Process.create_time)

    killed = ask()
    killed.kill()
    killed.wait(30)
    outdated = ask()
    monkeypatch.setenv("NEO4J_PASSWORD", "another")
    stopped = ask()
    outdated.wait(30)
    cli("db", "stop", "sample")
    stopped.wait(30)
    monkeypatch.setenv("PIPELINE_IDLE_SECONDS", "1")
    ask().wait(30)
    assert not workers(home)


def test_another_release_gets_another_process(tmp_path, monkeypatch):
    monkeypatch.setattr(warm, "ROOT", tmp_path)
    (tmp_path / PACKAGES[0] / "__pycache__").mkdir(parents=True)
    (source := tmp_path / PACKAGES[0] / "query.cypher").write_text("RETURN 1")
    first = warm._identity()
    (tmp_path / PACKAGES[0] / "__pycache__/a.pyc").touch()
    assert warm._identity() == first
    source.write_text("RETURN 22")
    assert warm._identity() != first


def test_a_model_is_opened_once_and_few_stay_open(sample_run, tmp_path):
    links, seen = [tmp_path / name for name in "abcd"], []
    with OpenModels() as models:
        for link in links:
            link.symlink_to(sample_run)
        for link in (links[0], *links, links[0]):
            models.call({"folder": link}, seen.append)
    assert seen[0] is seen[1] and seen[0] is not seen[-1]


def test_questions_are_read_line_by_line_and_a_bad_one_loses_no_other(sample_run, monkeypatch):
    monkeypatch.setenv("PIPELINE_WARM", "0")
    lines = "\ufeffWhat can the glornick do? | fly | swim\r\n\r\nWhy?\r\nWhat can the glornick do?|swim|dig"
    result = CliRunner().invoke(main, ["ask", "--run", str(sample_run), "--format", "json"], lines.encode())
    first, bad, last = map(json.loads, result.stdout.splitlines())
    assert (first["question"], first["answer"], last["answer"]) == (GLORNICK[0], "swim", "swim")
    assert bad == {"question": "Why?", "error": "This model picks among choices. Give at least two."}
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (1, f"Error on line 3: {bad['error']}")
