"""Builds the command line that runs one of Neo4j's programs on the machine's Java."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cypher.distribution import library_folder
from cypher.errors import GraphError

OLDEST_JAVA = 17
# Only the quick compiler. A short job ends before the optimising one has repaid its time.
QUICK_START = "-XX:TieredStopAtLevel=1"
_ADVICE = "Install Java 17 or 21 and put it on PATH, or point JAVA_HOME at it."


def find_java() -> str:
    java_home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(java_home) / "bin" if java_home else None)
    if java is None:
        raise GraphError(f"Neo4j needs Java, and {'JAVA_HOME' if java_home else 'PATH'} has none. {_ADVICE}")
    if _major_version(java) < OLDEST_JAVA:
        raise GraphError(f"{java} is too old for Neo4j, or does not start. {_ADVICE}")
    return java


@functools.cache
def _banner(java: str) -> str:
    return subprocess.run([java, "-version"], capture_output=True, text=True).stderr


def _major_version(java: str) -> int:
    match = re.search(r'version "(?:1\.)?(\d+)', _banner(java))
    return int(match[1]) if match else 0


def java_command() -> list[str]:
    """The command up to the main class."""
    return [
        find_java(),
        # A small young generation keeps the heap no larger than the queries need.
        *("-XX:+UseSerialGC", "-Xms256m", "-Xmn128m"),
        "-XX:+ExitOnOutOfMemoryError",
        "-Dfile.encoding=UTF-8",
        *(f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.nio", "java.io", "sun.nio.ch")),
        *("-cp", str(library_folder() / "*")),
    ]


@contextmanager
def class_archive(program: str) -> Iterator[list[str]]:
    """Options that load a program's classes from an archive (JEP 350), which its first run writes at exit.

    Leave the block with an exception if Java did not end in good order.
    """
    banner, library = _banner(find_java()), library_folder()
    # Java ignores an archive of another version, or of jars with other times.
    stamp = repr([banner, library, sorted(jar.stat().st_mtime_ns for jar in library.glob("*.jar"))])
    name = f"{program}-{hashlib.sha256(stamp.encode()).hexdigest()[:16]}.jsa"
    archive = library.with_name("classes") / name
    if "sharing" not in banner or os.pathsep in str(archive):
        # It builds on Java's own archive, which some builds lack.
        yield []
    elif archive.exists():
        yield [f"-XX:SharedArchiveFile={archive}", "-Xlog:cds*=off"]
    else:
        archive.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
            yield [f"-XX:ArchiveClassesAtExit={Path(folder, name)}", "-Xlog:cds*=off"]
            for written in Path(folder).iterdir():
                for outdated in archive.parent.glob(f"{program}-*.jsa"):
                    outdated.unlink(missing_ok=True)
                written.replace(archive)
