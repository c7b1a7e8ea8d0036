"""robomimic's HDF5 files.

Their `dones` mark success, the last step or both, by a `done_mode` that the file does not record. So they
cannot say why an episode ended, and are not read.
"""

import json
from collections.abc import Iterator

import h5py
import numpy as np

from peerpl.demos.layout import member
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.hdf5 import dataset, leaves, numbered, read
from peerpl.importers.roles import listing, pick, report
from peerpl.importers.source import Context, RawEpisode, Source, steps_of


def is_robomimic(file: h5py.File) -> bool:
    if not isinstance(file.get("data", getlink=True), h5py.HardLink) or not isinstance(
        file["data"], h5py.Group
    ):
        return False
    return "env_args" in file["data"].attrs or bool(numbered(file["data"], "demo_"))


def _chosen_demos(file: h5py.File, context: Context) -> list[str]:
    names, subset = numbered(file["data"], "demo_"), context.config.subset
    masks = list(member(file, "mask", h5py.Group)) if "mask" in file else []
    if subset is None:
        if masks:
            context.decide(f"subset: all demonstrations; --subset picks one of {listing(masks)}")
        return names
    if subset not in masks:
        raise PeerPLError(f"it has no subset '{subset}'. Its subsets are: {listing(masks) or 'none'}")
    listed = {name.decode() for name in read(file["mask"], subset)}
    if missing := sorted(listed - set(names)):
        raise PeerPLError(f"its subset '{subset}' lists {missing[0]}, which it does not hold")
    context.decide(f"subset: {subset}, {len(listed):,} of {len(names):,} demonstrations")
    return [name for name in names if name in listed]


def _at(group: h5py.Group, path: str) -> h5py.Dataset:
    *folders, name = path.split("/")
    for folder in folders:
        group = member(group, folder, h5py.Group)
    return dataset(group, name)


def _action_keys(demo: h5py.Group, context: Context) -> list[str]:
    offered = [key for key in leaves(demo) if not key.startswith(("obs/", "next_obs/"))]
    if context.config.actions:
        return pick(context.config.actions, offered, "actions")
    if "actions" not in offered:
        raise PeerPLError(f"it has no 'actions'; name their keys with --actions. It has: {listing(offered)}")
    if others := [key for key in offered if key.startswith("action") and key != "actions"]:
        context.decide(f"other actions, which --actions picks: {listing(others)}")
    return ["actions"]


def read_robomimic(file: h5py.File, context: Context) -> Source:
    data, names = file["data"], _chosen_demos(file, context)
    if not names:
        raise PeerPLError("it is a robomimic file that holds no demonstrations")
    first = member(data, names[0], h5py.Group)
    if "obs" not in first:
        raise PeerPLError(
            "it holds simulator states only; extract observations with robomimic's dataset_states_to_obs"
        )
    offered = leaves(member(first, "obs", h5py.Group))
    vectors = [key for key, leaf in offered.items() if leaf.ndim <= 2]
    wanted = context.config.observations
    keys = pick(wanted, list(offered), "observations") if wanted else vectors or list(offered)
    action_keys = _action_keys(first, context)
    report(list(offered), {"observations": keys, "actions": action_keys}, context)

    def observations(demo: h5py.Group) -> dict[str, Array]:
        seen = {key: _at(demo, f"obs/{key}")[()] for key in keys}
        after = leaves(member(demo, "next_obs", h5py.Group)) if "next_obs" in demo else {}
        if all(key in after for key in keys):
            return {key: np.concatenate([seen[key], _at(demo, f"next_obs/{key}")[-1:]]) for key in keys}
        return seen

    def actions(demo: h5py.Group) -> Array:
        parts: list[Array] = [_at(demo, key)[()] for key in action_keys]
        if len({len(part) for part in parts}) > 1:
            raise PeerPLError(f"{listing(action_keys)} differ in length in {demo.name.lstrip('/')}")
        return np.column_stack(parts) if len(parts) > 1 else parts[0]

    def episodes() -> Iterator[RawEpisode]:
        for name in names:
            demo = member(data, name, h5py.Group)
            yield RawEpisode(
                observations=observations(demo),
                actions=actions(demo),
                rewards=read(demo, "rewards") if "rewards" in demo else None,
                name=name,
                place=steps_of(name),
            )

    env_args = json.loads(data.attrs.get("env_args", "{}"))
    kwargs = {key: value for key, value in (env_args.get("env_kwargs") or {}).items() if key != "render_mode"}
    unplayable = None
    # The arguments set up the controller for `actions`, which would misread any other form of them.
    if "actions" in first and action_keys != ["actions"]:
        unplayable = f"its environment was set up for the key 'actions', not for {listing(action_keys)}"
    return Source(
        format="robomimic",
        episodes=episodes,
        settings=("observations", "actions", "subset"),
        env=env_args.get("env_name"),
        env_kwargs=kwargs,
        unplayable=unplayable,
        continuous=True,
    )
