"""Cloning a file with a population: its members' data, their networks, and their curves."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, cast

import numpy as np
import torch

from peerpl.config.bc import BCConfig
from peerpl.config.methods import HEADS
from peerpl.demos.action_scales import bins_for, ordinary_actions
from peerpl.demos.fingerprints import digests_in_float32
from peerpl.demos.sampler import Batch, Draws, Sampler
from peerpl.demos.splits import Split, spread
from peerpl.demos.store import Store
from peerpl.envs.masks import fitted_to, flags_of
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.envs.views import ViewMask
from peerpl.errors import DivergedError, PeerPLError
from peerpl.offline.data_scales import chunk_for, clipped_actions, with_scales
from peerpl.offline.features import prepare
from peerpl.offline.hiding import Hiding
from peerpl.offline.losses import Losses
from peerpl.offline.takeovers import takeover_weights, usual_use
from peerpl.offline.trainer import CurvePoint, Parts, Trainer, cosine
from peerpl.offline.validation import Validation, divergence
from peerpl.offline.weighers import draws_for
from peerpl.policies.backbones import describe
from peerpl.policies.cameras import frames_of, shift_
from peerpl.policies.checkpoint import Checkpoint
from peerpl.policies.encoders import Encoded
from peerpl.policies.header import (
    MAX_DIGESTS,
    MAX_RANGES,
    Architecture,
    Header,
    Standardisation,
    Training,
    architecture_for,
    packed_digests,
    packed_flags,
)
from peerpl.policies.init import Init
from peerpl.policies.networks import Network, new_network
from peerpl.policies.pretrained import PretrainedEncoder
from peerpl.policies.stacked import Population
from peerpl.runtime.compute import computing
from peerpl.runtime.progress import Progress
from peerpl.runtime.seeds import Stream, draw_seed, generator
from peerpl.runtime.settings import Runtime

_VALIDATION_STEPS, _VALIDATION_BYTES = 2048, 2**24


class Member(NamedTuple):
    """One clone's resolved settings, the steps that it draws, and those that it is validated on.

    `episodes` are all that it or its weighers learn from, by default those that it draws.
    """

    config: BCConfig
    draws: Draws
    validation_steps: Array
    episodes: Array | None = None


def members_for(
    store: Store, configs: Sequence[BCConfig], split: Split, runtime: Runtime, folder: Path | None = None
) -> list[Member]:
    most = min(_VALIDATION_STEPS, max(1, _VALIDATION_BYTES // store.env.observation_bytes))
    validation_steps = spread(store.steps_of(split.held_out), most)
    draws = draws_for(store, store.steps_of(split.train), configs, runtime, folder)
    return [
        Member(config, own, validation_steps, split.train) for config, own in zip(configs, draws, strict=True)
    ]


def with_takeovers(store: Store, member: Member, chunk: int = 1) -> Member:
    """With the file's takeovers weighed into its labels, and its settings saying how."""
    if store.interventions is None:
        return member
    config, draws, held_out, episodes = member
    use = config.takeovers or usual_use(store, draws.steps if episodes is None else store.steps_of(episodes))
    weights = takeover_weights(store, use, chunk)
    own = weights[draws.steps] * (1 if draws.weights is None else draws.weights)
    if not own.any():
        raise PeerPLError(f"with takeovers={use}, no step is left to learn from; give --takeovers ignore")
    draws = Draws(draws.steps, config.seed, own)
    return Member(config.replace(takeovers=use), draws, held_out[weights[held_out] > 0], episodes)


def least_weights(env: EnvSpec, config: BCConfig) -> int:
    """From resolved settings alone, so that a network past the limit is refused before anything trains."""
    known = {"head": config.head or "bins", "history": config.history or 1, "chunk": config.chunk or 1}
    small = {} if config.encoder in (None, "nature-cnn") else {"encoder": "keypoints"}
    return architecture_for(env, config.hidden, **known, **small).least_parameters(env)


