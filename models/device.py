"""Picks the device, and the precision that it is good at."""

import torch


def best_device() -> torch.device:
    # cuDNN's attention plans anew for every shape, and unpadded batches seldom repeat one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    return "CPU"


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on a GPU that has it in hardware, float32 everywhere else."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
