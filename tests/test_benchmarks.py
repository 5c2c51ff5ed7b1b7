"""The benchmarks measure what they say, and their baselines do the product's work."""

import sys

import click
import pytest
import torch
from click.testing import CliRunner

from benchmarks import device_check, stages
from benchmarks.__main__ import main
from benchmarks.measure import Cost, check_growth, measure_command
from benchmarks.plain import conv_by_edges
from models.edge_attention import Edges
from models.qagnn_conv import GraphFeatures, QAGNNConv

HOG = """
import time
print("small: done", flush=True)
time.sleep(0.3)
held = b"x" * 200_000_000
print("large: done", flush=True)
time.sleep(1)
"""


def test_a_command_is_measured_between_its_marks():
    laps = measure_command([sys.executable, "-c", HOG], r"(\w+): done")
    assert list(laps) == ["small", "large", "whole"]
    assert laps["small"].peak_bytes < 200_000_000 < laps["whole"].peak_bytes
    assert laps["whole"].seconds > 1.2


def test_a_failed_command_gives_no_figure():
    with pytest.raises(click.ClickException, match="no such luck"):
        measure_command([sys.executable, "-c", "exit('no such ' + 'luck')"])


@pytest.mark.parametrize("large", [Cost(20, 1), Cost(1, 20)])
def test_growth_past_the_input_fails(large):
    check_growth(Cost(1, 1), Cost(10, 10))
    with pytest.raises(click.ClickException, match="grows faster"):
        check_growth(Cost(1, 1), large)


@pytest.mark.parametrize("interface", ["cli", "api"])
def test_stages_are_told_apart_and_never_cached(interface, sample_graph):
    stages._ready_graph("sample", {})
    laps = stages._uncached_run(
        interface, stages._STAGE_ENDS, {}, dataset="sample", limit=2, until="retrieve"
    )
    assert list(laps) == ["retrieve", "whole"]


def test_retrieval_runs_beside_its_baseline(sample_graph):
    arguments = ["retrieval", "--dataset", "sample", "--no-copies", "--plain-pairs", "5"]
    assert "each of 5 pairs" in CliRunner().invoke(main, arguments, catch_exceptions=False).output


def test_the_plain_layer_is_the_products():
    torch.manual_seed(0)
    conv, x = QAGNNConv(8, 2, 0.0, "layer"), torch.randn(6, 8)
    node = torch.cat([torch.eye(4)[torch.randint(4, (6,))], torch.randn(6, 4)], 1)
    edges = Edges(torch.randint(6, (2, 20)), torch.randint(3, (20,)))
    graph = GraphFeatures(edges, torch.randn(4, 4), node, torch.randn(3, 8), torch.randn(3, 4))
    torch.testing.assert_close(conv_by_edges(conv, x, graph), conv(x, graph))


def test_the_device_check_resumes_exactly_and_reports_a_model_that_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(device_check, "CASES", {"choice reader": device_check.CASES["choice reader"]})
    device_check.export_shards(tmp_path)
    if not torch.cuda.is_available():
        assert set(device_check.check_model(tmp_path, "choice reader").values()) == {0}
    (tmp_path / "choice reader/features.arrow").unlink()
    assert device_check.check_all(tmp_path) == ["choice reader"]
    assert "ok   pruning" in capsys.readouterr().out
