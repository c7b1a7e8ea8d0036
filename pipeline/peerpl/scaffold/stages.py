"""The stages of a user's DVC project, from the logs to the report."""

import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from peerpl.config.cotrain import AGENTS
from peerpl.envs.user_modules import is_local, root_of, sources_of
from peerpl.errors import PeerPLError
from peerpl.runtime.own_files import is_own

VERSION_FILE = "data/peerpl-version.txt"
SCHEMA_FILE = "schema.yaml"  # the first import fills it in, and git keeps it
ROUNDS = "rounds"  # a folder, whose files all join the data
FURTHER = ("peerrl", "cotrain")
_DEMOS, _LOGS, _CLONE = "data/demos.h5", "data/logs.txt", "data/compare/best.safetensors"
_RECORDED, _JOINED, _SERVICE = "data/recorded.h5", "data/with-rounds.h5", "data/service"


class Baseline(NamedTuple):
    """As the command line names it, and its file unless it is a controller."""

    name: str
    files: list[str]


def path_from(folder: Path, path: Path) -> str:
    """A path as the project's stages see it, in a form that neither DVC nor a command takes for more."""
    relative = os.path.relpath(os.path.realpath(path), os.path.realpath(folder))
    if "${" in relative or "\\" in relative or not relative.isprintable():
        raise PeerPLError(
            f"DVC cannot depend on {path}, as its name holds '${{', a backslash or a control character"
        )
    return f"./{relative}" if relative.startswith("-") else relative


class Stages:
    """The local modules that `imports` load are dependencies too."""

    def __init__(self, folder: Path, imports: Sequence[str], modules: Iterable[str]) -> None:
        self.params: dict[str, Any] = {}
        self.plots: list[dict[str, Any]] = []
        self._flags = [f"--import={name}" for name in imports]
        local = [name for name in modules if is_local(name)]
        self._code = [path_from(folder, path) for name in local for path in sources_of(name)]
        places = sorted({path_from(folder, root_of(name)) for name in local} - {"."})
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
        """The stages NAME and NAME-SOMETHING share the section NAME of params.yaml."""
        section = name.partition("-")[0]
        line = ["peerpl", *command, "--config", "params.yaml", "--section", section, *self._flags]
        self.params[section] = settings
        self.stages[name] = {
            "cmd": self._prefix + shlex.join(line),
            "deps": [*inputs, *self._code, VERSION_FILE],
            "params": [section],
            **outputs,
        }


def add_demonstrations(stages: Stages, folder: Path, env: dict[str, Any], demos: Path | None) -> str:
    """Gives the path of the demonstration file, which has the first data and then every round."""
    if demos is None:
        expert, settings = "data/expert.safetensors", {**env, "steps": None, "seed": 0}
        stages.add("expert", ["train-expert", "--out", expert], settings, [], outs=[expert])
        settings = {"episodes": 100, "seed": 0}
        stages.add("record", ["record", expert, "--out", _RECORDED], settings, [expert], outs=[_RECORDED])
    # DVC cannot take a stage's dependencies from a list in params.yaml, so their digests stand in.
    stages.stages["logs"] = {
        "cmd": f"mkdir -p data && peerpl sources --config params.yaml --section import > {_LOGS}",
        **({} if demos else {"deps": [_RECORDED]}),
        "always_changed": True,
        "outs": [_LOGS],
    }
    is_log = demos and not is_own(demos, "demonstration file")
    settings = {
        "sources": [path_from(folder, demos) if demos else _RECORDED, ROUNDS],
        **(env if is_log else {}),
    }
    out = _JOINED if demos and path_from(folder, demos) == _DEMOS else _DEMOS
    command = ["import", "--out", out, "--schema", SCHEMA_FILE, "--write-schema", SCHEMA_FILE]
    stages.add("import", command, settings, [_LOGS, SCHEMA_FILE], outs=[out])
    return out


