"""The network that a file and a run's settings call for, and its checkpoint's header."""

from peerpl.config.bc import BCConfig
from peerpl.config.methods import HEADS
from peerpl.demos.action_scales import bins_for, ordinary_actions
from peerpl.demos.store import Store
from peerpl.envs.spec import EnvSpec
from peerpl.offline.data_scales import chunk_for, with_scales
from peerpl.offline.trainer import CurvePoint
from peerpl.policies.backbones import describe
from peerpl.policies.header import (
    MAX_RANGES,
    Architecture,
    Header,
    Standardisation,
    Training,
    architecture_for,
)
from peerpl.policies.networks import Network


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
    learnt_order: str | None = None,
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
        learnt_order=learnt_order,
        ranges=store.ranges if store.env.state_size <= MAX_RANGES else (),
        log_schema=store.reader.schema,
    )
