"""Lists the paths between topics with one Cypher path query. Slow, and the definition of a subgraph."""

from collections.abc import Sequence
from typing import Any

from cypher.connection import Connection, query_text
from cypher.errors import GraphError
from cypher.graph import GraphInfo

MOST_PATHS = 100_000
_EDGE_FIELDS = ("source", "relation", "target", "source_id", "target_id")


def list_paths(
    connection: Connection, info: GraphInfo, topics: Sequence[int], hops: int
) -> list[dict[str, Any]]:
    """Each path's `ids`, `nodes` (names) and `edges` (which keep their own direction), shortest first."""
    # Cypher takes no parameter as a path's length.
    query = query_text("paths").replace("HOPS", str(int(hops)))
    parameters = {
        "topics": list(topics),
        "ignored_relations": info.ignored_relations,
        "ignored_names": info.ignored_names,
        "limit": MOST_PATHS + 1,
    }
    paths = connection.transact(lambda transaction: transaction.run(query, parameters).data())
    if len(paths) > MOST_PATHS:
        raise GraphError(f"Over {MOST_PATHS:,} paths join these topics. Use fewer hops or topics.")
    for path in paths:
        path["edges"] = [dict(zip(_EDGE_FIELDS, e, strict=True)) for e in path["edges"]]
    return sorted(paths, key=lambda path: (len(path["ids"]), path["ids"], str(path["edges"])))
