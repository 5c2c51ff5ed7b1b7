"""Reads all of a graph's names, a page at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cypher.connection import Connection

_PAGE = 30_000


def name_pages(connection: Connection, query: str) -> Iterator[list[list[Any]]]:
    """`query` gives rows that start with an id. Neo4j reads the next page while the caller has this one."""
    with ThreadPoolExecutor(1) as pool:
        page = pool.submit(connection.read, query, after=-(2**63), size=_PAGE)
        while entities := page.result()[0][0]:
            page = pool.submit(connection.read, query, after=entities[-1][0], size=_PAGE)
            yield entities
