"""Picks the device, and the precision that it is good at."""

import os

import torch


def best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # cuDNN's attention plans anew for every shape, and unpadded batches seldom repeat one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if "LOCAL_RANK" in os.environ else "cuda")


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    return "CPU"


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def mixed_precision(device: torch.device, allowed: bool = True) -> torch.autocast:
    """For a whole model: bfloat16 on a GPU that has it. A CPU scores in float32, so that all agree."""
    enabled = allowed and device.type == "cuda" and has_bfloat16(device)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def encoder_training_precision(device: torch.device, allowed: bool) -> torch.autocast:
    """For training a transformer, whose large products gain from bfloat16 on a CPU too."""
    return torch.autocast(device.type, torch.bfloat16, enabled=allowed and has_bfloat16(device))