def add_cloning(
    stages: Stages, data: str, where: dict[str, Any], baseline: Baseline | None, further: Sequence[str]
) -> None:
    page = "data/audit.html"
    stages.add("audit", ["inspect", data, "--audit", "--out", page], {"seed": 0}, [data], outs=[page])
    # Co-training takes no policy with history.
    # Its trials are no output, so DVC leaves them for the next run to reuse.
    stages.add(
        "compare",
        ["compare", data, "--out", "data/compare", *(["--baseline", baseline.name] if baseline else [])],
        {
            **where,
            "steps": None,
            "seeds": None,
            "offline": False,
            "measure": [],
            **({"history": 1} if "cotrain" in further else {}),
        },
        [data, *(baseline.files if baseline else [])],
        outs=[_CLONE, "data/compare/report.html", {"data/compare/metrics.json": {"cache": False}}],
    )


def add_further(
    stages: Stages, names: Sequence[str], data: str, where: dict[str, Any]
) -> dict[str, tuple[str, str]]:
    """Training that goes on from the clone. Gives each new policy's file and the output that holds it."""
    policies = {}
    if "peerrl" in names:
        out, settings = "data/peerrl", {**where, "steps": None, "noise": None, "xi": None, "seed": 0}
        stages.add(
            "peerrl",
            ["train-rl", "--init", _CLONE, "--demos", data, "--out", out],
            settings,
            [_CLONE, data],
            outs=[out],
        )
        policies["peerrl"] = f"{out}/seed-${{peerrl.seed}}.safetensors", out
    if "cotrain" in names:
        out, settings = "data/cotrain", {**where, "steps": None, "mask_a": None, "mask_b": None, "seed": 0}
        stages.add("cotrain", ["cotrain", "--init", _CLONE, "--out", out], settings, [_CLONE], outs=[out])
        policies |= {f"cotrain-{agent}": (f"{out}/{agent}.safetensors", out) for agent in AGENTS}
    return policies


def add_judging(
    stages: Stages,
    data: str,
    where: dict[str, Any] | None,
    baseline: Baseline | None,
    further: dict[str, tuple[str, str]],
) -> None:
    """`where` is None if nothing can be played. Without a baseline, later policies have the clone to beat."""
    curves: dict[str, list[str]] = {}
    reported = [data]
    for name, (policy, output) in {"clone": (_CLONE, _CLONE), **further}.items():
        scores, metrics, records = (f"data/{kind}/{name}.json" for kind in ("scores", "metrics", "plots"))
        rival = baseline or (None if name == "clone" else Baseline(_CLONE, [_CLONE]))
        flags, inputs = (["--against", rival.name], rival.files) if rival else ([], [])
        settings: dict[str, Any] = {"measure": []}
        if where is None:
            flags, inputs = ["--demos", data, *flags], [data, *inputs]
        else:
            # Against a rival the default is larger, and all these stages share their settings.
            episodes = None if baseline or further else 100
            settings = {**where, "episodes": episodes, "mode": "own", **settings, "seed": 0}
        stages.add(
            "evaluate" if name == "clone" else f"evaluate-{name}",
            ["evaluate", policy, *flags, "--out", scores, "--metrics", metrics, "--records", records],
            settings,
            [output, *inputs],
            outs=[scores, {records: {"cache": False}}],
            metrics=[{metrics: {"cache": False}}],
        )
        curves[records] = (
            ["score", "baseline"] if baseline and where is not None and name == "clone" else ["score"]
        )
        reported += [output] if where is None else [output, scores]
    stages.plots.append({"Episodes, worst first": {"x": "rank", "y": curves, "y_label": "score"}})
    page = "data/report.html"
    stages.stages["report"] = {
        "cmd": shlex.join(["peerpl", "report", *reported, "--out", page]),
        "deps": [*reported, VERSION_FILE],
        "outs": [page],
    }


def add_promotion(
    stages: Stages,
    data: str,
    where: dict[str, Any] | None,
    baseline: Baseline | None,
    further: dict[str, tuple[str, str]],
) -> None:
    """Of the clone, or of what practice made of it. The folder persists, as it holds the policy to beat."""
    policy, output = further.get("peerrl", (_CLONE, _CLONE))
    command, inputs = ["promote", policy, "--out", _SERVICE], [output]
    if baseline:
        command, inputs = [*command, "--against", baseline.name], [*inputs, *baseline.files]
    if where is None:
        command, inputs = [*command, "--demos", data], [*inputs, data]
    settings = {"accept_estimate": False} if where is None else {**where, "episodes": None, "seed": 0}
    stages.add("promote", command, settings, inputs, outs=[{_SERVICE: {"persist": True}}])
