import hashlib
import os
import subprocess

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


def test_a_class_archive_is_kept_only_after_a_good_run_and_only_for_its_jars(tmp_path, monkeypatch):
    (library := tmp_path / "jars").mkdir()
    (library / "a.jar").touch()
    monkeypatch.setattr(java, "library_folder", lambda: library)

    def version(options):
        # With this flag, Java fails if it cannot use the archive.
        subprocess.run([java.find_java(), "-Xshare:on", *options, "-version"], check=True)
        return options[0].partition("=")[0]

    with pytest.raises(KeyboardInterrupt), java.class_archive("test") as options:
        if not options:
            pytest.skip("This Java has no class archive")
        version(options)
        raise KeyboardInterrupt
    assert not any((tmp_path / "classes").iterdir())
    used = []
    for jars_changed in (False, False, True):
        if jars_changed:
            os.utime(library / "a.jar", (1, 1))
        with java.class_archive("test") as options:
            used.append(version(options))
    assert used == ["-XX:ArchiveClassesAtExit", "-XX:SharedArchiveFile", "-XX:ArchiveClassesAtExit"]
    assert len(list((tmp_path / "classes").iterdir())) == 1
