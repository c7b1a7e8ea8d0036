"""Finding the runs whose environment will not do, before any run has trained for nothing."""

import functools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from peerpl.config.cotrain import CotrainConfig
from peerpl.config.record import RecordConfig
from peerpl.demos.reader import DemosReader
from peerpl.envs.registry import environment_for, resolve
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.execution.runs import Run
from peerpl.policies.files import read_header
from peerpl.runtime.formats import kind_of
from peerpl.studies.stages import STAGES


class Preflight(NamedTuple):
    """`doomed` has the error of each run that cannot finish, by its name. `envs` are those of the others."""

    doomed: dict[str, str]
    envs: list[EnvSpec]


def environment_in(path: Path) -> EnvSpec:
    if kind_of(path) == "checkpoint":
        return read_header(path).env
    with DemosReader(path) as reader:
        return reader.env


def preflight(runs: Iterable[Run]) -> Preflight:
    carried_by = functools.cache(environment_in)

    @functools.cache
    def played_in(source: str | None, name: str | None, kwargs: str, sticky: bool) -> EnvSpec:
        if source:
            return environment_for(EnvSpec.model_validate_json(source), name, json.loads(kwargs), sticky)
        if name is None:
            raise PeerPLError("give 'env' in the settings, or an input to take the environment from")
        return resolve(name, json.loads(kwargs))

    errors, envs = {}, []
    for run in runs:
        try:
            env = next((carried_by(path) for path in run.steps[0].inputs.values()), None)
            for step in run.steps[:2]:  # any further steps are evaluations like the second
                if "env" in step.settings:
                    settings: dict[str, Any] = step.settings
                    source, kwargs = (
                        env and json.dumps(env.with_secrets()),
                        json.dumps(settings["env_kwargs"]),
                    )
                    env = played_in(source, settings["env"], kwargs, settings.get("sticky", False))
                    if step.code == STAGES["record"].code:
                        architecture = read_header(step.inputs["policy"]).architecture
                        if architecture.action_scale is None:
                            RecordConfig(**settings).confusions(architecture.coding(env).sizes)
                    elif step.code == STAGES["cotrain"].code:
                        CotrainConfig(**settings).for_task(env, has_demos="demos" in step.inputs)
            envs += [env] if env else []
        except PeerPLError as error:
            errors[run.name] = str(error)
    return Preflight(errors, envs)
