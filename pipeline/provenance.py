"""Identifies the code behind a result: some modules, all that they import, and those libraries' versions.

The imports are read from the source, so nothing is imported and no list of files has to be kept.
"""

import ast
import functools
import hashlib
import re
import sys
import uuid
from collections.abc import Collection, Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, TypedDict

_ROOT = Path(__file__).parents[1]
_PACKAGES = ("cypher", "ingest", "models", "pipeline", "retrieval")
# Each module's source as last read, with the spec that Python had loaded it by, if it had.
_read: dict[str, tuple[Any, bytes]] = {}


class Code(TypedDict):
    # A digest of our own files.
    source: str
    libraries: dict[str, str]


def code_of(modules: Iterable[str], *, without: Collection[str] = ()) -> Code:
    """`without` names the functions whose imports are not followed."""
    pending, libraries = list(modules), set()
    sources: dict[str, bytes] = {}
    while pending:
        if (module := pending.pop()) in sources:
            continue
        if module.partition(".")[0] in _PACKAGES:
            sources[module] = _source(module)
            pending += _imports(module, sources[module], frozenset(without))
        else:
            libraries.add(module.partition(".")[0])
    # The pipeline's own data are recipes, pages and questions, which count by what is read from them.
    packages = {module.partition(".")[0] for module in sources} - {"pipeline"}
    parts = [*map(_hash, map(sources.get, sorted(sources))), *map(_data_digest, sorted(packages))]
    versions = {name: version for name in sorted(libraries) if (version := _version(name))}
    python = "{}.{}".format(*sys.version_info)
    return {"source": _hash("".join(parts).encode())[:32], "libraries": {"python": python} | versions}


def code_of_stage(stage: str) -> Code:
    """Of the modules that call `cached` with this name, or of all if none spells it out."""
    return code_of(_callers(stage) or _modules())


@functools.cache
def _modules() -> list[str]:
    paths = (path for package in _PACKAGES for path in (_ROOT / package).rglob("[!.]*.py"))
    return [
        ".".join(path.relative_to(_ROOT).with_suffix("").parts).removesuffix(".__init__") for path in paths
    ]


@functools.cache
def _callers(stage: str) -> list[str]:
    call = re.compile(rf'\bcached\w*\(\s*"{re.escape(stage)}"'.encode())
    return [module for module in _modules() if call.search(_source(module))]


def _path(module: str) -> Path:
    path = _ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _source(module: str) -> bytes:
    """What this process runs: an edit of a module that it has loaded counts only after a reload."""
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
def _imports(module: str, source: bytes, without: frozenset[str]) -> list[str]:
    package = _path(module).parent.relative_to(_ROOT).parts

    def within(node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else ()
            parent = ".".join(filter(None, [*above, node.module]))
            for alias in node.names:
                yield child if _path(child := f"{parent}.{alias.name}").is_file() else parent
        elif not (isinstance(node, ast.FunctionDef) and node.name in without):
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
    """Of a package's other files, such as its Cypher queries."""
    paths = (path for path in (_ROOT / package).rglob("[!.]*") if "__pycache__" not in path.parts)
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
    """The same in a checkout with Windows's line endings."""
    return path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else b""


@functools.cache
def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


# Now, so that an edit is noticed even if it comes before the first key is made.
for _module in _modules():
    _source(_module)
