"""Reads all of a graph's names, a page at a time."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cypher.connection import Connection

_PAGE = 30_000


def name_pages(connection: Connection, query: str) -> Iterator[list[list[Any]]]:
    """`query` uses `MATCH_PAGE`, and gives rows that start with an id.

    The numbered entities come first, in order of id, and then those that go by a stand-in.
    """

    def read(after: int = -1, size: int = 0, stand_ins: Sequence[int] = ()) -> list[list[Any]]:
        return connection.read(query, after=after, size=size, stand_ins=stand_ins)[0][0]

    # Neo4j reads the next page while the caller has this one.
    with ThreadPoolExecutor(1) as pool:
        page = pool.submit(read, size=_PAGE)
        while entities := page.result():
            page = pool.submit(read, after=entities[-1][0], size=_PAGE)
            yield entities
    stand_ins = [] if connection.all_numbered else sorted(connection.read("stand_in_ids")[0][0])[::-1]
    for start in range(0, len(stand_ins), _PAGE):
        yield read(stand_ins=stand_ins[start : start + _PAGE])
