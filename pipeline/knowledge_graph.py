"""A graph as the Python API hands it out."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from cypher.adhoc import run_query
from cypher.connection import Closeable, Connection
from pipeline.errors import PipelineError
from pipeline.graphs.session import GraphSession
from pipeline.runs.parsing import Text2Cypher
from pipeline.text2cypher.outline import Part, outline
from pipeline.text2cypher.reply import DEFAULT_FACTS, Fact, Reply
from retrieval.schema import NodeType

if TYPE_CHECKING:
    import py2neo
    from torch_geometric.data import Data


class KnowledgeGraph(Closeable):
    def __init__(self, parser: Text2Cypher) -> None:
        self._parser = parser
        self._graph = graph = parser.graph
        # Opened by `subgraph`, so that `cypher` can mend a graph that retrieval refuses.
        self._session: GraphSession | None = None
        # Unlike the session's, this one follows the graph when it is replaced.
        self._connection = Connection(graph.address)

    def ask(self, question: str, *, topics: Sequence[str] = ()) -> Reply:
        """Answer with `text2cypher`. The first call loads it and reads the graph."""
        return self._parser.ask(question, topics=topics)

    def retrieve(
        self, question: str, limit: int = DEFAULT_FACTS, *, topics: Sequence[str] = ()
    ) -> list[Fact]:
        """The graph's best facts for a question, as sentences for a language model's prompt."""
        return self._parser.answerer.retrieve(question, limit, topics=topics)

    def outline(self) -> list[Part]:
        """The schema in brief, as Cypher patterns with their properties."""
        return outline(self._parser.answerer.current_view().ontology)

    def warm_up(self) -> None:
        """Load the model and read the graph now, and not at the first question."""
        self._parser.warm_up()

    def cypher(
        self, query: str, parameters: dict[str, Any] | None = None, *, write: bool = False, **limits: Any
    ) -> list[dict[str, Any]]:
        """The rows, under the guards of `pipeline cypher`. The limits are `seconds` and `max_rows`."""
        return run_query(self._connection, query, parameters, write=write, **limits).records()

    def subgraph(
        self,
        question: str | None = None,
        choice: str | None = None,
        *,
        topics: Sequence[str] = (),
        hops: int = 2,
    ) -> "Data":
        """The unpruned subgraph.

        Nodes have `name`, `entity` (their `id` in Neo4j, or a negative stand-in), `node_type`, `labels` and
        `properties`. Edges have `edge_index`, `edge_properties`, and `edge_type`, an index in `relations`.
        """
        import torch
        from torch_geometric.data import Data

        from pipeline.graphs.inspection import describe_subgraph, find_topics

        self._session = session = self._session.refreshed() if self._session else GraphSession(self._graph)
        found = find_topics(session, question, choice, [topics] if isinstance(topics, str) else topics)
        nodes, edges = describe_subgraph(session, found, hops).values()
        rows, relations = {node["id"]: row for row, node in enumerate(nodes)}, session.neighbours.relations
        codes, longs = (
            {name: code for code, name in enumerate(relations)},
            partial(torch.tensor, dtype=torch.long),
        )
        return Data(
            num_nodes=len(nodes),
            **{field: [node[field] for node in nodes] for field in ("name", "labels", "properties")},
            entity=longs(list(rows)),
            node_type=longs([NodeType[node["type"].upper()] for node in nodes]),
            edge_index=longs([[rows[edge[end]] for edge in edges] for end in ("source_id", "target_id")]),
            edge_type=longs([codes[edge["relation"]] for edge in edges]),
            edge_properties=[edge["properties"] for edge in edges],
            relations=relations,
        )

    def py2neo(self) -> "py2neo.Graph":
        """The same database through py2neo, which can write and has none of the guards."""
        try:
            import py2neo
        except ImportError:
            raise PipelineError("Install the project with its extra: pip install '.[py2neo]'.") from None
        address = self._graph.address()
        return py2neo.Graph(address.uri, name=address.database, auth=(address.user, address.password))

    def close(self) -> None:
        if self._session:
            self._session.close()
        self._parser.close()
        self._connection.close()
