"""The `inspect` command. It does not import torch."""

from pathlib import Path
from typing import Any

import numpy as np

from peerpl.demos.reader import DemosReader
from peerpl.envs.actions import ActionCoding
from peerpl.policies.header import read_weights
from peerpl.runtime.files import StrPath
from peerpl.runtime.formats import require_kind
from peerpl.runtime.inputs import sha256, unchanged

_BINS = 7  # for the counts of continuous actions


def inspect(path: StrPath) -> dict[str, Any]:
    """Check every value in a demonstration file or a checkpoint, and describe it as JSON data."""
    path = Path(path)
    if require_kind(path, "demonstrations", "checkpoint") == "demonstrations":
        with DemosReader(path) as demos:
            return describe_demos(demos)
    with unchanged([path]):
        return _describe_checkpoint(path)


def describe_demos(demos: DemosReader) -> dict[str, Any]:
    bins = demos.bins(_BINS)
    coding = ActionCoding(demos.env.action_space, bins)
    counts = np.zeros(sum(coding.sizes), np.int64)
    changed = compared = 0
    for index in range(len(demos)):
        demos.verify(index)
        actions = demos.actions(index)
        counts += coding.counts(coding.labels(actions))
        if (clean := demos.clean_actions(index)) is not None:
            changed, compared = changed + int((clean != actions).sum()), compared + clean.size
    by_dimension = [part.tolist() for part in coding.by_dimension(counts)]
    summary, returns = demos.summary(), demos.returns()
    return {
        "kind": "demonstrations",
        "format_version": demos.format_version,
        "env": demos.env.id,
        "env_spec": demos.env.model_dump(mode="json"),
        **summary.model_dump(mode="json"),
        "min_return": min(returns) if returns else None,
        "max_return": max(returns) if returns else None,
        "action_counts": by_dimension if coding.label_shape else by_dimension[0],
        "action_bins": bins.model_dump(mode="json") if bins else None,
        "changed_labels": changed / compared if compared else None,
    }


def _describe_checkpoint(path: Path) -> dict[str, Any]:
    header, weights = read_weights(path)
    described = header.model_dump(mode="json")
    return {
        "kind": "checkpoint",
        **described,
        "env": header.env.id,
        "env_spec": described["env"],
        "parameters": sum(array.size for array in weights.values()),
        "sha256": sha256(path),
    }
