"""`train-bc --xi auto`: the selection of `compare`, among BC and PeerBC alone."""

from pathlib import Path
from typing import Any

from peerpl.config.base import given
from peerpl.config.bc import BCConfig
from peerpl.config.compare import CompareConfig
from peerpl.config.runtime import Runtime
from peerpl.demos.reader import DemosReader
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.policies.header import read_header
from peerpl.runtime.files import StrPath, write_bytes, write_curve
from peerpl.runtime.fingerprint import fingerprint
from peerpl.runtime.inputs import sha256
from peerpl.runtime.outputs import claim
from peerpl.runtime.progress import warn
from peerpl.runtime.resume import resume_folder
from peerpl.studies.candidates import peer_family
from peerpl.studies.runner import Runner
from peerpl.studies.selection import Trials, playground, winner


def select_xi(
    demos: StrPath,
    out: StrPath,
    config: BCConfig | None = None,
    *,
    log: StrPath | None = None,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """As `train_bc`, but xi and the checkpoint are selected. Returns `xi`, `step`, `mode` and `selection`."""
    config, runtime, out = config or BCConfig(), runtime or Runtime(), Path(out)
    if config.method != "peer":
        raise PeerPLError(f"xi belongs to the method peer, but the method is {config.method}")
    settings = CompareConfig(seed=config.seed, validation=config.validation)
    candidates = peer_family(config, settings.xis)
    import_modules(runtime.modules())
    with DemosReader(demos) as reader:
        env = playground(reader, settings)
        with (
            claim([(out, "checkpoint"), (log, "learning curve")], [demos], force=runtime.force),
            resume_folder(out, fingerprint(config.model_dump(mode="json"), sha256(reader.path))) as folder,
            Runner(runtime, most=len(candidates) * settings.selection_seeds) as runner,
        ):
            trials = Trials(reader, env, folder, settings, runner, runtime)
            choice = given(winner(trials.choices(candidates), offline=env is None))
            if not (final := trials.run([choice.candidate], 1, reported=True)):
                raise trials.failure()
            for name, error in trials.failures.items():
                warn(f"left out, as a trial failed: {name}: {error}")
            (trial,) = final[choice.candidate.name]
            write_bytes(out, trial.checkpoint(choice.criterion).read_bytes())
    header = read_header(out)
    if log is not None:
        write_curve(Path(log), header.curve)
    selection = "rollouts" if env else "offline"
    return {
        "xi": choice.candidate.config.xi,
        "step": header.training.steps,
        "mode": choice.mode,
        "selection": selection,
    }