def architecture_of(store: Store, config: BCConfig) -> Architecture:
    """`config` must be resolved."""
    fitted: dict[str, object] = {"head": config.head, "activation": config.activation}
    if config.pretrained:
        fitted.update(encoder="pretrained", backbone=describe(config.pretrained))
    elif config.encoder:
        fitted["encoder"] = config.encoder
    if config.standardise and (scale := store.scale):
        dtype: str = "float32" if store.env.cameras else store.env.observation_space.dtype
        fitted["standardisation"] = Standardisation.of(scale.mean, scale.std, dtype, fences=scale.fences)
    if HEADS[config.head].targets != "labels":
        actions, dtype = ordinary_actions(store), store.env.action_space.dtype
        # An action that never varies stays as it is, whatever the network's output.
        fitted["action_scale"] = Standardisation.of(actions.mean(0), actions.std(0), dtype, constant=1e-9)
    elif config.bins:
        fitted["bins"] = bins_for(store, config.bins)
    chunk = config.chunk or max(chunk_for(store), config.replan or 1)
    fitted.update(history=config.history, chunk=chunk, replan=config.replan or max(1, chunk // 4))
    return with_scales(store, architecture_for(store.env, config.hidden, **fitted))


def header_of(
    store: Store,
    network: Network,
    config: BCConfig,
    steps: int,
    curve: list[CurvePoint],
    learnt_from: str | None = None,
    learnt_in_float32: str | None = None,
    learnt_at: str | None = None,
) -> Header:
    """A clone has its head's usual mode until something selects another."""
    architecture, mode = network.architecture, network.head.usual_mode
    settings = config.model_dump(mode="json") | architecture.model_dump(include={"chunk", "replan"})
    training = Training(stage="train-bc", config=settings, steps=steps, demos=store.summary)
    curve = [point for point in curve if (point["step"] or 0) <= steps]
    return Header(
        env=network.env.model_copy(update={"masked": network.env.masked or store.masks is not None}),
        architecture=architecture,
        mode=mode,
        training=training,
        curve=curve,
        learnt_from=learnt_from,
        learnt_in_float32=learnt_in_float32,
        learnt_at=learnt_at,
        ranges=store.ranges if store.env.state_size <= MAX_RANGES else (),
        log_schema=store.reader.schema,
    )


class _Cloning:
    """A population in training, and all that happens between its gradient steps."""

    def __init__(
        self,
        store: Store,
        members: Sequence[Member],
        networks: list[Network],
        marks: Sequence[int],
        features: Array | None,
    ) -> None:
        self._store, self._members, config = store, members, members[0].config
        self.population, device = Population(networks), networks[0].device
        head, history = self.population.head, networks[0].architecture.history
        if store.features is not None:
            self.population.encoder = Encoded(store.features.shape[1])
        elif features is not None:  # the backbone is left out of training
            self.population.encoder = cast(PretrainedEncoder, self.population.encoder).readout
        self.population.encoder.in_bfloat16 = head.in_bfloat16 = config.precision == "bf16"
        targets = head.targets(clipped_actions(store))
        columns = {"targets": targets}
        if store.masks is not None:
            # A demonstrator's illegal choice is learnt like any other, and masked when the clone plays.
            masks = store.masks | flags_of(store.actions, store.env.action_space)
            columns["masks"] = fitted_to(masks, store.env.action_space, head.space)
        self.sampler = Sampler(store, columns, device, history=history, chunk=head.chunk, features=features)
        self._noise, self._first_seed = torch.Generator(), draw_seed(generator(config.seed, Stream.ACTING))
        self._losses = Losses(
            [one.config for one in members], [one.draws for one in members], head, targets, device
        )
        self._validation = Validation(
            self.population, self._losses, self.sampler, [one.validation_steps for one in members]
        )
        self.kept = {
            f"{step}:{name}": torch.zeros_like(weight)
            for step in marks[:-1]
            for name, weight in self.population.named_parameters()
        }
        self._marks, self._hiding = marks, Hiding(store, self.population)
        self._hiding.shrink_vectors()

    def objective(self, batch: Batch, step: int) -> Parts:
        self._noise.manual_seed(self._first_seed + 1 + step)  # so that a resumed run draws the same
        if shift := self._members[0].config.shift:
            for frames in frames_of(self._store.env, batch["observations"][0]):
                shift_(frames, shift, self._noise)
        with self._hiding.at(step, batch["targets"].shape[1]):
            outputs = self.population(batch["observations"])
        pairs = self.population.head.pairs(outputs, batch["targets"], self._noise)
        return self._losses(*pairs, step, batch.get("masks"))

    def after_step(self, trainer: Trainer, is_point: bool) -> bool:
        if trainer.step in self._marks[:-1]:
            for name, weight in self.population.named_parameters():
                self.kept[f"{trainer.step}:{name}"].copy_(weight.detach())
        if not is_point:
            return True
        for curve, member, figures in zip(
            trainer.curves, self._members, self._validation.figures(trainer.step - 1), strict=True
        ):
            curve[-1] = {
                "step": trainer.step,
                "xi": member.config.xi_at_step(trainer.step - 1),
                **curve[-1],
                **figures,
            }
        return not all(divergence(curve, self.population.head.dimensions) for curve in trainer.curves)

    def results(self, curves: list[list[CurvePoint]]) -> list[list[Checkpoint] | DivergedError]:
        self.population.encoder.in_bfloat16 = self.population.head.in_bfloat16 = False
        store, by_mark = self._store, []
        learnt = [
            np.unique(store.episodes_of(one.draws.steps)) if one.episodes is None else one.episodes
            for one in self._members
        ]
        digests = [packed_digests(store.digests[own]) for own in learnt]
        narrow = digests_in_float32(store) if len(store.digests) <= 2 * MAX_DIGESTS else None  # or it is slow
        in_float32 = [None if narrow is None else packed_digests(narrow[own]) for own in learnt]
        flags = [packed_flags(own, len(store.lengths)) for own in learnt]
        for step in reversed(self._marks):
            if step != self._marks[-1]:
                self.population.load_state_dict(
                    {name: self.kept[f"{step}:{name}"] for name, _ in self.population.named_parameters()},
                    strict=False,
                )
            by_mark.append((step, [self.population.member(row) for row in range(len(curves))]))
        return [
            divergence(curve, self.population.head.dimensions)
            or [
                Checkpoint(
                    header_of(
                        store,
                        networks[row],
                        member.config,
                        step,
                        curve,
                        digests[row],
                        in_float32[row],
                        flags[row],
                    ),
                    networks[row],
                )
                for step, networks in reversed(by_mark)
            ]
            for row, (member, curve) in enumerate(zip(self._members, curves, strict=True))
        ]


def clone(
    store: Store,
    members: Sequence[Member],
    runtime: Runtime,
    folder: Path | None,
    *,
    checkpoints: int = 1,
    init: Init | None = None,
    env: EnvSpec | None = None,
    view_mask: ViewMask | None = None,
    label: str = "train-bc",
) -> list[list[Checkpoint] | DivergedError]:
    """Train members with the same `population`. Gives each one's evenly spaced checkpoints, or its error.

    Args:
        store: the file.
        members: what each learns from, and how.
        runtime: how to run.
        folder: where the run resumes from, if it is to. No other run may use it.
        checkpoints: how many to give. The last is the end of the run.
        init: a policy to start from.
        env: what the clones are for, if it is more than the file shows.
        view_mask: what they cannot see.
        label: what the progress calls it.
    """
    config = members[0].config
    architecture = init.architecture if init else architecture_of(store, config)
    members = [with_takeovers(store, one, architecture.chunk) for one in members]
    with computing(runtime, store.env) as compute, ExitStack() as stack:
        networks = [
            new_network(env or store.env, architecture, one.config.seed).to(compute.device) for one in members
        ]
        for network in networks:
            if init:
                init.copy_to(network)
            network.set_view(view_mask)
        features = None
        if store.features is None and isinstance(encoder := networks[0].encoder, PretrainedEncoder):
            scratch = folder or Path(stack.enter_context(TemporaryDirectory()))
            features = prepare(encoder, store, config, scratch, runtime, is_new=init is None)
        cloning = _Cloning(store, members, networks, config.marks(checkpoints), features)
        trainer = Trainer(
            cloning.population,
            cloning.objective,
            members=len(members),
            steps=config.steps,
            rate=cosine(config.lr, config.steps) if config.lr_schedule == "cosine" else lambda _: config.lr,
            folder=folder,
            save_every=runtime.save_every,
            kept=dict(cloning.kept),
        )
        batches = cloning.sampler.batches(
            [one.draws for one in members], config.batch_size, trainer.step, config.steps
        )
        with Progress(label, config.steps, "steps", done=trainer.step, quiet=runtime.quiet) as progress:
            trainer.run(batches, lambda is_point: cloning.after_step(trainer, is_point), progress)
        return cloning.results(trainer.curves)


def last_checkpoint(result: list[Checkpoint] | DivergedError) -> Checkpoint:
    if isinstance(result, DivergedError):
        raise result
    return result[-1]
