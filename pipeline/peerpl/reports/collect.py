"""Finding the demonstrations, checkpoints and scores in folders, and joining them by their digests."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from peerpl.demos.reader import DemosReader
from peerpl.demos.summary import DemosSummary
from peerpl.errors import PeerPLError
from peerpl.evaluation.scores import Scores
from peerpl.policies.files import read_header
from peerpl.policies.header import Curve, Training
from peerpl.reports.study_index import INDEX_NAME, StudyIndex
from peerpl.runtime.formats import kind_of
from peerpl.runtime.inputs import check_input, sha256, unchanged
from peerpl.runtime.privacy import without_folders
from peerpl.runtime.records import parse

MAX_JSON_BYTES = 64 * 2**20
_SUFFIXES = {".h5", ".hdf5", ".safetensors", ".json"}


@dataclass
class FoundPolicy:
    """A policy known from its checkpoint, its scores, or both."""

    sha256: str
    env: str
    training: Training
    selection: bool
    curve: Curve = field(default_factory=list)
    scores: list[Scores] = field(default_factory=list)
    path: Path | None = None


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
    findings.notes[:] = [without_folders(note, paths) for note in findings.notes]
    return findings


def _search(root: Path, findings: Findings) -> Iterator[tuple[Path, bool]]:
    """Files, with whether each is for selection. A study's runs are taken from its current grid alone."""
    inside = root.resolve()
    for folder in (inside, *inside.parents):
        if folder.name == "runs" and (folder.parent / INDEX_NAME).is_file():
            listed = [entry for entry in _listed(folder.parent, findings) if entry[0].is_relative_to(inside)]
            if listed:
                yield from listed
                return
    for name, subfolders, files in os.walk(root):
        here = Path(name)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if "best.safetensors" in files and "trials" in subfolders:
            subfolders.remove("trials")
            findings.notes.append(
                f"Left out: the trials of the comparison in {here}, which has its own report.html"
            )
        if INDEX_NAME in files and "runs" in subfolders:
            subfolders.remove("runs")
            yield from _listed(here, findings)
        yield from ((here / file, False) for file in sorted(files) if _may_be_ours(here / file))


def _listed(study: Path, findings: Findings) -> Iterator[tuple[Path, bool]]:
    findings.files.append(index := study / INDEX_NAME)
    for run in parse(StudyIndex, _json_bytes(index), str(index)).runs:
        if run.status != "done":
            findings.notes.append(f"Left out: run {run.name} of {study}: {run.error or 'not finished'}")
        yield from ((study / name, run.selection) for name in run.files)


def _may_be_ours(path: Path) -> bool:
    if path.name.startswith("."):
        return False
    with suppress(PeerPLError):
        return path.suffix.lower() in _SUFFIXES or kind_of(path) is not None
    return False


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
        found = FoundPolicy(scores.policy_sha256, scores.env, scores.training, selection)
        found = findings.policies.setdefault(scores.policy_sha256, found)
        if scores not in found.scores:
            found.scores.append(scores)
    elif kind_of(path) == "demonstrations":
        with DemosReader(path) as reader:
            summary = reader.summary(reader.returns())
            name = path.parent.name if path.parent.parent.name == "runs" else path.stem
            findings.demos.setdefault(summary.sha256, FoundDemos(name, reader.env.name, summary))
    else:
        with unchanged([path]):
            header, digest = read_header(path), sha256(path)
        found = FoundPolicy(digest, header.env.name, header.training, selection)
        found = findings.policies.setdefault(digest, found)
        found.curve, found.path = header.curve, path
    findings.files.append(path)
    return True
