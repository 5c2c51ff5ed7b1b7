import hashlib
import random
import subprocess
import sys
from dataclasses import replace
from signal import SIGINT, SIGKILL

import pytest

from pipeline.cache import file_digest
from pipeline.datasets import csqa, medqa, obqa
from pipeline.downloads import Published
from pipeline.errors import PipelineError
from pipeline.graphs import PUBLISHED_GRAPHS

CONTENT = b"0123456789" * 1000


@pytest.fixture
def published(file_server, monkeypatch, tmp_path):
    monkeypatch.setenv("PIPELINE_HOME", str(tmp_path))
    monkeypatch.delenv("PIPELINE_DATA", raising=False)
    file_server.files["/set.zip"] = CONTENT
    return Published("set", f"{file_server.url}/set.zip", hashlib.sha256(CONTENT).hexdigest())


def downloaded(home):
    return [path.name for path in home.rglob("*") if path.is_file() and path.suffix != ".lock"]


@pytest.mark.parametrize(("seed", "signal_number"), [(0, SIGKILL), (1, SIGKILL), (2, SIGINT)])
def test_a_killed_download_is_done_again_and_leaves_nothing_behind(
    published, file_server, tmp_path, seed, signal_number
):
    file_server.stall_after = random.Random(seed).randrange(len(CONTENT))
    script = f"from pipeline.downloads import Published; {published!r}.fetch()"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as process:
        assert file_server.stalled.wait(60)
        process.send_signal(signal_number)
        process.wait(10)
    assert published.find() is None
    file_server.stall_after = None
    assert published.fetch().read_bytes() == CONTENT
    assert downloaded(tmp_path) == ["set.zip"]


def test_a_file_is_downloaded_once(published, file_server):
    assert published.fetch().read_bytes() == CONTENT
    file_server.files.clear()
    assert published.fetch().read_bytes() == CONTENT


@pytest.mark.parametrize("fault", ["interrupted", "interrupted, no checksum", "tampered", "gone"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(published, file_server, tmp_path, fault):
    if fault.startswith("interrupted"):
        file_server.interrupted.add("/set.zip")
    else:
        file_server.files = {"/set.zip": b"other"} if fault == "tampered" else {}
    published = replace(published, sha256=None) if "no checksum" in fault else published
    with pytest.raises(PipelineError) as raised:
        published.fetch()
    assert published.url in str(raised.value)
    assert str(tmp_path / "downloads" / "set" / "set.zip") in str(raised.value)
    assert ("checksum is wrong" in str(raised.value)) == (fault == "tampered")
    assert not downloaded(tmp_path)

    file_server.files, file_server.interrupted = {"/set.zip": CONTENT}, set()
    assert published.fetch().read_bytes() == CONTENT


def test_what_is_in_the_data_folder_is_not_downloaded(published, monkeypatch, tmp_path):
    (tmp_path / "data" / "set").mkdir(parents=True)
    (tmp_path / "data" / "set" / "set.zip").write_bytes(b"mine")
    monkeypatch.setenv("PIPELINE_DATA", str(tmp_path / "data"))
    assert published.fetch().read_bytes() == b"mine"


@pytest.mark.parametrize(
    "file", [obqa.ARCHIVE, csqa.TRAIN, csqa.DEV, csqa.TRAIN_IDS, medqa.TEST, *PUBLISHED_GRAPHS["ddb"]]
)
def test_the_pinned_checksums_are_those_of_the_published_files(real_data, file):
    assert file_digest(real_data / file.folder / file.name) == file.sha256
