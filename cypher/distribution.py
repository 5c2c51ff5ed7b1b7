"""Fetches Neo4j's jars. Neo4j is GPL-3, so it is run as a separate process and never shipped."""

import hashlib
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from platformdirs import user_cache_path

from cypher.errors import GraphError

VERSION = "5.26.30"


class Jar(NamedTuple):
    sha256: str
    group: str
    artifact: str
    version: str
    classifier: str = ""

    @property
    def filename(self) -> str:
        return "-".join(filter(None, (self.artifact, self.version, self.classifier))) + ".jar"


def pinned_jars() -> list[Jar]:
    lines = Path(__file__).with_name("jars.txt").read_text().splitlines()[1:]
    return [Jar(sha256, *coordinate.split(":")) for coordinate, sha256 in map(str.split, lines)]


def library_folder() -> Path:
    """The folder of jars, complete. All of a user's homes share it."""
    folder = user_cache_path("kgqa-pipeline") / f"neo4j-{VERSION}"
    fetch_jars(pinned_jars(), folder)
    return folder


def fetch_jars(jars: list[Jar], folder: Path, repositories: dict[str, str] | None = None) -> None:
    """Download the jars that `folder` lacks. A jar appears there only after its checksum matched."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "fetch.lock"):
        missing = [jar for jar in jars if not (folder / jar.filename).exists()]
        if not missing:
            return
        from jgo.maven import MavenContext
        from tqdm import tqdm

        for leftover in folder.glob("partial-*"):
            shutil.rmtree(leftover)
        with (
            tempfile.TemporaryDirectory(prefix="partial-", dir=folder) as scratch,
            ThreadPoolExecutor(8) as pool,
        ):
            maven = MavenContext(repo_cache=Path(scratch), remote_repos=repositories, timeout=60)

            def fetch(jar: Jar) -> None:
                component = maven.project(jar.group, jar.artifact).at_version(jar.version)
                try:
                    path = component.artifact(jar.classifier).resolve()
                    if hashlib.sha256(path.read_bytes()).hexdigest() != jar.sha256:
                        raise ValueError("its checksum is wrong")
                except (OSError, RuntimeError, ValueError) as error:
                    raise GraphError(
                        f"Could not fetch {jar.filename} from {', '.join(maven.remote_repos.values())}: "
                        f"{error}. Try again, or put the file in {folder}."
                    ) from error
                path.replace(folder / jar.filename)

            list(tqdm(pool.map(fetch, missing), "Fetching Neo4j", len(missing), unit="jar", disable=None))
