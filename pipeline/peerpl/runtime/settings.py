"""How a stage runs, as opposed to what it computes."""

import os
from typing import Annotated, Literal, Self

from pydantic import Field

from peerpl.runtime.hardware import available_memory, has_bfloat16
from peerpl.runtime.records import Integer, Observed, Settings, Weight


class Runtime(Settings):
    """None of these is stored in an output or keys resume state."""

    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="Where networks run. auto is CUDA for images if there is a GPU, else the CPU."
    )
    threads: Annotated[Integer, Field(ge=1, le=1024)] | None = Field(
        None, description="CPU threads. By default 1 for vectors and every core for images."
    )
    save_every: Weight = Field(10.0, description="Seconds between saves of the state that a rerun resumes.")
    memory_budget: Annotated[Integer, Field(ge=1)] | None = Field(
        None,
        description="MiB of observations held in memory: 768, or less where that would fill a quarter of the "
        "memory. The result does not depend on it.",
    )
    quiet: bool = Field(False, description="Show no progress.")
    imports: tuple[str, ...] = Field((), description="Modules that register your own environments.")
    trust_pickle: bool = Field(
        False, description="Read the VecNormalize pickle of a stable-baselines3 model."
    )

    force: bool = Field(False, description="Replace whatever file is at an output's path.")

    def budget_mib(self, workers: int = 1) -> int:
        """For each of so many workers on this machine."""
        return self.memory_budget or max(1, min(768, available_memory() // 2**20 // (4 * workers)))

    def for_inputs(self, *envs: Observed) -> Self:
        """With the CPU for auto, unless there are images. A small MLP is slower on a GPU than on one core."""
        is_small = self.device == "auto" and not any(env.has_images for env in envs)
        return self.replace(device="cpu") if is_small else self

    def modules(self) -> list[str]:
        """`imports`, and the comma-separated names in PEERPL_IMPORT."""
        return [*self.imports, *os.environ.get("PEERPL_IMPORT", "").replace(",", " ").split()]


class Precision(Settings):
    """For the stages that may train a CNN. It changes their results, so it is one of their settings."""

    precision: Literal["auto", "fp32", "bf16"] = Field(
        "auto", description="Of a CNN's layers in training. auto is bf16 where the hardware has it."
    )

    def on(self, runtime: Runtime, env: Observed | None = None) -> Self:
        """A copy with auto settled for the device that will train, also for any worker that is sent it.

        Cloning must give `env`, as a flow head has a precision on vectors too. Elsewhere only a CNN has one.
        """
        if self.precision != "auto":
            return self
        device = (runtime if env is None else runtime.for_inputs(env)).device
        return self.replace(precision="bf16" if has_bfloat16(device) else "fp32")

    def resolved(self, env: Observed) -> Self:
        config = super().resolved(env)
        return config if env.has_images else config.replace(precision="fp32")
