"""Step 1 of a comparison: what to try, and what to score it by. What cannot work is refused here."""

import math
from pathlib import Path
from typing import NamedTuple

from peerpl.config.compare import CompareConfig
from peerpl.config.methods import PLANT, SCORERS
from peerpl.demos.reader import DemosReader
from peerpl.demos.store import read_store
from peerpl.envs.registry import environment_for
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError, UnplayableError
from peerpl.models.traits import modelled_traits
from peerpl.runtime.inputs import check_input
from peerpl.runtime.settings import Runtime
from peerpl.selection.candidates import Candidate, candidates_for
from peerpl.selection.needs import check_needs, traits_of
from peerpl.selection.workers.fitted import split_for

_MOST_MODELLED_NUMBERS = 4096
_NO_EXPLORATION = (
    "The method model was not tried: the log's actions are too few, or too near to a fixed rule, to show "
    "what other actions would do."
)


class Plan(NamedTuple):
    """
    Attributes:
        env: where episodes are played, if they are.
        scorer: selects, and gives the reported figures.
        offline_scorer: for the whole table, also selects where episodes are played, to show what doing
            without them would lose.
        candidates: plain BC, and then its rivals.
        left_out: why any of the usual methods is not among them.
        trunk: the user's own.
        has: the file's traits, and the simulator if there is one.
        asked: the settings as the user gave them.
    """

    reader: DemosReader
    config: CompareConfig
    env: EnvSpec | None
    scorer: str
    offline_scorer: str | None
    candidates: list[Candidate]
    left_out: list[str]
    trunk: Path | None
    has: set[str]
    asked: CompareConfig

    @property
    def plays_cheaply(self) -> bool:
        """Whether hundreds of episodes may be spent on one policy."""
        return self.env is not None and not self.env.has_images

    @property
    def plays_as_logged(self) -> bool:
        """Whether episodes are played in the log's own setting, and scored by their returns."""
        logged, env = self.reader.env, self.env
        if env is None or self.config.score != "sum" or self.config.max_steps:
            return False
        return logged.id is None or (logged.id, logged.kwargs) == (env.id, env.kwargs)


def _can_be_modelled(env: EnvSpec) -> bool:
    space = env.observation_space
    return not env.has_images and getattr(space, "n", math.prod(space.shape)) <= _MOST_MODELLED_NUMBERS


def _offline_scorer(env: EnvSpec, has: set[str]) -> str:
    if "returns" not in has or not _can_be_modelled(env):
        return "agreement"
    return "reward-model" if "decisions" in has else "model"


def _scorer_and_environment(
    reader: DemosReader, config: CompareConfig, offline: str
) -> tuple[str, EnvSpec | None]:
    is_placed = config.env or config.env_kwargs or config.sticky or config.max_steps or config.score != "sum"
    scorer = config.scorer or ("rollouts" if (is_placed or reader.env.id) and not config.offline else offline)
    if scorer == "model" and offline == "agreement":
        raise PeerPLError(
            "the scorer model needs returns that differ between the episodes, and observations of at most "
            f"{_MOST_MODELLED_NUMBERS:,} numbers or states, with no images"
        )
    if not SCORERS[scorer].plays:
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
    has = traits_of(reader)
    offline = _offline_scorer(reader.env, has)
    scorer, env = _scorer_and_environment(reader, config, offline)
    has |= {"simulator"} if env else set()
    check_needs(f"the scorer {scorer}", SCORERS[scorer].needs, has)
    asked, config = config, config.for_file(reader.env, reader.steps / len(reader), has, scorer=scorer)
    if trunk:
        if not config.shared_trunk:
            raise PeerPLError("--trunk is for a file of images, and not with --no-shared-trunk")
        check_input(trunk)
    if config.methods is None and "episodes" in has:
        has |= modelled_traits(read_store(reader, runtime), is_plant=has >= PLANT)
    candidates, left_out = candidates_for(config, reader.env, reader.steps, has)
    if config.methods is None and has >= PLANT and "exploration" not in has:
        left_out.append(_NO_EXPLORATION)
    if "held-out episodes" in SCORERS[scorer].needs:
        store = read_store(reader, runtime, for_training=False)
        split = split_for(store, scorer, config.validation, config.seed)
        if store.lengths[split.reporting].sum() < config.seeds:
            raise PeerPLError("too few steps are held out for each seed to have its own; lower --seeds")
    offline_scorer = offline if env and config.score == "sum" and config.reports_all else None
    return Plan(reader, config, env, scorer, offline_scorer, candidates, left_out, trunk, has, asked)
