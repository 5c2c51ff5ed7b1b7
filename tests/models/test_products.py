import pytest
import torch

from models.products import quick_products


@pytest.mark.parametrize("shape", [(3, 256), (200, 256), (20, 10, 256)])
@pytest.mark.parametrize("bias", [True, False])
def test_quick_products_are_the_usual_ones(shape, bias):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(256, 300, bias), torch.randn(shape[::-1]).transpose(0, -1)
    with torch.inference_mode(), quick_products(inputs.device):
        found = layer(inputs)
    torch.testing.assert_close(found, layer(inputs))
