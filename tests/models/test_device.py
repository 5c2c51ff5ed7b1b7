"""Choosing a device. An emulated GPU fails in torch's own words; a real one is used where there is one."""

import os
import subprocess
import sys
import warnings
from types import SimpleNamespace

import pytest
import torch

from models import device
from models.device import best_device, choose_device
from models.errors import ModelError

ADVICE = "\nCUDA kernel errors might be asynchronously reported at some other API call.\n"
FULL = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 512.00 MiB. GPU 0 has a total capacity")
NO_CONTEXT = torch.AcceleratorError("CUDA error: out of memory" + ADVICE)
OLD = torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device" + ADVICE)
BUSY = torch.AcceleratorError("CUDA error: CUDA-capable device(s) is/are busy or unavailable" + ADVICE)
FAULTS = [(FULL, "is full"), (NO_CONTEXT, "is full"), (OLD, "not built for the Tesla P100"), (BUSY, "busy")]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(autouse=True)
def nothing_chosen(monkeypatch):
    monkeypatch.setattr(device, "_chosen", None)
    monkeypatch.delenv("PIPELINE_DEVICE", raising=False)


@pytest.fixture
def gpus(monkeypatch):
    """Two GPUs, whose first kernel raises `fault` if that is set."""
    state, real_ones = SimpleNamespace(fault=None, current=None), torch.ones

    def ones(size, device):
        if state.fault is OLD:
            warnings.warn("Found GPU0 Tesla P100 which is of compute capability (CC) 6.0.\n...", stacklevel=1)
        if state.fault:
            raise state.fault
        return real_ones(1)

    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla P100")
    monkeypatch.setattr(torch.cuda, "set_device", lambda gpu: setattr(state, "current", str(gpu)))
    return state


@pytest.mark.parametrize(
    ("name", "variable", "expected"),
    [
        (None, "", "cuda:0"),
        (None, "cpu", "cpu"),
        (None, "cuda:1", "cuda:1"),
        ("auto", "cpu", "cuda:0"),
        ("cpu", "cuda", "cpu"),
        ("cuda", "", "cuda:0"),
    ],
)
def test_the_name_wins_over_the_variable(gpus, monkeypatch, name, variable, expected):
    monkeypatch.setenv("PIPELINE_DEVICE", variable)
    choose_device(name)
    assert str(best_device()) == expected
    assert gpus.current == (None if expected == "cpu" else expected)


@pytest.mark.parametrize(("fault", "words"), FAULTS)
def test_an_unusable_gpu_is_passed_over_in_one_line_unless_named(gpus, caplog, recwarn, fault, words):
    gpus.fault = fault
    assert [best_device().type, best_device().type] == ["cpu", "cpu"]
    (said,) = caplog.messages
    assert words in said and "\n" not in said
    with pytest.raises(ModelError, match=f"{words}.*--device cpu"):
        choose_device("cuda")
    assert not recwarn


def test_an_old_driver_is_named_and_a_missing_gpu_is_not(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert (best_device().type, caplog.messages) == ("cpu", [])
    with pytest.raises(ModelError, match="finds no GPU"):
        choose_device("cuda")
    old = "CUDA initialization: The NVIDIA driver on your system is too old (found version 12020)."
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(warnings.warn(old, stacklevel=1)))
    choose_device("auto")
    assert caplog.messages == [f"Using the CPU, since the GPU cannot be used: {old}"]


@pytest.mark.parametrize(("name", "words"), [("gpu", "Choose"), ("cuda:-1", "Choose"), ("cuda:2", "only 2")])
def test_a_device_that_does_not_exist_is_refused(gpus, name, words):
    with pytest.raises(ModelError, match=words):
        choose_device(name)


def test_each_rank_takes_its_own_gpu_and_none_falls_back_alone(gpus, monkeypatch):
    for variable, value in {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(variable, value)
    assert str(best_device()) == "cuda:1"
    with pytest.raises(ModelError, match="cannot share cuda:0"):
        choose_device("cuda:0")
    gpus.fault = FULL
    with pytest.raises(ModelError, match="cuda:1 cannot be used"):
        choose_device("auto")


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (FULL, "GPU ran out of memory"),
        (NO_CONTEXT, "GPU ran out of memory"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"), "GPU ran out"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED"), "GPU failed: cuDNN error"),
        (BUSY, "GPU failed: CUDA error: CUDA-capable"),
    ],
)
def test_a_gpu_that_fails_later_ends_a_command_with_one_line(cli, monkeypatch, error, words):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("pipeline.runs.orchestrator.run", fail)
    (line,) = cli("run", "--dataset", "sample", fails=True).splitlines()
    assert words in line and "--device cpu" in line


def test_too_large_a_tensor_ends_a_command_with_one_line_and_a_bug_does_not(cli, monkeypatch):
    monkeypatch.setattr("pipeline.runs.orchestrator.run", lambda *_, **__: torch.empty(2**58))
    assert cli("run", "--dataset", "sample", fails=True) == "Error: There is not enough memory for this.\n"
    monkeypatch.setattr("pipeline.runs.orchestrator.run", lambda *_, **__: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError, match="size"):
        cli("run", "--dataset", "sample")


def test_threads_keep_to_a_cpu_quota_and_spin_only_briefly():
    settings = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    code = "import pipeline, models.device, torch; print(torch.get_num_threads())"
    # joblib takes this limit as it does a container's.
    settings |= {"LOKY_MAX_CPU_COUNT": "1", "OMP_DISPLAY_ENV": "verbose"}
    done = subprocess.run([sys.executable, "-c", code], env=settings, capture_output=True, text=True)
    assert done.stdout == "1\n"
    assert "GOMP_SPINCOUNT = '700'" in done.stderr


@needs_gpu
def test_a_real_gpu_is_used_until_it_is_full(caplog):
    assert best_device().type == "cuda"
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        choose_device("auto")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert best_device().type == "cpu"
    assert "its memory is full" in caplog.text
