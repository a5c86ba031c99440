"""What this machine can compute on."""

import ctypes
import os

from streetgrid.models.extras import require_torch
from streetgrid.schemas.errors import UsageError


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_gpus() -> int:
    """Asks the NVIDIA driver itself, so that a run on a CPU never imports torch."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def choose_device(requested: str, supports_cuda: bool = True) -> str:
    """`cpu` or `cuda`, on this machine. Only `auto` may settle for the CPU."""
    if requested == "cpu":
        return "cpu"
    try:
        if not count_gpus():
            raise UsageError("--device cuda needs an NVIDIA GPU, and none was found; use --device cpu")
        if not supports_cuda:
            raise UsageError("this model runs on the CPU only; use --device cpu")
        require_torch("--device cuda")
        import torch

        if not torch.cuda.is_available():
            raise UsageError(f"torch {torch.__version__} cannot use this GPU; install a build that suits its driver")
    except UsageError:
        if requested == "auto":
            return "cpu"
        raise
    return "cuda"
