"""What this machine, or this container, can compute on."""

import ctypes
import logging
import math
import os
from functools import cache
from pathlib import Path

from streetgrid.models.extras import INFERENCE, require_torch
from streetgrid.schemas.errors import UsageError

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

log = logging.getLogger(__name__)


def count_cores() -> int:
    """Those that this process may run on, or fewer if its container has a quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores, *(math.ceil(time_us / period_us) for time_us, period_us in quotas)])


def memory_bytes() -> int:
    """The machine's memory, or its container's limit."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(limit for (limit,) in limits)])


def _limits(controller: str, *files: str) -> list[list[int]]:
    """The numbers in the files, for this process's control group and each one above it that sets a limit.

    Version 2 of control groups has one tree, whose controller is "". Version 1 has a tree for each controller.
    """
    rows = [row.split(":", 2) for row in OWN_CGROUPS.read_text().splitlines()] if OWN_CGROUPS.exists() else []
    own = [Path(path.lstrip("/")) for _, controllers, path in rows if controller in controllers.split(",")]
    folders = [CGROUPS / controller / group for path in own for group in (path, *path.parents)]
    words = [
        [word for file in files for word in (folder / file).read_text().split()]
        for folder in folders
        if (folder / files[0]).exists()
    ]
    return [list(map(int, each)) for each in words if each[0].isdigit()]  # no limit is `max`, or -1


def count_gpus() -> int:
    """Asks the NVIDIA driver itself, so that a run on a CPU never imports torch."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def choose_device(requested: str, supports_cuda: bool = True) -> str:
    """`cpu` or `cuda`, on this machine. Only `auto` may settle for the CPU, and it says why if that wastes a GPU."""
    if requested == "cpu" or (requested == "auto" and not (supports_cuda and count_gpus())):
        return "cpu"
    if not count_gpus():
        raise UsageError("--device cuda needs an NVIDIA GPU, and none was found; use --device cpu")
    if not supports_cuda:
        raise UsageError("this model runs on the CPU only; use --device cpu")
    try:
        require_torch("a GPU", INFERENCE)
        _try_gpus()
    except UsageError as error:
        if requested == "cuda":
            raise
        _warn_once(f"Running on the CPU, though there is a GPU: {error}")
        return "cpu"
    return "cuda"


def _try_gpus() -> None:
    """Runs a kernel on each. Torch calls a card available even if it was built with no kernels for it."""
    import torch

    try:
        for gpu in range(count_gpus()):
            torch.ones(1, device=f"cuda:{gpu}").add(1).item()
    except (RuntimeError, AssertionError) as error:  # a build for CPUs asserts
        cause = str(error).strip().splitlines()[0].rstrip(".")
        advice = "install a build that suits the card and its driver"
        raise UsageError(f"torch {torch.__version__} cannot use this GPU ({cause}); {advice}") from error


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
