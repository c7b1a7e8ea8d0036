"""The `init` command: a DVC project that runs the installed package on a user's environment or file."""

import io
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from peerpl.config.play import PlaySettings
from peerpl.envs.registry import full_id, resolve
from peerpl.envs.user_modules import Digests, import_modules, is_local, root_of, sources_of
from peerpl.errors import PeerPLError
from peerpl.runtime.files import StrPath, write_bytes, writing
from peerpl.runtime.inputs import check_input
from peerpl.runtime.outputs import lies_in
from peerpl.runtime.own_files import is_own
from peerpl.runtime.settings import Runtime
from peerpl.version import __version__

VERSION_FILE = "data/peerpl-version.txt"
_DEMOS = "data/demos.h5"
_DVC_HEADING = "`dvc repro` runs these stages. Every one reruns when PeerPL or a module of yours changes."
_PARAMS_HEADING = (
    "A section takes its command's settings (`peerpl COMMAND --help`), and null is the default.\n"
    "# Paths and --workers are flags in dvc.yaml."
)
_UNFINISHED = ["__pycache__/", ".*.resume-*/", ".peerpl-*"]


def _yaml(heading: str, document: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 10_000
    yaml.dump(document, text)
    return f"# {heading}\n{text.getvalue()}"


def _from(folder: Path, path: Path) -> str:
    """A path as the project's stages see it, in a form that neither DVC nor a command takes for more."""
    relative = os.path.relpath(os.path.realpath(path), os.path.realpath(folder))
    if "${" in relative or "\\" in relative or not relative.isprintable():
        raise PeerPLError(
            f"DVC cannot depend on {path}, as its name holds '${{', a backslash or a control character"
        )
    return f"./{relative}" if relative.startswith("-") else relative


class _Stages:
    """The local modules that `imports` load are dependencies too."""

    def __init__(self, folder: Path, imports: Sequence[str], modules: Iterable[str]) -> None:
        self.params: dict[str, Any] = {}
        self._flags = [f"--import={name}" for name in imports]
        local = [name for name in modules if is_local(name)]
        self._code = [_from(folder, path) for name in local for path in sources_of(name)]
        places = sorted({_from(folder, root_of(name)) for name in local} - {"."})
        self._prefix = f"PYTHONPATH={shlex.quote(os.pathsep.join(places))} " if places else ""
        # What the modules load may change, and so may PEERPL_IMPORT, so they are listed afresh each time.
        sources = self._prefix + shlex.join(["peerpl", "sources", *self._flags])
        self.stages: dict[str, Any] = {
            "version": {
                "cmd": f"mkdir -p data && peerpl --version > {VERSION_FILE} && {sources} >> {VERSION_FILE}",
                "always_changed": True,
                "outs": [{VERSION_FILE: {"cache": False}}],
            }
        }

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


def _pipeline(folder: Path, env: dict[str, Any], demos: Path | None, stages: _Stages) -> None:
    data, where = _DEMOS, {}
    if demos is None:
        expert = "data/expert.safetensors"
        stages.add(
            "expert",
            ["train-expert", "--out", expert],
            {**env, "steps": None, "seed": 0},
            [],
            outs=[expert],
        )
        stages.add(
            "record", ["record", expert, "--out", data], {"episodes": 100, "seed": 0}, [expert], outs=[data]
        )
    elif is_own(demos, "demonstration file"):
        data, where = _from(folder, demos), env
    else:
        source = _from(folder, demos)
        stages.add("import", ["import", source, "--out", data], env, [source], outs=[data])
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


def _write_stand_ins(folder: Path, stages: _Stages) -> None:
    """`dvc repro --dry` fails on a dependency that is not made yet. DVC deletes these before it runs."""
    needed = {dep for stage in stages.stages.values() for dep in stage.get("deps", ())}
    made = [out for stage in stages.stages.values() for out in stage["outs"] if isinstance(out, str)]
    with writing(folder / "data"), (folder / "data/.gitignore").open("a") as ignored:
        for name in filter(needed.__contains__, made):
            print(f"\n/{Path(name).name}", file=ignored)
            (folder / name).touch()
    write_bytes(folder / VERSION_FILE, f"peerpl, version {__version__}\n".encode())


def init_project(
    folder: StrPath,
    *,
    env: str | None = None,
    env_kwargs: dict[str, Any] | None = None,
    demos: StrPath | None = None,
    imports: Sequence[str] = (),
) -> Path:
    """Write a DVC project in `folder`, and return that path. No file is overwritten.

    Args:
        folder: which is made a git repository unless it lies in one.
        env: the environment. Without `demos`, a weak expert is trained in it; CartPole-v1 by default.
        env_kwargs: its arguments. They can also be filled in later, in params.yaml.
        demos: a demonstration file, or anything that `import_demos` reads. It is neither copied nor changed.
        imports: modules that register the environment.
    """
    folder, source = Path(folder), None if demos is None else Path(demos)
    if source is None:
        env = env or "CartPole-v1"
    elif not source.is_dir():
        check_input(source)
    elif lies_in(folder, source):
        raise PeerPLError(f"the project {folder} would lie inside the source {source}; choose another folder")
    where = PlaySettings(env=env, env_kwargs=env_kwargs or {})
    pipeline = _Stages(folder, imports, _modules(folder, imports))
    if env and where.env_kwargs:
        resolve(env, where.env_kwargs)
    elif env:
        full_id(env)  # which does not start it, as it may need arguments
    _pipeline(folder, where.model_dump(mode="json", include={"env", "env_kwargs"}), source, pipeline)
    files = {
        "dvc.yaml": _yaml(_DVC_HEADING, {"stages": pipeline.stages}),
        "params.yaml": _yaml(_PARAMS_HEADING, pipeline.params),
    }
    # DVC deletes a stage's outputs before it runs, so none may be a file of the user's.
    outputs = [out for stage in pipeline.stages.values() for out in stage["outs"] if isinstance(out, str)]
    if taken := [
        name for name in (*files, *outputs, VERSION_FILE, "data/compare") if os.path.lexists(folder / name)
    ]:
        raise PeerPLError(
            f"{folder / taken[0]} exists, and the project would overwrite it; choose another folder"
        )
    with writing(folder):
        for name in (".dvc", "data"):
            (folder / name).mkdir(parents=True, exist_ok=True)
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
    _write_stand_ins(folder, pipeline)
    return folder
