"""Choosing the xi and the mode of a clone. Greedy BC stays unless a rival is clearly better."""

from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from peerpl.auditing.cross_validation import xi_without_rollouts
from peerpl.config.bc import XIS, BCConfig, usual_xi
from peerpl.config.evaluate import EvaluateConfig
from peerpl.demos.corpus import Corpus
from peerpl.envs.registry import environment_for
from peerpl.envs.spec import EnvSpec
from peerpl.envs.user_modules import import_modules
from peerpl.errors import DivergedError, UnplayableError
from peerpl.evaluation.evaluate import arena_for, score
from peerpl.evaluation.statistics import interval
from peerpl.offline.cloning import clone
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import copy_in_mode
from peerpl.policies.header import Mode
from peerpl.runtime.compute import computing
from peerpl.runtime.fingerprint import code_digest, fingerprint
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.settings import Runtime

_SCREENING_EPISODES, _DECIDING_EPISODES = 10, 30


class Selected(NamedTuple):
    xi: float
    mode: Mode
    selection: Literal["rollouts", "offline", "default"]

    def __str__(self) -> str:
        how = {
            "rollouts": "by playing the candidates",
            "offline": "by looking for bias in the labels, as no episode can be played",
            "default": "as is usual for these images; --xi auto selects it",
        }
        return f"Selected xi = {self.xi:g}, with {self.mode} actions, {how[self.selection]}."


def _by_rollouts(clones: dict[float, Path], env: EnvSpec, seed: int, runtime: Runtime) -> Selected:
    """A few episodes name the challengers. Fresh ones decide, since the best of many leads by luck alone."""
    with computing(runtime, images=env.has_images) as (device, threads):

        def returns(one: Selected, episodes: int, seed: int) -> list[float]:
            actor = Actor.load(clones[one.xi])
            actor.network.to(device)
            config = EvaluateConfig(episodes=episodes, seed=seed % 2**32, for_selection=True)
            with arena_for(actor, env, config, threads) as arena:
                return score(arena, config, one.mode).returns

        modes: tuple[Mode, ...] = ("greedy", "sampled")
        entrants = [Selected(xi, mode, "rollouts") for xi in clones for mode in modes]
        screened = {one: fmean(returns(one, _SCREENING_EPISODES, seed)) for one in entrants}
        best, sampled_bc, *peers = entrants
        for challenger in (sampled_bc, max(peers, key=screened.__getitem__, default=best)):
            if screened[challenger] > screened[best]:
                ours, theirs = (returns(one, _DECIDING_EPISODES, seed + 1) for one in (challenger, best))
                if (ends := interval(np.subtract(ours, theirs).tolist())) and ends[0] > 0:
                    best = challenger
    return best


def clone_and_select(corpus: Corpus, out: Path, config: BCConfig, runtime: Runtime) -> Selected:
    """Write the very clone that `train-bc` with the selected xi would, in the selected mode."""
    config = config.resolved(images=corpus.env.has_images)
    if corpus.env.has_images and config.xi is None:
        clone(corpus, out, config.at_xi(xi := usual_xi(corpus.env)), runtime)
        return Selected(xi, "greedy", "default")
    modules = import_modules(runtime.modules())
    try:
        env = environment_for(corpus.env, None, {}, sticky=False, what=str(corpus.reader.path))
    except UnplayableError:
        clone(corpus, out, config.at_xi(xi := xi_without_rollouts(corpus, config, runtime)), runtime)
        return Selected(xi, "greedy", "offline")
    key = fingerprint(config.with_secrets(), corpus.reader.sha256, modules, code_digest(__name__))
    with resume_folder(out, key) as folder:
        clones = {}
        for xi in (0.0, *XIS):
            with suppress(*[DivergedError] if xi else []):
                if not (path := folder / f"xi-{xi:g}").exists():
                    clone(corpus, path, config.at_xi(xi), runtime)
                clones[xi] = path
        selected = _by_rollouts(clones, env, config.seed, runtime)
        copy_in_mode(clones[selected.xi], out, selected.mode)
    return selected
