"""The `init` command: a DVC project that runs the installed package on a user's environment or file."""

import io
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from peerpl.envs.registry import resolve
from peerpl.errors import PeerPLError
from peerpl.runtime.files import StrPath, write_bytes, writing
from peerpl.runtime.inputs import check_input
from peerpl.runtime.own_files import is_own
from peerpl.runtime.progress import warn

VERSION_FILE = "data/peerpl-version.txt"
_DEMOS = "data/demos.h5"
_DVC_HEADING = "`dvc repro` runs these stages. Every one reruns when PeerPL's version changes."
_PARAMS_HEADING = (
    "A section takes its command's settings (`peerpl COMMAND --help`), and null is the default.\n"
    "# Paths and --workers are flags in dvc.yaml."
)
_UNFINISHED = ["__pycache__/", ".*.resume-*/", ".peerpl-*", ".lock"]


def _yaml(heading: str, document: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 10_000
    yaml.dump(document, text)
    return f"# {heading}\n{text.getvalue()}"


def _from(folder: Path, path: Path) -> str:
    """A path as the project's stages see it, in a form that neither DVC nor a command takes for more."""
    relative = os.path.relpath(path.resolve(), folder.resolve())
    if "${" in relative or "\\" in relative or not relative.isprintable():
        raise PeerPLError(
            f"DVC cannot depend on {path}, as its name holds '${{', a backslash or a control character"
        )
    return f"./{relative}" if relative.startswith("-") else relative


class _Stages:
    """`imports` that lie in the project or the current folder are dependencies too."""

    def __init__(self, folder: Path, imports: Sequence[str]) -> None:
        self.stages: dict[str, Any] = {
            "version": {
                "cmd": f"mkdir -p data && peerpl --version > {VERSION_FILE}",
                "always_changed": True,
                "outs": [{VERSION_FILE: {"cache": False}}],
            }
        }
        self.params: dict[str, Any] = {}
        self._code, self._flags = [], [f"--import={name}" for name in imports]
        for name in imports:
            if not all(part.isidentifier() for part in name.split(".")):
                raise PeerPLError(f"'{name}' is not the name of a module")
            found = PathFinder.find_spec(name.partition(".")[0], [str(folder.resolve()), str(Path.cwd())])
            if found and found.origin:
                origin = Path(found.origin)
                self._code.append(
                    _from(folder, origin.parent if found.submodule_search_locations else origin)
                )
        places = sorted({str(Path(code).parent) for code in self._code} - {"."})
        self._prefix = f"PYTHONPATH={shlex.quote(os.pathsep.join(places))} " if places else ""

    def add(
        self, name: str, command: list[str], settings: dict[str, Any], inputs: list[str], **outputs: Any
    ) -> None:
        line = ["peerpl", *command, "--config", "params.yaml", "--section", name, *self._flags]
        self.params[name] = settings
        self.stages[name] = {
            "cmd": self._prefix + shlex.join(line),
            "deps": [*inputs, *self._code, VERSION_FILE],
            "params": [name],
            **outputs,
        }


def _pipeline(folder: Path, env: str | None, demos: Path | None, imports: Sequence[str]) -> _Stages:
    stages, data, where = _Stages(folder, imports), _DEMOS, {}
    if demos is None:
        expert = "data/expert.safetensors"
        stages.add(
            "expert",
            ["train-expert", "--out", expert],
            {"env": env, "steps": None, "seed": 0},
            [],
            outs=[expert],
        )
        stages.add(
            "record", ["record", expert, "--out", data], {"episodes": 100, "seed": 0}, [expert], outs=[data]
        )
    elif is_own(demos, "demonstration file"):
        data, where = _from(folder, demos), {"env": env}
    else:
        source = _from(folder, demos)
        stages.add("import", ["import", source, "--out", data], {"env": env}, [source], outs=[data])
    page = "data/audit.html"
    stages.add("audit", ["inspect", data, "--audit", "--out", page], {"seed": 0}, [data], outs=[page])
    # Its trials are no output, so DVC leaves them for the next run to reuse.
    stages.add(
        "compare",
        ["compare", data, "--out", "data/compare"],
        {**where, "steps": None, "seeds": 5, "offline": False},
        [data],
        outs=["data/compare/best.safetensors", "data/compare/report.html"],
        metrics=[{"data/compare/metrics.json": {"cache": False}}],
    )
    return stages


def _git(folder: Path, *arguments: str) -> bool:
    if shutil.which("git") is None:
        return False
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False).returncode == 0


def _check_name(env: str, *, needed: bool) -> None:
    """A misspelling shows now. With demonstrations, the project runs without the environment."""
    try:
        resolve(env, {})
    except PeerPLError as error:
        if needed:
            raise
        warn(f"training will work, but rollouts will need the environment: {error}")


def init_project(
    folder: StrPath, *, env: str | None = None, demos: StrPath | None = None, imports: Sequence[str] = ()
) -> Path:
    """Write a DVC project in `folder`, and return that path. No file is overwritten.

    Args:
        folder: which is made a git repository unless it lies in one.
        env: the environment. Without `demos`, a weak expert is trained in it; CartPole-v1 by default.
        demos: a demonstration file, or anything that `import_demos` reads. It is neither copied nor changed.
        imports: modules that register the environment.
    """
    folder, source = Path(folder), None if demos is None else Path(demos)
    if source is None:
        env = env or "CartPole-v1"
    elif not source.is_dir():
        check_input(source)
    elif folder.resolve().is_relative_to(source.resolve()):
        raise PeerPLError(f"the project {folder} would lie inside the source {source}; choose another folder")
    if env and not imports and not os.environ.get("PEERPL_IMPORT"):
        _check_name(env, needed=source is None)
    pipeline = _pipeline(folder, env, source, imports)
    files = {
        "dvc.yaml": _yaml(_DVC_HEADING, {"stages": pipeline.stages}),
        "params.yaml": _yaml(_PARAMS_HEADING, pipeline.params),
    }
    # DVC deletes a stage's outputs before it runs, so none may be a file of the user's.
    outputs = [out for stage in pipeline.stages.values() for out in stage["outs"] if isinstance(out, str)]
    if taken := [name for name in (*files, *outputs, "data/compare") if os.path.lexists(folder / name)]:
        raise PeerPLError(
            f"{folder / taken[0]} exists, and the project would overwrite it; choose another folder"
        )
    with writing(folder):
        (folder / ".dvc").mkdir(parents=True, exist_ok=True)
    has_git = _git(folder, "rev-parse", "--git-dir") or _git(folder, "init", "--quiet")
    optional = {
        ".gitignore": "\n".join(["/data/compare/trials/", *_UNFINISHED, ""]),
        ".dvcignore": "\n".join([*_UNFINISHED, ""]),
        ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
        ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n"
        + "    no_scm = true\n" * (not has_git),
    }
    for name, text in {**optional, **files}.items():
        if not os.path.lexists(folder / name):
            write_bytes(folder / name, text.encode())
    return folder
