"""Finding the demonstrations, checkpoints and scores in folders, and joining them by their digests."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from peerpl.config.base import parse
from peerpl.demos.reader import DemosReader
from peerpl.demos.summary import DemosSummary
from peerpl.errors import PeerPLError
from peerpl.evaluation.scores import Scores
from peerpl.policies.header import Curve, Training, read_header
from peerpl.runtime.files import check_input, sha256
from peerpl.runtime.formats import kind_of
from peerpl.studies.index import INDEX_NAME, StudyIndex

MAX_JSON_BYTES = 64 * 2**20
_SUFFIXES = {".h5", ".hdf5", ".safetensors", ".json"}


@dataclass
class FoundPolicy:
    """A policy known from its checkpoint, its scores, or both."""

    env: str
    training: Training
    selection: bool
    curve: Curve = field(default_factory=list)
    scores: list[Scores] = field(default_factory=list)


@dataclass
class FoundDemos:
    name: str
    env: str
    summary: DemosSummary


@dataclass
class Findings:
    """`policies` and `demos` are keyed by SHA-256; `notes` say what was left out."""

    policies: dict[str, FoundPolicy] = field(default_factory=dict)
    demos: dict[str, FoundDemos] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def collect(paths: Sequence[Path]) -> Findings:
    """A file that is named must be usable. One that is merely found, and is not, becomes a note."""
    findings = Findings()
    for path in paths:
        if not path.is_dir():
            if not _add(findings, path, selection=False):
                raise PeerPLError(f"{path} is not a demonstration file, a checkpoint or the scores of one")
            continue
        for file, selection in _search(path, findings):
            try:
                _add(findings, file, selection)
            except PeerPLError as error:
                findings.notes.append(f"Left out: {error}")
    if not findings.policies and not findings.demos:
        where = ", ".join(map(str, paths))
        raise PeerPLError(
            f"found no checkpoints, scores or demonstrations in {where}. {' '.join(findings.notes[:1])}"
        )
    return findings


def _search(root: Path, findings: Findings) -> Iterator[tuple[Path, bool]]:
    """Files, with whether each is for selection. A study's folder gives only the runs of its current grid."""
    for folder, subfolders, names in os.walk(root):
        here = Path(folder)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if INDEX_NAME in names and "runs" in subfolders:
            subfolders.remove("runs")
            findings.files.append(here / INDEX_NAME)
            for run in parse(StudyIndex, _json_bytes(here / INDEX_NAME), str(here / INDEX_NAME)).runs:
                if run.status != "done":
                    findings.notes.append(
                        f"Left out: run {run.name} of {here}: {run.error or 'not finished'}"
                    )
                yield from ((here / name, run.selection) for name in run.files)
        for name in sorted(names):
            if not name.startswith(".") and Path(name).suffix.lower() in _SUFFIXES:
                yield here / name, False


def _json_bytes(path: Path) -> bytes:
    if check_input(path) > MAX_JSON_BYTES:
        raise PeerPLError(f"{path} is past the limit of {MAX_JSON_BYTES // 2**20} MiB for JSON")
    return path.read_bytes()


def _add(findings: Findings, path: Path, selection: bool) -> bool:
    """Returns False for JSON that is something other than scores."""
    if path.suffix.lower() == ".json":
        try:
            document = json.loads(_json_bytes(path))
        except (ValueError, RecursionError) as error:
            raise PeerPLError(f"{path} is not valid JSON: {error}") from None
        if not isinstance(document, dict) or document.get("kind") != "scores":
            return False
        scores = parse(Scores, json.dumps(document), str(path))
        found = FoundPolicy(scores.env, scores.training, selection)
        found = findings.policies.setdefault(scores.policy_sha256, found)
        if scores not in found.scores:
            found.scores.append(scores)
    elif kind_of(path) == "demonstrations":
        with DemosReader(path) as reader:
            summary = reader.summary()
            name = path.parent.name if path.parent.parent.name == "runs" else path.stem
            findings.demos.setdefault(summary.sha256, FoundDemos(name, reader.env.id, summary))
    else:
        header = read_header(path)
        found = FoundPolicy(header.env.id, header.training, selection)
        findings.policies.setdefault(sha256(path), found).curve = header.curve
    findings.files.append(path)
    return True
