"""The `report` stage."""

import os
from collections.abc import Sequence
from pathlib import Path

from peerpl.errors import PeerPLError
from peerpl.reports.collect import Findings, collect
from peerpl.reports.document import as_html, as_text
from peerpl.reports.sections import build_sections
from peerpl.reports.tables import as_metrics, as_records, report_document
from peerpl.reports.tensorboard import write_events
from peerpl.reports.verdicts import opened
from peerpl.runtime.counts import counted
from peerpl.runtime.files import StrPath, write_bytes, write_json
from peerpl.runtime.outputs import Outputs, claim


def _write_runs(folder: Path, findings: Findings) -> None:
    """Each is named as its checkpoint is, below the folder that all of them share."""
    curves = {one.path.resolve(): one.curve for one in findings.policies.values() if one.path and one.curve}
    if not curves:
        raise PeerPLError("found no checkpoint with learning curves for TensorBoard")
    shared = os.path.commonpath([path.parent for path in curves])
    for path, curve in curves.items():
        write_events(folder / str(path.relative_to(shared)).removesuffix(".safetensors"), curve)


def report(
    paths: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    metrics: StrPath | None = None,
    records: StrPath | None = None,
    tensorboard: StrPath | None = None,
    force: bool = False,
) -> str:
    """Compare the checkpoints, scores and demonstrations under `paths`. Returns the tables as text.

    Args:
        paths: folders to search, or single files.
        out: the HTML page to write.
        metrics: a JSON file for the headline figures.
        records: a JSON file for every row's figures, as a flat list.
        tensorboard: a folder for TensorBoard, which gets a run with each checkpoint's learning curves.
        force: replace whatever files are at those paths.
    """
    findings = collect([Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)])
    sections, notes = build_sections(findings), list(dict.fromkeys(findings.notes))
    if any(not policy.scores for policy in findings.policies.values()):
        notes.append(
            "Some checkpoints have no scores here: add them with 'peerpl evaluate POLICY --out NAME.json'."
        )
    if count := sum(policy.selection for policy in findings.policies.values()):
        notes.append(
            f"Selection seeds only choose the settings, so no figure has their {counted(count, 'run')}."
        )
    document = opened(report_document(sections, notes), findings)
    outputs: Outputs = [(out, "report page"), (metrics, "report metrics"), (records, "report records")]
    with claim(outputs, findings.files, force=force):
        if out is not None:
            write_bytes(Path(out), as_html(document))
        if metrics is not None:
            write_json(Path(metrics), as_metrics(sections))
        if records is not None:
            write_json(Path(records), as_records(sections))
        if tensorboard is not None:
            _write_runs(Path(tensorboard), findings)
    return as_text(document)
