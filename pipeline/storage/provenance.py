"""Identifies the code behind a result: some modules, all that they import, and those libraries' versions.

The imports are read from the source, so nothing is imported and no list of files has to be kept.
"""

import ast
import functools
import hashlib
import importlib.util
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.namesakes import PACKAGES, ROOT

# Each module's source as last read, with the spec that Python had loaded it by, if it had.
_read: dict[str, tuple[Any, bytes]] = {}


class Code(NamedTuple):
    # A digest of the source files.
    source: str
    libraries: dict[str, str]

    def merged(self, *others: "Code") -> "Code":
        sources, libraries = zip(self, *others, strict=True)
        return Code(_hash("".join(sources).encode())[:32], functools.reduce(dict.__or__, libraries))


def code_of(modules: Iterable[str], *, follow: Callable[[str], bool] = lambda _: False) -> Code:
    """`follow` says whether another top-level package counts by its source, and not by its version."""
    pending, libraries = list(modules), set()
    sources: dict[str, bytes] = {}
    while pending:
        if (module := pending.pop()) in sources:
            continue
        if (package := module.partition(".")[0]) in PACKAGES or follow(package):
            sources[module] = _source(module)
            pending += _imports(module, sources[module])
        else:
            libraries.add(package)
    # The pipeline's own data are recipes, pages and questions, which count by what is read from them.
    packages = {module.partition(".")[0] for module in sources}.intersection(PACKAGES) - {"pipeline"}
    parts = [*map(_hash, map(sources.get, sorted(sources))), *map(_data_digest, sorted(packages))]
    versions = {name: version for name in sorted(libraries) if (version := _version(name))}
    python = "{}.{}".format(*sys.version_info)
    return Code(_hash("".join(parts).encode())[:32], {"python": python} | versions)


def code_of_stage(stage: str) -> Code:
    """The code of the modules that call `cached` with this name, or all code if none spells it out."""
    return code_of(_callers(stage) or _modules())


@functools.cache
def _modules() -> list[str]:
    paths = (path for package in PACKAGES for path in (ROOT / package).rglob("[!.]*.py"))
    return [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for path in paths
    ]


@functools.cache
def _callers(stage: str) -> list[str]:
    call = re.compile(rf'\bcached\w*\(\s*"{re.escape(stage)}"'.encode())
    return [module for module in _modules() if call.search(_source(module))]


def locate(package: str) -> Path | None:
    """A top-level package's folder, or a module's file, found without importing it."""
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:
        return None
    path = spec and next(iter(spec.submodule_search_locations or ()), spec.has_location and spec.origin)
    return Path(path) if path else None


def is_ours(module: str) -> bool:
    """Whether a loaded module is the pipeline's. A script may have a `models` of its own."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return module.partition(".")[0] in PACKAGES and (file is None or Path(file) == _path(module))


def _path(module: str) -> Path:
    package, *rest = module.split(".")
    path = (ROOT / package if package in PACKAGES else locate(package) or Path(os.devnull)).joinpath(*rest)
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _source(module: str) -> bytes:
    """The source that this process runs. An edit of a loaded module counts only after a reload."""
    spec = getattr(sys.modules.get(module), "__spec__", None)
    known_spec, known = _read.get(module, (None, None))
    if spec and spec is known_spec and known is not None:
        return known
    source = _text(_path(module))
    if spec and not known_spec and known not in (None, source):
        # Loaded either before or after an edit. No other process may take these results for either's.
        source += f"\n# {uuid.uuid4()}".encode()
    _read[module] = spec, source
    return source


@functools.cache
def _imports(module: str, source: bytes) -> list[str]:
    package = module.split(".")[: None if _path(module).name == "__init__.py" else -1]

    def within(node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else ()
            parent = ".".join(filter(None, [*above, node.module]))
            for alias in node.names:
                yield child if _path(child := f"{parent}.{alias.name}").is_file() else parent
        else:
            for inner in ast.iter_child_nodes(node):
                if not isinstance(inner, ast.expr):
                    yield from within(inner)

    try:
        return list(within(ast.parse(source)))
    except SyntaxError:
        # A module that is half edited need not be one that this run loads.
        return []


@functools.cache
def _data_digest(package: str) -> str:
    """A digest of a package's other files, such as its Cypher queries."""
    paths = (path for path in (ROOT / package).rglob("[!.]*") if "__pycache__" not in path.parts)
    files = sorted(path for path in paths if path.is_file() and ".py" not in path.name)
    return "".join(path.name + _hash(_text(path)) for path in files)


@functools.cache
def _version(library: str) -> str | None:
    if library in sys.stdlib_module_names:
        return None
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _text(path: Path) -> bytes:
    """A file's content with LF line endings, or nothing if it is absent."""
    return path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else b""


@functools.cache
def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


# Read at import, so that an edit is noticed even if it comes before the first key is made.
for _module in _modules():
    _source(_module)
