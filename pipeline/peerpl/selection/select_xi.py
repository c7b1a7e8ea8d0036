"""Choosing the xi and the mode of a clone. Greedy BC stays unless a rival is clearly better."""

from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal, NamedTuple, cast

from peerpl.auditing.cross_validation import xi_without_rollouts
from peerpl.config.bc import BCConfig, usual_xi
from peerpl.config.evaluate import EvaluateConfig
from peerpl.config.methods import PEER, label_of
from peerpl.demos.splits import split_file
from peerpl.demos.store import Store
from peerpl.envs.registry import environment_for
from peerpl.envs.spaces import BoxSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import DivergedError, PeerPLError, UnplayableError
from peerpl.evaluation.race import Race
from peerpl.evaluation.rollouts import Simulators
from peerpl.evaluation.scoring import returns_of
from peerpl.objectives.schedules import XIS
from peerpl.offline.learning import last_checkpoint, learn
from peerpl.offline.members import Member, members_for
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import Checkpoint
from peerpl.policies.header import Mode
from peerpl.runtime.compute import computing
from peerpl.runtime.settings import Runtime

_SCREENING_EPISODES, _DECIDING_EPISODES = 10, 30
_MODES: tuple[Mode, ...] = ("greedy", "sampled")


class Selected(NamedTuple):
    checkpoint: Checkpoint
    mode: Mode
    selection: Literal["rollouts", "offline", "default"]

    @property
    def xi(self) -> float:
        return cast(float, self.checkpoint.header.training.config["xi"])

    def __str__(self) -> str:
        how = {
            "rollouts": "by playing the candidates",
            "offline": "by looking for bias in the labels, as no episode can be played",
            "default": "as is usual for these images; --xi auto selects it",
        }
        method = label_of(self.checkpoint.header.training.config)
        return f"Selected xi = {self.xi:g} ({method}), with {self.mode} actions, {how[self.selection]}."


def _peer_forms(config: BCConfig, store: Store) -> list[BCConfig]:
    """The peer term in the loss, and for continuous actions as weights, as far as the settings allow."""
    forms, allowed = [config], []
    if isinstance(store.env.action_space, BoxSpace) and PEER not in config.weights and not config.bins:
        with suppress(PeerPLError):  # a schedule needs the loss
            forms += [] if config.head == "bins" else [config.replace(weights=(*config.weights, PEER))]
    for form in forms:
        try:
            form.at_xi(1).for_data(store.env, store.reader.steps)
            allowed.append(form)
        except PeerPLError:
            if config.xi == "auto" and form is forms[-1] and not allowed:
                raise
    return allowed


def _populations(
    store: Store, configs: list[BCConfig], runtime: Runtime, folder: Path
) -> list[list[Checkpoint]]:
    """The first clone is needed. Any other that diverges is no candidate."""
    configs = [config.for_data(store.env, store.reader.steps) for config in configs]
    split, populations = split_file(store, configs[0].validation, configs[0].seed), []
    alike: dict[object, list[Member]] = defaultdict(list)
    for member in members_for(store, configs, split, runtime, folder):
        config, most = member.config, (member.config.population(store.env) or (None, 1))[1]
        alike[config.head if most >= len(configs) else (config.head, config.xi)].append(member)
    for number, members in enumerate(alike.values()):
        runs = learn(store, members, runtime, folder / str(number))
        if not number:
            last_checkpoint(runs[0])
        populations.append([run[-1] for run in runs if not isinstance(run, DivergedError)])
    return [population for population in populations if population]


def _by_rollouts(populations: list[list[Checkpoint]], env: EnvSpec, seed: int, runtime: Runtime) -> Selected:
    """A few episodes name the challengers. Fresh ones decide, since the best of many leads by luck alone."""
    with (
        computing(runtime, env) as compute,
        closing(Simulators(env, compute.threads, for_selection=True)) as simulators,
    ):

        def returns(clones: list[Checkpoint], mode: Mode, episodes: int, seed: int) -> list[list[float]]:
            config = EvaluateConfig(episodes=episodes, for_selection=True).resolved(env)
            return returns_of(simulators, list(map(Actor.of, clones)), [seed] * len(clones), config, mode)

        def deciding(one: Selected) -> list[float]:
            return returns([one.checkpoint], one.mode, _DECIDING_EPISODES, seed + 1)[0]

        entrants, scores = [], []
        for clones in populations:
            for mode in _MODES if clones[0].network.head.is_random else _MODES[:1]:
                entrants += [Selected(one, mode, "rollouts") for one in clones]
                scores += returns(clones, mode, _SCREENING_EPISODES, seed)
        screening, best = Race(dict(enumerate(scores)), [0]), 0
        for has_peer_term in (False, True):  # which must beat BC at its best
            rivals = [place for place, one in enumerate(entrants) if bool(one.xi) == has_peer_term]
            if (challenger := screening.leader([best, *rivals])) != best:
                fresh = {place: deciding(entrants[place]) for place in (best, challenger)}
                best = Race(fresh, [best]).winner(clearly=True)
    return entrants[best]


def clone_and_select(store: Store, config: BCConfig, runtime: Runtime, folder: Path) -> Selected:
    """Gives the very clone that `train-bc` with the selected xi and head would."""
    forms, plain = _peer_forms(config, store), config.at_xi(0)

    def only(xi: float) -> Checkpoint:
        return _populations(store, [forms[0].at_xi(xi) if xi else plain], runtime, folder)[0][0]

    if store.env.has_images and config.xi is None:
        kept = only(usual_xi(store.env, config.weights) if forms else 0.0)
        return Selected(kept, kept.header.mode, "default")
    try:
        env = environment_for(store.env, None, {}, sticky=False, what=str(store.reader.path))
    except UnplayableError:
        kept = only(xi_without_rollouts(store, config, runtime) if forms else 0.0)
        return Selected(kept, kept.header.mode, "offline")
    configs = [plain.replace(**settings) for settings in config.plain_heads(store.env)]
    configs += [form.at_xi(xi) for form in forms for xi in XIS]
    return _by_rollouts(_populations(store, configs, runtime, folder), env, config.seed, runtime)
