"""Tables made of named arrays: D4RL, d3rlpy v1, npz files and arrays in memory."""

from collections.abc import Mapping

import numpy as np

from peerpl.demos.importers.boundaries import Table
from peerpl.demos.importers.columns import Column, SideBySide
from peerpl.demos.importers.roles import Roles, actions_among, assign, report
from peerpl.demos.importers.source import Context, Source
from peerpl.demos.importers.table import table_source
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError

_ENDS = ("episode_ends", "indices")
_LENGTHS = ("episode_lengths", "episode_lens", "ep_lengths", "ep_lens", "traj_lengths", "lengths")
_LEAST_BATCHED_STEPS = 16


def _listed_ends(name: str, listed: Array, rows: int) -> Array:
    """The row after each episode's last, from an array with an entry for each episode."""
    if name == "episode_ends" and listed.size and listed[-1] == rows - 1:  # the last rows themselves
        listed = listed + 1
    ends = listed.cumsum() if name in _LENGTHS else np.append(listed[listed != rows], rows)
    if not ends.size or ends[-1] != rows or (np.diff(ends, prepend=0) <= 0).any():
        raise PeerPLError(f"'{name}' does not divide the {rows:,} steps into episodes")
    return ends


def _refuse_batches(observations: tuple[int, ...], actions: tuple[int, ...]) -> None:
    """(episodes, steps, ...) arrays would pass for a few steps with very wide actions."""
    least = 2 if len(observations) > 2 else _LEAST_BATCHED_STEPS
    if (
        min(len(observations), len(actions)) > 1
        and actions[1] >= least
        and observations[1] - actions[1] in (0, 1)
    ):
        raise PeerPLError(
            f"observations of {observations} and actions of {actions} look like a batch of episodes. Save "
            "them with a row for each step; if that is what they are, say so by adding --action-type"
        )


def _roles(arrays: Mapping[str, Column], context: Context) -> tuple[list[str], Roles, Array | None]:
    names = [key for key, array in arrays.items() if array.shape]
    lists = [key for key in (*_ENDS, *_LENGTHS) if key in names and len(arrays[key].shape) == 1]
    # Whether such an array lists the episodes, or is a column like the others, shows in its length.
    rows = max((arrays[key].shape[0] for key in actions_among(names, context.config)), default=0)
    listing = next((key for key in lists if arrays[key].shape[0] < rows), None)
    names = [key for key in names if key != listing]
    ends = _listed_ends(listing, np.asarray(arrays[listing][:], np.int64), rows) if listing else None
    return names, assign(names, context, "key", {key for key in names if len(arrays[key].shape) == 1}), ends


def keyed_source(
    name: str, arrays: Mapping[str, Column], context: Context, cut_only_at: str | None = None
) -> Source:
    """Several keys of observations make a dictionary, unless each is one number and none is nested."""
    names, roles, ends = _roles(arrays, context)
    keys = roles["observations"]
    is_dict = any("/" in key or (len(keys) > 1 and len(arrays[key].shape) > 1) for key in keys)
    if is_dict:
        roles.pop("next_observations", None)
    # Without its partner, `terminals` is often set at time limits too.
    if roles.get("terminated") == ["terminals"] and not (
        context.config.terminated or {"truncated", "done"} & roles.keys()
    ):
        roles["done"] = roles.pop("terminated")
    report(names, roles, context)
    columns: dict[str, Column] = {
        role: SideBySide([arrays[key] for key in own]) if own[1:] else arrays[own[0]]
        for role, own in roles.items()
        if not (is_dict and role == "observations")
    }
    parts = {key.partition("/")[2] or key: arrays[key] for key in keys} if is_dict else {}
    if not is_dict and context.observation_size is None and context.config.action_type == "auto":
        _refuse_batches(columns["observations"].shape, columns["actions"].shape)
    return table_source(name, Table(columns, parts, ends, cut_only_at), context)
