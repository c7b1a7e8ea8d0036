"""One run of offline cloning: its data, its network, and all that happens between gradient steps."""

import math
from collections.abc import Mapping
from pathlib import Path

import torch

from peerpl.config.bc import BCConfig, CloneSettings
from peerpl.demos.batch import Batch
from peerpl.demos.batches import spread
from peerpl.demos.corpus import Corpus
from peerpl.envs.views import ViewMask
from peerpl.errors import DivergedError
from peerpl.objectives.peer_loss import PeerLoss
from peerpl.offline.snapshot import Snapshot, training_state
from peerpl.online.peer_bc import PeerBC
from peerpl.policies.checkpoint import save_checkpoint
from peerpl.policies.header import Architecture, Curve, Header, Standardisation, Training, architecture_for
from peerpl.policies.init import Init
from peerpl.policies.networks import build_network
from peerpl.runtime.compute import computing
from peerpl.runtime.files import write_bytes
from peerpl.runtime.fingerprint import code_digest, fingerprint
from peerpl.runtime.progress import Progress
from peerpl.runtime.records import given
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.settings import Runtime

_CURVE_POINTS = 50
_LEAST_STEPS_PER_POINT = 100
_VALIDATION_STEPS = 2048
_VALIDATION_BYTES = 2**24
# The peer term stops pushing at a probability of 1e-8, or 18 nats, so no sound run comes near this.
_DIVERGED_CROSS_ENTROPY = 1000.0


def architecture_of(corpus: Corpus, config: CloneSettings) -> Architecture:
    """`config` must be resolved."""
    architecture = architecture_for(corpus.env, given(config.hidden), corpus.bins)
    if not config.standardise or (scale := corpus.table.scale) is None:
        return architecture
    standardisation = Standardisation.of(scale.mean, scale.std, corpus.env.observation_space.dtype)
    return architecture.model_copy(update={"standardisation": standardisation})


def clone(
    corpus: Corpus,
    out: Path,
    config: BCConfig,
    runtime: Runtime,
    *,
    init: Init | None = None,
    view_mask: ViewMask | None = None,
    keep: Mapping[int, Path] | None = None,
    reporting_seed: int | None = None,
) -> None:
    """Write a clone to `out`, which the caller has claimed. `config` must have its xi.

    It may start from a policy, see a view, keep the checkpoints of earlier steps, or leave out the episodes
    that a comparison reports on. `init` and the view are not in the resume key, so `out` must differ where
    they do.
    """
    env, keep = corpus.env, keep or {}
    config = config.resolved(images=env.has_images)
    steps = given(config.steps)
    training = Training(
        stage="train-bc", config=config.model_dump(mode="json"), steps=steps, demos=corpus.summary
    )
    episodes, held_out = corpus.split(config.validation, config.seed, reporting_seed=reporting_seed)
    episodes = corpus.best_of(episodes, config.top)

    with (
        computing(runtime, images=env.has_images) as compute,
        resume_folder(
            out,
            fingerprint(training.model_dump(mode="json"), list(keep), reporting_seed, code_digest(__name__)),
        ) as folder,
    ):
        table, architecture = corpus.table, init.architecture if init else architecture_of(corpus, config)
        most = min(_VALIDATION_STEPS, max(1, _VALIDATION_BYTES // env.observation_bytes))
        reserved, taught = spread(table.steps_of(held_out), most), table.steps_of(episodes)

        torch.manual_seed(config.seed)
        network = build_network(env, architecture).to(compute.device)
        if init:
            init.copy_to(network)
        network.set_view(view_mask)
        learner = PeerBC(
            network, table.frequencies(taught), lr=given(config.lr), batch_size=config.batch_size, q=config.q
        )
        snapshot = Snapshot(folder, training_state(network, learner.optimizer), runtime.save_every)

        def save(path: Path) -> None:
            so_far = training.model_copy(update={"steps": monitor.step})
            header = Header(
                env=env, architecture=architecture, mode="greedy", training=so_far, curve=monitor.curve
            )
            save_checkpoint(path, header, network)

        def after_step() -> None:
            monitor.after_step(progress)
            if monitor.step in keep:
                save(folder / f"step-{monitor.step}")
            monitor.save_if_due()

        monitor = Monitor(learner, config, table.read(reserved) if len(reserved) else None, snapshot)
        if monitor.step < steps:
            batches = table.batches(
                taught, config.batch_size, config.seed, monitor.step, steps, len(reserved)
            )
            with Progress("train-bc", steps, "steps", done=monitor.step, quiet=runtime.quiet) as progress:
                learner.train(batches, steps - monitor.step, after_step)
        for step, path in keep.items():
            write_bytes(path, (folder / f"step-{step}").read_bytes())
        save(out)


class Monitor:
    """All that happens between gradient steps: the xi schedule, curves, divergence and saving.

    Creating one resumes from `snapshot`, if that holds anything.
    """

    def __init__(
        self, learner: PeerBC, config: BCConfig, validation: Batch | None, snapshot: Snapshot
    ) -> None:
        self._learner, self._config, self._validation, self._snapshot = learner, config, validation, snapshot
        self._steps = given(config.steps)
        self._steps_per_point = max(_LEAST_STEPS_PER_POINT, self._steps // _CURVE_POINTS)
        saved = snapshot.restore() or {"step": 0, "curve": [], "sums": [0.0] * len(PeerLoss._fields)}
        self.step: int = saved["step"]
        self.curve: Curve = saved["curve"]
        self._sums: list[float] = saved["sums"]
        self._schedule()

    def _schedule(self) -> None:
        self._learner.xi = self._config.xi_at(self.step / max(1, self._steps - 1))

    def after_step(self, progress: Progress) -> None:
        self.step += 1
        loss, cross_entropy, _ = parts = self._learner.parts
        self._check(loss, cross_entropy)
        self._sums = [total + part for total, part in zip(self._sums, parts, strict=True)]
        figures = None
        if self.step % self._steps_per_point == 0 or self.step == self._steps:
            point = self._add_point()
            figures = {name: point.get(name) for name in ("loss", "cross_entropy", "val_accuracy")}
        self._schedule()
        progress.update(self.step, figures)

    def save_if_due(self) -> None:
        if self._snapshot.due():
            self._snapshot.save({"step": self.step, "curve": self.curve, "sums": self._sums})

    def _check(self, loss: float, cross_entropy: float) -> None:
        if not math.isfinite(loss):
            raise DivergedError.at(self.step, "the loss is NaN or infinite")
        if cross_entropy > _DIVERGED_CROSS_ENTROPY * self._learner.network.head.dimensions:
            raise DivergedError.at(self.step, f"the cross-entropy has grown to {cross_entropy:.3g}")

    def _add_point(self) -> dict[str, float | None]:
        """Training figures are means over the steps since the last point."""
        count = (self.step - 1) % self._steps_per_point + 1
        point: dict[str, float | None] = {"step": self.step, "xi": self._learner.xi}
        point.update({name: total / count for name, total in zip(PeerLoss._fields, self._sums, strict=True)})
        if self._validation is not None:
            figures = self._learner.assess(self._validation)
            self._check(figures["loss"], figures["cross_entropy"])
            point.update({f"val_{name}": value for name, value in figures.items()})
        self.curve.append(point)
        self._sums = [0.0] * len(self._sums)
        return point
