"""The `compare` stage: select a policy on some seeds, and measure it against the baselines on others."""

import math
from pathlib import Path
from typing import Any

from peerpl.config.compare import CompareConfig
from peerpl.config.methods import SCORERS, Need
from peerpl.demos.reader import DemosReader
from peerpl.demos.series import Blocks, in_blocks
from peerpl.demos.store import Store, read_store
from peerpl.demos.tasks import logged_by_task
from peerpl.envs.registry import environment_for
from peerpl.envs.spec import EnvSpec
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError, UnplayableError
from peerpl.evaluation.controllers import PolicySource
from peerpl.execution.runner import Runner, split_runtime
from peerpl.reports.compare_document import compare_document, verdicts
from peerpl.reports.comparison import Comparison
from peerpl.reports.document import as_html
from peerpl.runtime.files import StrPath, write_bytes, write_json
from peerpl.runtime.inputs import check_input, watch
from peerpl.runtime.outputs import claim_folder, lies_in
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.settings import Runtime
from peerpl.selection.candidates import candidates_for
from peerpl.selection.contest import contest
from peerpl.selection.fitted import split_for
from peerpl.selection.forecast import announce, expected_seconds
from peerpl.selection.handover import BEST, described, play_baseline
from peerpl.selection.trials import Trials

FILES: dict[str, OutputKind] = {
    BEST: "checkpoint",
    "report.html": "comparison page",
    "metrics.json": "comparison metrics",
}
_MOST_MODELLED_NUMBERS = 4096


def _can_be_modelled(env: EnvSpec) -> bool:
    space = env.observation_space
    return not env.has_images and getattr(space, "n", math.prod(space.shape)) <= _MOST_MODELLED_NUMBERS


def _scorer_and_environment(
    reader: DemosReader, config: CompareConfig, offline: str
) -> tuple[str, EnvSpec | None]:
    is_placed = config.env or config.env_kwargs or config.sticky or config.max_steps or config.score != "sum"
    is_placed = is_placed or bool(config.measure)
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
                f"{cause} plays no episodes, so it takes no settings of the environment or --score, "
                "and no --measure"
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


def _check_split(store: Store, scorer: str, config: CompareConfig) -> None:
    split = split_for(store, scorer, config.validation, config.seed)
    if store.lengths[split.reporting].sum() < config.seeds:
        raise PeerPLError("too few steps are held out for each seed to have its own; lower --seeds")


def write_comparison(
    demos: Path,
    out: Path,
    config: CompareConfig,
    workers: int | None,
    ray_address: str | None,
    runtime: Runtime,
    baseline: PolicySource | None = None,
    vecnormalize: StrPath | None = None,
    trunk: StrPath | None = None,
) -> Comparison:
    """`compare`, with a typed result."""
    if baseline is None and vecnormalize is not None:
        raise PeerPLError("--vecnormalize needs --baseline")
    modules, check_unchanged = import_modules(runtime.modules()), watch([demos])
    runtime, of_workers = split_runtime(runtime, ray_address)
    with DemosReader(demos) as reader:
        parts = in_blocks(reader)
        returns, config = (
            reader.returns(),
            config.on(of_workers, reader.env).for_file(reader.env, reader.steps / len(reader)),
        )
        trunks = [] if trunk is None else [Path(trunk)]
        if trunks and not config.shared_trunk:
            raise PeerPLError("--trunk is for a file of images, and not with --no-shared-trunk")
        for path in trunks:
            check_input(path)
        ranked = len(set(parts.returns() or ())) > 1
        offline = "model" if ranked and _can_be_modelled(reader.env) else "agreement"
        scorer, env = _scorer_and_environment(reader, config, offline)
        if lies_in(demos, out / "trials"):
            raise PeerPLError(f"the input {demos} lies among this comparison's outputs; choose another --out")
        has_names = any(reader.labels("demonstrator"))
        has: dict[Need, bool] = {"rewards": ranked, "simulator": env is not None}
        candidates, notes = candidates_for(
            config, reader.env, reader.steps, {need for need in has if has[need]}, has_names=has_names
        )
        of_bc = candidates[0].config.model_dump(include={"hidden", "steps", "lr"})  # they follow its head
        config = config.replace(**of_bc).for_data(reader.env, reader.steps)
        if "held-out episodes" in SCORERS[scorer].needs:
            _check_split(read_store(reader, runtime, for_training=False), scorer, config)
        rival = None if baseline is None else play_baseline(baseline, vecnormalize, env, config, runtime)
        # On a trunk there are few populations, and each uses every core to play.
        is_alone = config.shared_trunk and not (workers or ray_address)
        most = 1 if is_alone else len(candidates) * config.selection_seeds
        inputs = [demos, *trunks, *(rival.player.files if rival else ())]
        with (
            claim_folder(out, FILES, inputs, force=runtime.force),
            Runner(of_workers, workers, ray_address, most=most, has_images=reader.env.has_images) as runner,
        ):
            if reader.env.has_images and not (ray_address or runtime.quiet):
                announce(expected_seconds(reader, env, config, candidates, runtime, has_trunk=bool(trunks)))
            trials = Trials(reader, scorer, out / "trials", config, runner, modules, next(iter(trunks), None))
            figures, checkpoint = contest(
                trials, candidates, offline if env and config.score == "sum" else None
            )
            comparison = Comparison(
                env=(env or reader.env).id,
                demonstrations={
                    "name": demos.name,
                    **reader.summary(returns).model_dump(exclude={"provenance"}),
                    "by_task": logged_by_task(reader),
                },
                **described(checkpoint, rival, reader, env, config, runtime),
                selection=scorer,
                **figures,
                ranked=ranked,
                block_steps=parts.size if isinstance(parts, Blocks) else None,
                few_starts=env is not None and env.has_few_starts,
                left_out=[*notes, *trials.left_out],
                failed=trials.failures,
                config=config,
            )
            comparison = comparison.model_copy(update={"verdict": " ".join(verdicts(comparison))})
            check_unchanged()
            write_bytes(out / BEST, checkpoint.read_bytes())
            write_bytes(out / "report.html", as_html(compare_document(comparison)))
            write_json(out / "metrics.json", comparison.model_dump(mode="json"))
    return comparison


def compare(
    demos: StrPath,
    out: StrPath,
    config: CompareConfig | None = None,
    *,
    baseline: PolicySource | None = None,
    vecnormalize: StrPath | None = None,
    trunk: StrPath | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """Write best.safetensors, metrics.json and report.html in the folder `out`, and return the metrics.

    The same call keeps the trials that have ended. `workers` and `ray_address` are as in `study`. `baseline`
    is the policy in service, which is given with its `vecnormalize` as any policy is to `evaluate`.
    `trunk` is a BC clone of a file of images, which spares training one.
    """
    settings, runtime = config or CompareConfig(), runtime or Runtime()
    return write_comparison(
        Path(demos), Path(out), settings, workers, ray_address, runtime, baseline, vecnormalize, trunk
    ).model_dump(mode="json")
