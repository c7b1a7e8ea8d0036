"""The `inspect` command. It does not import torch."""

from pathlib import Path
from typing import Any

from peerpl.demos.action_scales import ordinary_actions
from peerpl.demos.store import Store, open_store
from peerpl.demos.tasks import logged_by_task
from peerpl.envs.actions import ActionCoding, Bins
from peerpl.envs.masks import are_legal, mask_part
from peerpl.envs.spaces import BoxSpace
from peerpl.policies.files import read_checkpoint
from peerpl.policies.header import LEARNT
from peerpl.runtime.files import StrPath
from peerpl.runtime.formats import require_kind
from peerpl.runtime.inputs import sha256, unchanged
from peerpl.runtime.settings import Runtime

_BINS = 7  # for the counts of continuous actions


def inspect(path: StrPath) -> dict[str, Any]:
    """Check every value in a demonstration file or a checkpoint, and describe it as JSON data."""
    path = Path(path)
    if require_kind(path, "demonstrations", "checkpoint") == "demonstrations":
        with open_store(path, Runtime(quiet=True), for_training=False) as store:
            return describe_demos(store)
    with unchanged([path]):
        return _describe_checkpoint(path)


def _even_bins(store: Store) -> Bins:
    low, high = ordinary_actions(store)[:2]
    return Bins.between(low, high, _BINS)


def describe_demos(store: Store) -> dict[str, Any]:
    env, returns = store.env, store.file.returns()
    bins = _even_bins(store) if isinstance(env.action_space, BoxSpace) else None
    coding = ActionCoding(env.action_space, bins)
    by_dimension = [
        part.tolist() for part in coding.by_dimension(coding.counts(coding.labels(store.actions)))
    ]
    return {
        "kind": "demonstrations",
        "format_version": store.reader.format_version,
        "env": env.id,
        "env_spec": env.model_dump(mode="json"),
        **store.summary.model_dump(mode="json"),
        "min_return": min(returns) if returns else None,
        "max_return": max(returns) if returns else None,
        "by_task": {task: one.model_dump() for task, one in logged_by_task(store.file).items()},
        "action_counts": by_dimension if coding.label_shape else by_dimension[0],
        "action_bins": bins.model_dump(mode="json", exclude={"values"}) if bins else None,
        "changed_labels": store.changed_labels,
        "masked": env.masked or store.masks is not None,
        "illegal_actions": None
        if store.masks is None
        else int((~are_legal(store.actions, store.masks, env.action_space)).sum()),
    }


def _describe_checkpoint(path: Path) -> dict[str, Any]:
    header, weights = read_checkpoint(path)
    described = header.model_dump(mode="json", exclude=set(LEARNT))
    return {
        "kind": "checkpoint",
        **described,
        "env": header.env.id,
        "env_spec": described["env"],
        "masked": header.env.masked or mask_part(header.env) is not None,
        "parameters": sum(array.size for array in weights.values()),
        "sha256": sha256(path),
    }
