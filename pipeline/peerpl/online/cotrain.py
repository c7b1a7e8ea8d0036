"""The `cotrain` stage: two PPO agents on two views, which teach each other."""

from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from peerpl.config.bc import BCConfig
from peerpl.config.cotrain import AGENTS, CotrainConfig
from peerpl.demos.splits import split_file
from peerpl.demos.store import Store, open_store
from peerpl.envs.registry import common_environment
from peerpl.envs.user_modules import import_modules
from peerpl.envs.views import ViewMask
from peerpl.offline.learning import last_checkpoint, learn
from peerpl.offline.members import members_for
from peerpl.offline.snapshot import Snapshot, training_bytes, training_state
from peerpl.online.exchange import imitate
from peerpl.online.ppo import PPORun
from peerpl.policies.checkpoint import save_checkpoint
from peerpl.policies.header import Curve, Header, Training, architecture_for
from peerpl.policies.init import Init
from peerpl.runtime.compute import computing
from peerpl.runtime.files import StrPath, write_bytes, write_json
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.outputs import claim_folder
from peerpl.runtime.progress import Progress, warn
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.seeds import Stream, draw_seed, generator
from peerpl.runtime.settings import Runtime

RECENT_EPISODES = 30


def agent_seed(seed: int, agent: str) -> int:
    return draw_seed(generator(seed, Stream.AGENTS, AGENTS.index(agent)))


@dataclass
class Agent:
    name: str
    run: PPORun
    curve: Curve = field(default_factory=list)


def iterate(agents: list[Agent], xi: float | None) -> None:
    """Both collect a rollout and do a PPO update. Then, unless `xi` is None, each imitates the other."""
    for agent in agents:
        run = agent.run
        entropy = run.collect()
        run.update()
        recent = run.envs.returns = run.envs.returns[-RECENT_EPISODES:]
        agent.curve.append(
            {"step": run.steps, "return": fmean(recent) if recent else None, "entropy": entropy}
        )
    if xi is not None:
        for agent, other in zip(agents, reversed(agents), strict=True):
            parts = imitate(agent.run.network, agent.run.optimizer, other.run.rollout(), xi)
            agent.curve[-1].update(parts, xi=xi)


def cotrain(
    out: StrPath,
    config: CotrainConfig,
    *,
    demos: StrPath | None = None,
    init: StrPath | None = None,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """Write a.safetensors, b.safetensors and metrics.json in the folder `out`, and return the metrics.

    After an interruption, the same call goes on from the last save, with new episodes.

    Args:
        out: the folder to write to.
        config: the method, the views and PPO's settings.
        demos: a demonstration file, on which each view is first trained with PeerBC.
        init: an expert or PeerBC checkpoint that both agents start from.
        runtime: how to run.
    """
    runtime, out = runtime or Runtime(), Path(out)
    modules = import_modules(runtime.modules())
    start = None if init is None else Init.load(Path(init), config.hidden)
    with nullcontext() if demos is None else open_store(demos, runtime) as store:
        return _cotrain(out, config.on(runtime), store, start, modules, runtime)


def _cotrain(
    out: Path,
    config: CotrainConfig,
    demos: Store | None,
    start: Init | None,
    modules: object,
    runtime: Runtime,
) -> dict[str, Any]:
    carried = [source.env for source in (start, demos) if source is not None]
    summary, init = None if demos is None else demos.summary, start.path if start else None
    env = common_environment(config.env, config.env_kwargs, carried)
    config = config.replace(hidden=start.architecture.hidden) if start else config
    config = config.for_task(env, has_demos=demos is not None)
    masks = config.masks(env)
    if start and start.network.view_mask and any(mask != start.network.view_mask for mask in masks.values()):
        warn(
            f"{init} was trained on a view, so its weights for the inputs that it could not see are untrained"
        )
    architecture = start.architecture if start else architecture_for(env, config.hidden)
    size = len(AGENTS) * training_bytes(architecture.least_parameters(env))
    settings, init_sha256 = config.model_dump(mode="json"), start.sha256 if start else None
    key = work_key(config.with_secrets(), init_sha256, summary and summary.sha256, modules)

    with ExitStack() as stack:
        stack.enter_context(
            claim_folder(
                out,
                config.files(),
                [None if demos is None else demos.reader.path, init],
                force=runtime.force,
                size=size,
            )
        )
        compute = stack.enter_context(computing(runtime, env))
        folder = stack.enter_context(resume_folder(out.resolve(), key))
        agents = []
        for name, mask in masks.items():
            seed, weights = agent_seed(config.seed, name), start
            if demos is not None:
                if not (pretrained := folder / f"pretrained-{name}.safetensors").exists():
                    _pretrain(demos, pretrained, config.pretraining(seed, env), start, mask, runtime)
                weights = Init.load(pretrained, None)
                architecture = weights.architecture  # with the data's statistics, the same for both views
            run = stack.enter_context(closing(PPORun(env, architecture, config.replace(seed=seed), compute)))
            if weights:
                weights.copy_to(run.network)
            run.network.set_view(mask)
            agents.append(Agent(name, run))
        _train(agents, config, folder, runtime)

        for agent in agents:
            training = Training(
                stage="cotrain",
                config={**settings, "view": agent.name},
                steps=agent.run.steps,
                demos=summary,
                init_sha256=init_sha256,
            )
            header = Header(
                env=env, architecture=agent.run.network.architecture, training=training, curve=agent.curve
            )
            save_checkpoint(folder / f"{agent.name}.safetensors", header, agent.run.network)
        # Only now, so that a divergence in one agent does not leave a pair from two different runs.
        for name in (f"{agent}.safetensors" for agent in AGENTS):
            write_bytes(out / name, (folder / name).read_bytes())
        metrics: dict[str, Any] = {"env": env.id, "method": config.method, "steps": agents[0].run.steps}
        for agent in agents:
            mask = masks[agent.name]
            figures = {name: agent.curve[-1][name] for name in ("return", "entropy")}
            metrics[agent.name] = {"mask": mask if isinstance(mask, str) else list(mask), **figures}
        write_json(out / "metrics.json", metrics)
    return metrics


def _pretrain(
    demos: Store, out: Path, config: BCConfig, start: Init | None, mask: ViewMask, runtime: Runtime
) -> None:
    config = config.for_data(demos.env, demos.reader.steps)
    members = members_for(demos, [config], split_file(demos, config.validation, config.seed), runtime)
    with resume_folder(out, "pretraining") as folder:
        save_checkpoint(
            out, *last_checkpoint(*learn(demos, members, runtime, folder, init=start, view_mask=mask))
        )


def _train(agents: list[Agent], config: CotrainConfig, folder: Path, runtime: Runtime) -> None:
    state = {
        f"{agent.name}.{name}": value
        for agent in agents
        for name, value in training_state(agent.run.network, agent.run.optimizer).items()
    }
    snapshot, length = Snapshot(folder, state, runtime.save_every), agents[0].run.iteration_steps
    if saved := snapshot.restore():
        for agent in agents:
            agent.curve, agent.run.envs.returns = saved[agent.name]
            agent.run.restart_at(len(agent.curve) * length)
    done = len(agents[0].curve)
    with Progress(
        "cotrain", config.iterations * length, "steps", done=done * length, quiet=runtime.quiet
    ) as progress:
        for iteration in range(done, config.iterations):
            iterate(agents, config.exchange_xi(iteration))
            if snapshot.due():
                snapshot.save({agent.name: (agent.curve, agent.run.envs.returns) for agent in agents})
            progress.update(
                (iteration + 1) * length, {f"return_{a.name}": a.curve[-1]["return"] for a in agents}
            )
