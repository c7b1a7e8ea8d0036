"""The `init` command: a DVC project that runs the installed package on a user's environment or file."""

import io
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from peerpl.config.play import PlaySettings
from peerpl.demos.reader import DemosReader
from peerpl.envs.registry import full_id, resolve
from peerpl.envs.spaces import BoxSpace
from peerpl.envs.user_modules import Digests, import_modules
from peerpl.errors import PeerPLError
from peerpl.evaluation.controllers import imported, names_controller
from peerpl.runtime.files import StrPath, together, write_bytes, writing
from peerpl.runtime.inputs import check_input
from peerpl.runtime.outputs import lies_in
from peerpl.runtime.own_files import is_own
from peerpl.runtime.settings import Runtime
from peerpl.scaffold.stages import (
    FURTHER,
    ROUNDS,
    SCHEMA_FILE,
    VERSION_FILE,
    Baseline,
    Stages,
    add_cloning,
    add_demonstrations,
    add_further,
    add_judging,
    add_promotion,
    path_from,
)
from peerpl.version import __version__

# PeerPL's extras dvc and onnx, by their own names, as no index has PeerPL.
REQUIREMENTS = ("dvc>=3.50,<4", "onnx>=1.17", "onnxscript>=0.5", "onnxruntime>=1.18")
_DVC_HEADING = "`dvc repro` runs these stages. Every one reruns when PeerPL or a module of yours changes."
_PARAMS_HEADING = (
    "A section takes its command's settings (`peerpl COMMAND --help-all`), and null is the default.\n"
    "# Paths and --workers are flags in dvc.yaml."
)
_UNFINISHED = ["__pycache__/", ".*.resume-*/", ".peerpl-*"]


def _yaml(heading: str, document: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 10_000
    yaml.dump(document, text)
    return f"# {heading}\n{text.getvalue()}"


def _git(folder: Path, *arguments: str) -> bool:
    if shutil.which("git") is None:
        return False
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False).returncode == 0


def _modules(folder: Path, imports: Sequence[str]) -> Digests:
    """Imported as the stages will: from the project too."""
    if strange := [name for name in imports if not all(part.isidentifier() for part in name.split("."))]:
        raise PeerPLError(f"'{strange[0]}' is not the name of a module")
    if (names := Runtime(imports=tuple(imports)).modules()) and folder.is_dir():
        sys.path.append(os.path.realpath(folder))
    return import_modules(names)


def _outputs(stages: Stages) -> dict[str, bool]:
    """Each with whether DVC keeps it out of git."""
    listed = [out for one in stages.stages.values() for out in (*one["outs"], *one.get("metrics", ()))]
    return {out if isinstance(out, str) else next(iter(out)): isinstance(out, str) for out in listed}


def _write_stand_ins(folder: Path, stages: Stages) -> None:
    """`dvc repro --dry` fails on a dependency that is not made yet. DVC deletes these before it runs."""
    needed = {dep for stage in stages.stages.values() for dep in stage.get("deps", ())}
    for path in (
        folder / name for name, is_cached in _outputs(stages).items() if is_cached and name in needed
    ):
        with writing(path):
            path.parent.mkdir(exist_ok=True)
            path.touch()
            with (path.parent / ".gitignore").open("a") as ignored:
                print(f"\n/{path.name}", file=ignored)
    write_bytes(folder / VERSION_FILE, f"peerpl, version {__version__}\n".encode())


def _baseline(folder: Path, source: StrPath) -> Baseline:
    if names_controller(source):
        return Baseline(str(source), [])
    check_input(Path(source))
    return Baseline(path := path_from(folder, Path(source)), [path])


