"""What this machine, or our container, really offers. Asking loads torch only if there is a GPU."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS, _OWN_CGROUPS, _PROCESSOR = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"), Path("/proc/cpuinfo")
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, in either version."""
    for line in _text(_OWN_CGROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            yield from (_CGROUPS / (controllers and controller) / folder for folder in (own, *own.parents))


def _cpu_quotas() -> Iterator[int]:
    """In cores. joblib reads only the root group's, which misses a systemd unit's or a batch job's."""
    for folder in _groups("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        words = " ".join(_text(folder / name) for name in names).split()
        if len(words) == 2 and all(map(str.isdecimal, words)):  # no quota is max, or -1
            yield math.ceil(int(words[0]) / int(words[1]))


def available_cores() -> int:
    """Within the affinity and any CPU quota. OMP_NUM_THREADS lowers it, as a study does for its workers."""
    import joblib

    cores, limit = min([int(joblib.cpu_count()), *_cpu_quotas()]), os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, max(1, int(limit))) if limit.isdecimal() else cores


def available_memory() -> int:
    """In bytes."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    names = ("memory.max", "memory.limit_in_bytes")
    limits = (_text(folder / name).strip() for folder in _groups("memory") for name in names)
    return min([physical, *(int(limit) for limit in limits if limit.isdecimal())])


def gpus() -> list[str]:
    """Each one's name in CUDA_VISIBLE_DEVICES."""
    if not any(map(os.path.exists, _GPU_DRIVERS)):
        return []
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(count))))[:count]


def has_bfloat16(device: str) -> bool:
    """In hardware. torch also emulates it, at less than half the speed of float32."""
    if device != "cpu" and gpus():
        import torch

        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device != "cuda" and bool({"avx512_bf16", "amx_bf16"} & set(_text(_PROCESSOR).split()))
