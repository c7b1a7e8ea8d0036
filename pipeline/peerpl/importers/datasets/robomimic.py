"""robomimic's HDF5 files.

Their `dones` mark success, the last step or both, by a `done_mode` that the file does not record. So they
cannot say why an episode ended, and are not read.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

import h5py
import numpy as np

from peerpl.demos.layout import member
from peerpl.errors import PeerPLError
from peerpl.importers.batches import RawEpisode
from peerpl.importers.cameras.episodes import as_plain_image
from peerpl.importers.columns.text import text_of
from peerpl.importers.datasets.hdf5_groups import GroupLayout, GroupReader
from peerpl.importers.datasets.outcomes import KEY_SETTINGS
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import listing, pick
from peerpl.importers.readers.hdf5 import numbered, read
from peerpl.importers.source import Source

_LAYOUT = GroupLayout(seen="obs", after="next_obs", cameras=False)
_SPLIT = re.compile(r"(.*_)?(train|valid|val|test|percent)")

Masks = dict[str, set[str]]


def is_robomimic(file: h5py.File) -> bool:
    if not isinstance(file.get("data", getlink=True), h5py.HardLink) or not isinstance(
        file["data"], h5py.Group
    ):
        return False
    return "env_args" in file["data"].attrs or bool(numbered(file["data"], "demo_"))


def _masks(file: h5py.File) -> Masks:
    names = member(file, "mask", h5py.Group) if "mask" in file else ()
    return {mask: set(map(text_of, np.ravel(read(file["mask"], mask)))) for mask in names}


def _chosen_demos(names: list[str], masks: Masks, draft: Draft) -> list[str]:
    if (subset := draft.config.subset) is None:
        if masks:
            draft.decide(f"subset: all demonstrations; --subset picks one of {listing(list(masks))}")
        return names
    if subset not in masks:
        raise PeerPLError(f"it has no subset '{subset}'. Its subsets are: {listing(list(masks)) or 'none'}")
    if missing := sorted(masks[subset] - set(names)):
        raise PeerPLError(f"its subset '{subset}' lists {missing[0]}, which it does not hold")
    draft.decide(f"subset: {subset}, {len(masks[subset]):,} of {len(names):,} demonstrations")
    return [name for name in names if name in masks[subset]]


def _operators(names: list[str], masks: Masks, draft: Draft) -> dict[str, str]:
    """The mask that names each demonstration's operator.

    By default those are the masks with `operator` in their names, or all that are no splits, if they have
    each demonstration once.
    """
    wanted = draft.config.demonstrator
    people = [mask for mask in masks if not _SPLIT.fullmatch(mask)]
    operators = [mask for mask in people if "operator" in mask]
    if wanted and wanted != "operator":  # a pattern would also match the splits of each mask
        operators = pick(wanted, people if "*" in wanted else list(masks), "demonstrator")
    found: dict[str, str] = {}
    for mask in operators or people:
        for name in sorted(masks[mask]):
            if found.setdefault(name, mask) != mask:
                if wanted:
                    raise PeerPLError(
                        f"{name} is in both {found[name]} and {mask}; name masks that share none"
                    )
                return {}
    return found if operators or (people[1:] and set(names) <= set(found)) else {}


def read_robomimic(file: h5py.File, draft: Draft) -> Source:
    data, masks, wanted = file["data"], _masks(file), draft.config.demonstrator
    if not (names := _chosen_demos(numbered(data, "demo_"), masks, draft)):
        raise PeerPLError("it is a robomimic file that holds no demonstrations")
    first = member(data, names[0], h5py.Group)
    if "obs" not in first:
        raise PeerPLError(
            "it holds simulator states only; extract observations with robomimic's dataset_states_to_obs"
        )
    by_masks = masks and wanted not in ("none", "source", *first, *first.attrs)
    operators = _operators(names, masks, draft) if by_masks else {}
    own = replace(draft, config=draft.config.replace(demonstrator=None)) if by_masks else draft
    reader = GroupReader(first, _LAYOUT, own)

    def episodes() -> Iterator[RawEpisode]:
        for name in names:
            episode = reader.read(member(data, name, h5py.Group), name)
            yield replace(episode, demonstrator=episode.demonstrator or operators.get(name))

    env_args, actions = json.loads(data.attrs.get("env_args", "{}")), [entry.name for entry in reader.acted]
    kwargs = {key: value for key, value in (env_args.get("env_kwargs") or {}).items() if key != "render_mode"}
    unplayable = None
    # The arguments set up the controller for `actions`, which would misread any other form of them.
    if "actions" in first and actions != ["actions"]:
        unplayable = f"its environment was set up for the key 'actions', not for {listing(actions)}"
    source = Source(
        format="robomimic",
        episodes=episodes,
        settings=(*KEY_SETTINGS, "subset"),
        env=env_args.get("env_name"),
        env_kwargs=kwargs,
        unplayable=unplayable,
        acted=reader.acted,
        continuous=True,
        fps=fps if isinstance(fps := kwargs.get("control_freq"), int | float) and fps > 0 else None,
    )
    is_one_image = len(reader.chosen.cameras) == 1 and not reader.chosen.vectors and not draft.env
    return source.mapped(as_plain_image) if is_one_image else source
