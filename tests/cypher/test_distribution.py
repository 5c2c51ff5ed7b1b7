import hashlib

import pytest

from cypher import java
from cypher.distribution import Jar, fetch_jars
from cypher.errors import GraphError


def test_a_jar_is_kept_only_if_its_checksum_matches_and_is_fetched_once(file_server, tmp_path):
    file_server.files["/org/example/thing/1.0/thing-1.0.jar"] = b"tampered"
    jar = Jar(hashlib.sha256(b"genuine").hexdigest(), "org.example", "thing", "1.0")
    repositories = {"local": file_server.url}
    with pytest.raises(GraphError, match=r"thing-1\.0\.jar.*checksum"):
        fetch_jars([jar], tmp_path, repositories)
    assert not list(tmp_path.rglob("*.jar"))

    file_server.files["/org/example/thing/1.0/thing-1.0.jar"] = b"genuine"
    (left_by_a_kill := tmp_path / "partial-x").mkdir()
    fetch_jars([jar], tmp_path, repositories)
    assert not left_by_a_kill.exists()
    file_server.files.clear()
    fetch_jars([jar], tmp_path, repositories)
    assert (tmp_path / "thing-1.0.jar").read_bytes() == b"genuine"


def test_missing_and_old_java_are_named(monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(GraphError, match="needs Java"):
        java.find_java()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "java").write_text("#!/bin/sh\necho 'java version \"1.8.0_402\"' >&2\n")
    (tmp_path / "bin" / "java").chmod(0o755)
    with pytest.raises(GraphError, match="too old"):
        java.find_java()
