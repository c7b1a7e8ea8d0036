"""The `compare` stage, in four steps: plan, train, select and judge."""

from pathlib import Path
from typing import TYPE_CHECKING

from peerpl.config.compare import CompareConfig
from peerpl.demos.reader import DemosReader
from peerpl.demos.store import read_store
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.evaluation.controllers import PolicySource
from peerpl.evidence.measures import measures_of
from peerpl.execution.runner import Runner, split_runtime
from peerpl.reports.compare_document import compare_document
from peerpl.reports.comparison import Comparison
from peerpl.reports.document import as_html
from peerpl.runtime.files import StrPath, write_bytes, write_json
from peerpl.runtime.hardware import available_cores
from peerpl.runtime.inputs import watch
from peerpl.runtime.outputs import claim_folder, lies_in
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.results import Result
from peerpl.runtime.settings import Runtime
from peerpl.selection.budget import within_budget
from peerpl.selection.forecast import Forecast, announce
from peerpl.selection.gains import BEST, load_in_service
from peerpl.selection.judge import judge
from peerpl.selection.plan import plan_comparison
from peerpl.selection.select import select
from peerpl.selection.train import train

FILES: dict[str, OutputKind] = {
    BEST: "checkpoint",
    "report.html": "comparison page",
    "metrics.json": "comparison metrics",
}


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
    if lies_in(demos, out / "trials"):
        raise PeerPLError(f"the input {demos} lies among this comparison's outputs; choose another --out")
    modules, check_unchanged = import_modules(runtime.modules()), watch([demos])
    runtime, of_workers = split_runtime(runtime, ray_address)
    with DemosReader(demos) as reader:
        config = config.on(of_workers, reader.env)
        plan = plan_comparison(reader, config, None if trunk is None else Path(trunk), runtime)
        seconds = None
        if config.minutes or not (ray_address or runtime.quiet):
            forecast = Forecast(plan, runtime, workers or available_cores())
            seconds = forecast(plan := within_budget(plan, forecast))
        # Before any training, so that a measure or a baseline that does not work costs no time.
        if config.measure and not plan.env:
            measures_of(read_store(reader, runtime, for_training=False), config.measure)
        in_service = None if baseline is None else load_in_service(plan, baseline, vecnormalize, runtime)
        inputs = [demos, *filter(None, [plan.trunk]), *(in_service.player.files if in_service else ())]
        # On a trunk there are few populations, and each uses every core to play.
        is_alone = plan.config.shared_trunk and not (workers or ray_address)
        most = 1 if is_alone else len(plan.candidates) * plan.config.selection_seeds
        with (
            claim_folder(out, FILES, inputs, force=runtime.force),
            Runner(of_workers.for_inputs(reader.env), workers, ray_address, most=most) as runner,
        ):
            if seconds:
                announce(seconds, config.minutes, quiet=runtime.quiet)
            trials = train(plan, out / "trials", runner, modules)
            selection = select(plan, trials)
            comparison, checkpoint = judge(plan, trials, selection, in_service, runtime)
            check_unchanged()
            write_bytes(out / BEST, checkpoint.read_bytes())
            write_bytes(out / "report.html", as_html(compare_document(comparison)))
            write_json(out / "metrics.json", comparison.model_dump(mode="json"))
    return comparison


if TYPE_CHECKING:

    class CompareResult(Result, Comparison): ...  # type: ignore[misc]

else:
    CompareResult = Result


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
) -> CompareResult:
    """Write best.safetensors, metrics.json and report.html in the folder `out`, and return the metrics.

    The same call keeps the trials that have ended. `workers` and `ray_address` are as in `study`. `baseline`
    is the policy in service, which is given with its `vecnormalize` as any policy is to `evaluate`.
    `trunk` is a BC clone of a file of images, which spares training one.
    """
    settings, runtime = config or CompareConfig(), runtime or Runtime()
    found = write_comparison(
        Path(demos), Path(out), settings, workers, ray_address, runtime, baseline, vecnormalize, trunk
    )
    return CompareResult.of(found)
