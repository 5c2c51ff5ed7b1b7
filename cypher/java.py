"""Builds the command line that runs one of Neo4j's programs on the machine's Java."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

from cypher.distribution import library_folder
from cypher.errors import GraphError

OLDEST_JAVA = 17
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
def _major_version(java: str) -> int:
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    match = re.search(r'version "(?:1\.)?(\d+)', banner)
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
