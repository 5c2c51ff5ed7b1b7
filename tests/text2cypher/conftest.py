import pytest

from cypher.connection import Connection
from pipeline.graphs.builtin import available_graph
from pipeline.text2cypher.answerer import Answerer


@pytest.fixture(scope="session")
def bakery(home):
    with Answerer(available_graph("bakery", None)) as answerer:
        yield answerer


@pytest.fixture(scope="session")
def foreign(home, tmp_path_factory):
    """Fills a database that the pipeline did not load, from Cypher, and returns it as an external graph."""
    from cypher.external import ExternalGraph
    from cypher.managed import ManagedGraph
    from ingest.sources import ingest

    triples = tmp_path_factory.mktemp("foreign") / "triples.csv"
    triples.write_text("source,relation,target\na,r,b\n")
    ingest(host := ManagedGraph(home, "foreign"), "triples", [triples])

    def fill(cypher, **parameters):
        address = host.address()
        with Connection(host.address) as connection:
            for query in ("MATCH (n) DETACH DELETE n", cypher):
                connection.transact(
                    lambda work, query=query: work.run(query, parameters).consume(), write=True
                )
        patch.setenv("NEO4J_PASSWORD", address.password)
        return ExternalGraph(address.uri)

    with pytest.MonkeyPatch.context() as patch:
        yield fill