def _stages(
    folder: Path,
    place: PlaySettings,
    demos: Path | None,
    imports: Sequence[str],
    baseline: StrPath | None,
    further: Sequence[str],
) -> Stages:
    if unknown := [name for name in further if name not in FURTHER]:
        raise PeerPLError(f"--with takes {' and '.join(FURTHER)}, not '{unknown[0]}'")
    rival = None if baseline is None else _baseline(folder, baseline)
    if rival and not rival.files:
        imports = list(dict.fromkeys([*imports, rival.name.partition(":")[0]]))
    stages, spec = Stages(folder, imports, _modules(folder, imports)), None
    if place.env and (place.env_kwargs or further):
        spec = resolve(place.env, place.env_kwargs)
    elif place.env:
        full_id(place.env)  # which does not start it, as it may need arguments
    if rival and not rival.files:
        imported(rival.name)
    env = place.model_dump(mode="json", include={"env", "env_kwargs"})
    data, where = add_demonstrations(stages, folder, env, demos), {}
    if demos and is_own(demos, "demonstration file"):
        with DemosReader(demos) as reader:
            where, spec = env, spec or reader.env
    plays = bool(place.env or (spec and spec.id))
    if not plays and further:
        raise PeerPLError("--with plays episodes; name the environment with --env")
    if spec and further and ("cotrain" in further or not isinstance(spec.action_space, BoxSpace)):
        spec.require_discrete()
    add_cloning(stages, data, where, rival, further)
    policies = add_further(stages, further, data, where)
    add_judging(stages, data, where if plays else None, rival, policies)
    add_promotion(stages, data, where if plays else None, rival, policies)
    return stages


def init_project(
    folder: StrPath,
    *,
    env: str | None = None,
    env_kwargs: dict[str, Any] | None = None,
    demos: StrPath | None = None,
    imports: Sequence[str] = (),
    baseline: StrPath | None = None,
    with_stages: Sequence[str] = (),
) -> Path:
    """Write a DVC project in `folder`, and return that path. No file is overwritten.

    Args:
        folder: which is made a git repository unless it lies in one.
        env: the environment. Without `demos`, a weak expert is trained in it; CartPole-v1 by default.
        env_kwargs: its arguments. They can also be filled in later, in params.yaml.
        demos: a demonstration file, or anything that `import_demos` reads. It is neither copied nor changed.
        imports: modules that register the environment.
        baseline: the policy in service, which each new one is set against: a file, or "module:function".
        with_stages: peerrl, cotrain or both, which go on from the selected clone.
    """
    folder, source = Path(folder), None if demos is None else Path(demos)
    if source is None:
        env = env or "CartPole-v1"
    elif not source.is_dir():
        check_input(source)
    elif lies_in(folder, source):
        raise PeerPLError(f"the project {folder} would lie inside the source {source}; choose another folder")
    place = PlaySettings(env=env, env_kwargs=env_kwargs or {})
    pipeline = _stages(folder, place, source, imports, baseline, with_stages)
    files = {
        "dvc.yaml": _yaml(_DVC_HEADING, {"stages": pipeline.stages, "plots": pipeline.plots}),
        "params.yaml": _yaml(_PARAMS_HEADING, pipeline.params),
        SCHEMA_FILE: "# The first `dvc repro` writes here what the logs mean. Keep it in git.\n",
    }
    # DVC deletes a stage's outputs before it runs, so none may be a file of the user's.
    if taken := [
        name for name in (*files, *_outputs(pipeline), "data/compare") if os.path.lexists(folder / name)
    ]:
        raise PeerPLError(
            f"{folder / taken[0]} exists, and the project would overwrite it; choose another folder"
        )
    with writing(folder):
        for name in (".dvc", "data", ROUNDS):
            (folder / name).mkdir(parents=True, exist_ok=True)
    has_git = _git(folder, "rev-parse", "--git-dir") or _git(folder, "init", "--quiet")
    optional = {
        ".gitignore": "\n".join(["/data/compare/trials/", *_UNFINISHED, ""]),
        f"{ROUNDS}/.gitkeep": "",
        "requirements.txt": "\n".join(["# What `dvc repro` needs beside PeerPL.", *REQUIREMENTS, ""]),
        ".dvcignore": "\n".join([*_UNFINISHED, ""]),
        ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
        ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n"
        + "    no_scm = true\n" * (not has_git),
    }
    new = {
        folder / name: text
        for name, text in {**optional, **files}.items()
        if not os.path.lexists(folder / name)
    }
    with together(new):  # half a project would be in the way of the next attempt
        for path, text in new.items():
            write_bytes(path, text.encode())
    _write_stand_ins(folder, pipeline)
    return folder
