"""What this machine, or our container, really offers. Asking loads torch only if there is a GPU."""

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


def available_cores() -> int:
    """Within the affinity and any CPU quota. OMP_NUM_THREADS lowers it, as a study does for its workers."""
    import joblib

    cores, limit = int(joblib.cpu_count()), os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, max(1, int(limit))) if limit.isdecimal() else cores


def _memory_limits() -> Iterator[str]:
    """Of this process's control group and of those above it, in either version."""
    for line in _text(_OWN_CGROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            if not controllers:
                yield _text(_CGROUPS / folder / "memory.max")
            elif "memory" in controllers.split(","):
                yield _text(_CGROUPS / "memory" / folder / "memory.limit_in_bytes")


def available_memory() -> int:
    """In bytes."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(limit) for limit in _memory_limits() if limit.strip().isdecimal())])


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
