"""How a stage runs, as opposed to what it computes."""

import os
from typing import Annotated, Literal

from pydantic import Field

from peerpl.runtime.records import Integer, Settings, Weight


class Runtime(Settings):
    """None of these is stored in an output or keys resume state."""

    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="Where networks run. auto is CUDA for images if there is a GPU, else the CPU."
    )
    threads: Annotated[Integer, Field(ge=1, le=1024)] | None = Field(
        None, description="CPU threads. By default 1 for vectors and every core for images."
    )
    save_every: Weight = Field(10.0, description="Seconds between saves of the state that a rerun resumes.")
    memory_budget: Annotated[Integer, Field(ge=1)] = Field(
        768, description="MiB of observations held in memory. The result does not depend on it."
    )
    quiet: bool = Field(False, description="Show no progress.")
    imports: tuple[str, ...] = Field((), description="Modules that register your own environments.")
    trust_pickle: bool = Field(
        False, description="Read the VecNormalize pickle of a stable-baselines3 model."
    )

    force: bool = Field(False, description="Replace whatever file is at an output's path.")

    def modules(self) -> list[str]:
        """`imports`, and the comma-separated names in PEERPL_IMPORT."""
        return [*self.imports, *os.environ.get("PEERPL_IMPORT", "").replace(",", " ").split()]


def available_cores() -> int:
    """The cores that this process may use. OMP_NUM_THREADS lowers it, as a study does for its workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, max(1, int(limit))) if limit.isdecimal() else cores
