"""The `report` stage."""

import os
from collections.abc import Sequence
from pathlib import Path

from peerpl.reports.collect import collect
from peerpl.reports.document import as_html, as_text
from peerpl.reports.sections import build_sections
from peerpl.reports.tables import as_metrics, as_records, report_document
from peerpl.runtime.files import StrPath, write_bytes, write_json
from peerpl.runtime.outputs import Outputs, claim


def report(
    paths: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    metrics: StrPath | None = None,
    records: StrPath | None = None,
    force: bool = False,
) -> str:
    """Compare the checkpoints, scores and demonstrations under `paths`. Returns the tables as text.

    Args:
        paths: folders to search, or single files.
        out: the HTML page to write.
        metrics: a JSON file for the headline figures.
        records: a JSON file for every row's figures, as a flat list.
        force: replace whatever files are at those paths.
    """
    findings = collect([Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)])
    sections, notes = build_sections(findings), list(dict.fromkeys(findings.notes))
    if any(not policy.scores for policy in findings.policies.values()):
        notes.append(
            "Some checkpoints have no scores here: add them with 'peerpl evaluate POLICY --out NAME.json'."
        )
    if count := sum(policy.selection for policy in findings.policies.values()):
        notes.append(f"{count} runs on selection seeds count in no figure; they only choose the settings.")
    document = report_document(sections, notes)
    outputs: Outputs = [(out, "report page"), (metrics, "report metrics"), (records, "report records")]
    with claim(outputs, findings.files, force=force):
        if out is not None:
            write_bytes(Path(out), as_html(document))
        if metrics is not None:
            write_json(Path(metrics), as_metrics(sections))
        if records is not None:
            write_json(Path(records), as_records(sections))
    return as_text(document)
