"""Picks the device, and the precision that it is good at."""

import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import joblib
import torch

from models.errors import ModelError, first_line

# A GPU with less free memory than this counts as full.
_MIN_FREE_BYTES = 512 * 2**20
_chosen: torch.device | None = None
log = logging.getLogger(__name__)

# torch counts the host's cores, and not those of a container's CPU quota.
if "OMP_NUM_THREADS" not in os.environ and joblib.cpu_count() < torch.get_num_threads():
    torch.set_num_threads(joblib.cpu_count())


def choose_device(name: str | None) -> None:
    """Set this process's device: auto, cpu, cuda or cuda:N. None means PIPELINE_DEVICE, or else auto."""
    global _chosen
    _chosen = _resolve(name)


def best_device() -> torch.device:
    global _chosen
    if _chosen is None:
        _chosen = _resolve(None)
    return _chosen


def _resolve(name: str | None) -> torch.device:
    source = "" if name else " in PIPELINE_DEVICE"
    name = name or os.environ.get("PIPELINE_DEVICE") or "auto"
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,2})?", name):
        raise ModelError(f"There is no device {name!r}{source}. Choose auto, cpu, cuda or cuda:N.")
    if name == "cpu":
        return torch.device("cpu")
    if ":" in name and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
        raise ModelError(f"Ranks cannot share {name}. Use --device cuda, and CUDA_VISIBLE_DEVICES to pick.")
    gpu = torch.device("cuda", int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0")))
    # torch warns at length of a driver or a GPU that is too old.
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        is_present = torch.cuda.is_available()
        if is_present:
            fault = _try_gpu(gpu)
        else:
            fault = first_line(warned[0].message) if warned else "torch finds no GPU"
    if fault is None:
        # cuDNN's attention plans anew for every shape, and unpadded batches seldom repeat one.
        torch.backends.cuda.enable_cudnn_sdp(False)
        return gpu
    # One rank on the CPU could not add its gradients to those of the others.
    if name != "auto" or (is_present and int(os.environ.get("WORLD_SIZE", 1)) > 1):
        raise ModelError(f"The GPU {gpu} cannot be used: {fault}. Use --device cpu, or another GPU.")
    if is_present or warned:
        log.warning("Using the CPU, since the GPU cannot be used: %s.", fault)
    return torch.device("cpu")


def _try_gpu(gpu: torch.device) -> str | None:
    """Why the GPU cannot work, if it cannot. `is_available` asks only the driver."""
    if gpu.index >= (count := torch.cuda.device_count()):
        return f"torch finds only {count}, numbered from 0"
    try:
        torch.cuda.set_device(gpu)
        torch.ones(_MIN_FREE_BYTES // 4, device=gpu)[-1].item()
        torch.cuda.empty_cache()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        if "no kernel image" in str(error):
            return f"torch {torch.__version__} was not built for the {torch.cuda.get_device_name(gpu)}"
        return "its memory is full" if "out of memory" in str(error) else first_line(error)
    return None


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    return "CPU"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has bfloat16. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def mixed_precision(device: torch.device, use_amp: bool = True) -> torch.autocast:
    """Autocast for a whole model: bfloat16 on a GPU that has it. CPUs keep float32, so they all agree."""
    enabled = use_amp and device.type == "cuda" and has_bfloat16(device)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


@contextmanager
def single_thread() -> Iterator[None]:
    """For small tensors beside other work: idle OpenMP threads spin, and starve Neo4j."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def encoder_training_precision(device: torch.device, use_amp: bool) -> torch.autocast:
    """Autocast for training a transformer, whose large products gain from bfloat16 on a CPU too."""
    return torch.autocast(device.type, torch.bfloat16, enabled=use_amp and has_bfloat16(device))
