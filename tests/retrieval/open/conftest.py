import json
from types import SimpleNamespace

import pytest

from pipeline.recipes.schema import CandidateSettings
from retrieval.open.candidates import CandidateRules, CandidateSource
from retrieval.open.catalogue import CATALOGUE_FILE, Catalogue, write_catalogue
from retrieval.open.name_index import NameIndex


@pytest.fixture(scope="session")
def opened(fill, tmp_path_factory):
    """Fills the scratch graph, labelling the nodes named `m.*` as CVTs, and reads its catalogue."""

    def open_graph(nodes, edges=()):
        graph, folder = fill(nodes, edges), tmp_path_factory.mktemp("catalogue")
        with graph.connect() as connection:
            label = "MATCH (n) WHERE n.name STARTS WITH 'm.' SET n:CVT"
            connection.transact(lambda transaction: transaction.run(label).consume(), write=True)
            write_catalogue(connection, graph.info(), ["gender"], folder)
        catalogue = Catalogue(**json.loads((folder / CATALOGUE_FILE).read_text()))

        def candidates(topic, **changes):
            settings = CandidateSettings(**changes).model_dump(include=set(CandidateRules.__annotations__))
            with graph.connect() as connection:
                source = CandidateSource(connection, catalogue, CandidateRules(**settings))
                # Among blocks that are fetched side by side.
                return list(source.fetch([[1], [0, topic], [topic]]))[1][1]

        return SimpleNamespace(
            graph=graph, catalogue=catalogue, index=NameIndex(folder), candidates=candidates
        )

    return open_graph
