"""The `inspect` command. It does not import torch."""

from pathlib import Path
from typing import Any

import numpy as np

from peerpl.demos import layout
from peerpl.demos.reader import DemosReader
from peerpl.policies.header import read_weights
from peerpl.runtime.files import StrPath, sha256
from peerpl.runtime.formats import require_kind


def inspect(path: StrPath) -> dict[str, Any]:
    """Check every value in a demonstration file or a checkpoint, and describe it as JSON data."""
    path = Path(path)
    if require_kind(path, "demonstrations", "checkpoint") == "demonstrations":
        return _describe_demos(path)
    return _describe_checkpoint(path)


def _describe_demos(path: Path) -> dict[str, Any]:
    with DemosReader(path) as demos:
        counts = np.zeros(demos.env.action_space.n, np.int64)
        changed = compared = 0
        for index in range(len(demos)):
            demos.verify(index)
            labels = demos.labels(index)
            counts += np.bincount(labels, minlength=len(counts))
            if (clean := demos.clean_labels(index)) is not None:
                changed, compared = changed + int((clean != labels).sum()), compared + len(clean)
        summary, returns = demos.summary(), demos.returns()
        return {
            "kind": "demonstrations",
            "format_version": layout.FORMAT_VERSION,
            "env": demos.env.id,
            "env_spec": demos.env.model_dump(mode="json"),
            **summary.model_dump(mode="json"),
            "min_return": min(returns) if returns else None,
            "max_return": max(returns) if returns else None,
            "action_counts": counts.tolist(),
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
