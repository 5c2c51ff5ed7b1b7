"""The contract of every multiple-choice model."""

import pytest
import torch
from torch_geometric.data import Batch, Data

from pipeline.tasks import TASKS, model_class

FEATURES = torch.randn(9, 6, generator=torch.Generator().manual_seed(0))


def working_graph(nodes):
    loops = torch.arange(nodes).expand(2, nodes)
    edge_index = torch.cat([torch.randint(nodes, (2, 3 * (nodes - 1))), loops], 1)
    return Data(
        edge_index=edge_index,
        edge_type=torch.randint(7, (edge_index.size(1),)),
        node_type=torch.cat([torch.zeros(1, dtype=torch.long), torch.randint(1, 4, (nodes - 1,))]),
        relevance=torch.randn(nodes),
        entity=torch.randint(9, (nodes,)),
        num_nodes=nodes,
    )


def score(model, context, graphs):
    batch = Batch.from_data_list(graphs)
    batch.entity_features = FEATURES
    return model(context, batch)


@pytest.fixture(params=TASKS["choice"].models)
def model(request):
    torch.manual_seed(0)
    shape = {"context_width": 5, "feature_width": 6, "edge_types": 7, "width": 8}
    return model_class("choice", request.param)(**shape, layers=2, heads=4, dropout=0.0, norm="layer")


def test_a_score_does_not_depend_on_the_rest_of_the_batch(model):
    # The graph of one node is that of a question without a topic.
    graphs, context = [working_graph(nodes) for nodes in (4, 1, 7)], torch.randn(3, 5)
    alone = torch.cat([score(model, context[[place]], [graph]) for place, graph in enumerate(graphs)])
    assert alone.isfinite().all()
    torch.testing.assert_close(score(model, context, graphs), alone)


def test_every_parameter_learns(model):
    score(model, torch.randn(2, 5), [working_graph(6), working_graph(5)]).sum().backward()
    assert [
        name for name, weight in model.named_parameters() if weight.grad is None or not weight.grad.any()
    ] == []
