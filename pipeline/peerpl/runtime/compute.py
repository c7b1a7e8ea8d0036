"""Choosing the device and the threads for a run."""

import ctypes
import functools
import platform
import random
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from peerpl.errors import PeerPLError
from peerpl.runtime.hardware import available_cores
from peerpl.runtime.records import Observed
from peerpl.runtime.settings import Runtime

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_GPU_IS_FULL = r"(CUDA|HIP)( error:)? out of memory|CU(BLAS|DNN)_STATUS_ALLOC_FAILED"


class Compute(NamedTuple):
    device: torch.device
    threads: int


def choose_device(name: str, env: Observed) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise PeerPLError(f"device should be auto, cpu or cuda (got {name!r})")
    if name == "cuda" and not torch.cuda.is_available():
        raise PeerPLError("device is cuda, but torch finds no usable GPU; use --device cpu")
    use_gpu = Runtime(device=name).for_inputs(env).device != "cpu" and torch.cuda.is_available()
    return torch.device("cuda" if use_gpu else "cpu")


@functools.cache
def keep_freed_memory() -> None:
    """Have glibc reuse a network's activations between steps, instead of faulting in fresh pages for each."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)


class OwnRandomness:
    """Inside it, the global generators that stable-baselines3 seeds and draws from are one run's own."""

    def __init__(self, device: torch.device) -> None:
        self._generators: list[tuple[Any, Any]] = [
            (random.getstate, random.setstate),
            (np.random.get_state, np.random.set_state),
            (torch.get_rng_state, torch.set_rng_state),
        ]
        if device.type == "cuda":
            self._generators.append((torch.cuda.get_rng_state, torch.cuda.set_rng_state))
        self._aside = [get() for get, _ in self._generators]

    def _swap(self, *_: object) -> None:
        current = [get() for get, _ in self._generators]
        for (_get, put), state in zip(self._generators, self._aside, strict=True):
            put(state)
        self._aside = current

    __enter__ = __exit__ = _swap


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def repeatable_cudnn(device: torch.device) -> Iterator[None]:
    """cuDNN would otherwise pick its algorithms by timing them, and some add in no fixed order.

    `cudnn.flags` reads `allow_tf32`, which raises once a program has set its successor, `fp32_precision`.
    """
    cudnn: Any = torch.backends.cudnn
    settings: list[tuple[Any, str, object]] = [(cudnn, "benchmark", False), (cudnn, "deterministic", True)]
    if device.type == "cuda":
        is_new = hasattr(cudnn, "conv")  # from torch 2.9
        settings.append((cudnn.conv, "fp32_precision", "ieee") if is_new else (cudnn, "allow_tf32", False))
    with ExitStack() as stack:
        for owner, name, value in settings:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextmanager
def computing(runtime: Runtime, env: Observed) -> Iterator[Compute]:
    """Set torch up for a run, and put the caller's threads and random state back afterwards."""
    device = choose_device(runtime.device, env)
    threads = runtime.threads or (available_cores() if env.has_images else 1)
    keep_freed_memory()
    with (
        torch_threads(threads),
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
        repeatable_cudnn(device),
    ):
        try:
            yield Compute(device, threads)
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, torch.cuda.OutOfMemoryError) or re.search(_GPU_IS_FULL, str(error)):
                raise PeerPLError(
                    "the GPU is out of memory; lower --batch-size, or in a study --workers"
                ) from error
            if isinstance(error, MemoryError) or "can't allocate" in str(error):
                raise PeerPLError(
                    "out of memory; lower --batch-size, --num-envs or --memory-budget"
                ) from error
            raise
