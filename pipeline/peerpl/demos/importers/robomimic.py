"""robomimic's HDF5 files. Their `dones` mark success, not the end of an episode."""

import json
from collections.abc import Iterator

import h5py
import numpy as np

from peerpl.demos.importers.hdf5 import leaves, numbered, read
from peerpl.demos.importers.roles import listing, pick, report
from peerpl.demos.importers.source import Context, RawEpisode, Source, steps_of
from peerpl.demos.layout import held, member
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError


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
    report(list(offered), {"observations": keys}, context)

    def observations(demo: h5py.Group) -> dict[str, Array]:
        seen = leaves(member(demo, "obs", h5py.Group))
        after = leaves(member(demo, "next_obs", h5py.Group)) if "next_obs" in demo else {}
        if all(key in after for key in keys):
            return {key: np.concatenate([held(seen[key])[()], held(after[key])[-1:]]) for key in keys}
        return {key: held(seen[key])[()] for key in keys}

    def episodes() -> Iterator[RawEpisode]:
        for name in names:
            demo = member(data, name, h5py.Group)
            yield RawEpisode(
                observations=observations(demo),
                actions=read(demo, "actions"),
                rewards=read(demo, "rewards") if "rewards" in demo else None,
                place=steps_of(name),
            )

    env = json.loads(data.attrs.get("env_args", "{}")).get("env_name")
    return Source(
        format="robomimic", episodes=episodes, settings=("observations", "subset"), env=env, continuous=True
    )
