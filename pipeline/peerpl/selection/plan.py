"""Step 1 of a comparison: what to try, and what to score it by. What cannot work is refused here."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from peerpl.config.compare import CompareConfig
from peerpl.config.methods import SCORERS, Need
from peerpl.demos.reader import DemosReader
from peerpl.demos.series import in_blocks
from peerpl.demos.store import read_store
from peerpl.envs.registry import environment_for
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError, UnplayableError
from peerpl.runtime.inputs import check_input
from peerpl.runtime.records import given
from peerpl.runtime.settings import Runtime
from peerpl.selection.candidates import Candidate, candidates_for
from peerpl.selection.workers.fitted import split_for

_MOST_MODELLED_NUMBERS = 4096


class Plan(NamedTuple):
    """
    Attributes:
        env: where episodes are played, if they are.
        scorer: selects, and gives the reported figures.
        offline_scorer: also selects where episodes are played, to show what doing without them would lose.
        candidates: plain BC, and then its rivals.
        left_out: why any of the usual methods is not among them.
        trunk: the user's own.
        ranked: whether the file's returns differ.
    """

    reader: DemosReader
    config: CompareConfig
    env: EnvSpec | None
    scorer: str
    offline_scorer: str | None
    candidates: list[Candidate]
    left_out: list[str]
    trunk: Path | None
    ranked: bool


def _can_be_modelled(env: EnvSpec) -> bool:
    space = env.observation_space
    return not env.has_images and getattr(space, "n", math.prod(space.shape)) <= _MOST_MODELLED_NUMBERS


def _scorer_and_environment(
    reader: DemosReader, config: CompareConfig, offline: str
) -> tuple[str, EnvSpec | None]:
    is_placed = config.env or config.env_kwargs or config.sticky or config.max_steps or config.score != "sum"
    scorer = config.scorer or ("rollouts" if (is_placed or reader.env.id) and not config.offline else offline)
    if scorer == "model" != offline:
        raise PeerPLError(
            "the scorer model needs returns that differ between the episodes, and observations of at most "
            f"{_MOST_MODELLED_NUMBERS:,} numbers or states, with no images"
        )
    if "simulator" not in SCORERS[scorer].needs:
        if is_placed:
            cause = "--offline" if config.offline else f"the scorer {scorer}"
            raise PeerPLError(
                f"{cause} plays no episodes, so it takes no settings of the environment or --score"
            )
        return scorer, None
    if config.offline:
        raise PeerPLError(f"--offline plays no episodes, which the scorer {scorer} needs")
    try:
        return scorer, environment_for(
            reader.env, config.env, config.env_kwargs, config.sticky, str(reader.path)
        )
    except UnplayableError as error:
        raise PeerPLError(f"{error}. To select without playing, add --offline") from None


def plan_comparison(reader: DemosReader, config: CompareConfig, trunk: Path | None, runtime: Runtime) -> Plan:
    config = config.for_file(reader.env, reader.steps / len(reader))
    if trunk:
        if not config.shared_trunk:
            raise PeerPLError("--trunk is for a file of images, and not with --no-shared-trunk")
        check_input(trunk)
    returns = in_blocks(reader).returns()
    ranked = len(set(returns or ())) > 1
    offline = "model" if ranked and _can_be_modelled(reader.env) else "agreement"
    scorer, env = _scorer_and_environment(reader, config, offline)
    # Episodes that all earn the same may still have better and worse steps.
    is_rewarded = ranked or bool(returns and np.ptp(given(reader.column("rewards"))))
    found: dict[Need, bool] = {"returns": ranked, "rewards": is_rewarded, "simulator": env is not None}
    has, has_names = {need for need in found if found[need]}, any(reader.labels("demonstrator"))
    candidates, left_out = candidates_for(config, reader.env, reader.steps, has, has_names=has_names)
    if "held-out episodes" in SCORERS[scorer].needs:
        store = read_store(reader, runtime, for_training=False)
        split = split_for(store, scorer, config.validation, config.seed)
        if store.lengths[split.reporting].sum() < config.seeds:
            raise PeerPLError("too few steps are held out for each seed to have its own; lower --seeds")
    offline_scorer = offline if env and config.score == "sum" else None
    return Plan(reader, config, env, scorer, offline_scorer, candidates, left_out, trunk, ranked)
