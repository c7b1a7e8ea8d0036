"""HDF5 files with a group for each episode, whose observations have keys: robomimic, ManiSkill and ALOHA."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.batches import RawEpisode, steps_of
from peerpl.importers.cameras.frames import rows_of
from peerpl.importers.cameras.images import is_encoded, picture
from peerpl.importers.datasets.outcomes import Outcomes
from peerpl.importers.datasets.parts import observed, stacked
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import listing
from peerpl.importers.infer.parts import Offer, choose, is_colour
from peerpl.importers.readers.hdf5 import dataset_at, leaves, open_file
from peerpl.importers.source import Entry
from peerpl_serve.cameras import is_image_sized


@dataclass(frozen=True, kw_only=True)
class GroupLayout:
    """What a format calls the parts of an episode, and which of them are read unless the user chooses.

    Attributes:
        seen: a group of keys, or one array.
        after: the same after each step, if the format has that.
        vectors: whether a key of the observations is a usual one.
        cameras: whether colour images are read beside the vectors.
    """

    seen: str
    after: str | None = None
    actions: tuple[str, ...] = ("actions",)
    vectors: Callable[[str], object] = lambda _: True
    cameras: bool = True


def _is_compressed(leaf: h5py.Dataset) -> bool:
    """Whether each row is an image file, perhaps with zeros after it."""
    holds_bytes = (leaf.ndim, leaf.dtype) == (2, np.uint8) or (leaf.ndim == 1 and leaf.dtype.kind in "OS")
    return bool(holds_bytes and len(leaf) and is_encoded(dataset_at(leaf.file, leaf.name)[0]))


def _frames(path: Path, keys: Sequence[str], rows: range) -> Iterator[Array]:
    """Those of the first key, and then the last of any other. The file is open only meanwhile."""
    with open_file(path) as file:
        first, *others = (dataset_at(file, key) for key in keys)
        is_compressed, steps = _is_compressed(first), len(first)
        finals = [other[-1] for other in others] if rows.stop > steps else []
        for frame in itertools.chain(rows_of(first, range(rows.start, min(rows.stop, steps))), finals):
            if is_compressed and not is_encoded(frame):
                raise PeerPLError(f"a row of {first.name} is no JPEG or PNG file")
            # These recorders compress with OpenCV, which has the channels the other way round.
            yield np.atleast_3d(picture(bytes(frame)))[..., ::-1] if is_compressed else frame


class GroupReader:
    """Reads episodes that are laid out as `first` is."""

    def __init__(self, first: h5py.Group, layout: GroupLayout, draft: Draft) -> None:
        self._layout, self._draft = layout, draft
        found = {key: leaf for key, leaf in leaves(first).items() if leaf.shape is not None}
        self._prefix = "" if layout.seen in found else f"{layout.seen}/"
        offered = {
            key.removeprefix(self._prefix): leaf
            for key, leaf in found.items()
            if leaf.ndim and key.partition("/")[0] == layout.seen
        }
        self.chosen = choose(*self._offers(offered), draft)
        others = [key for key in found if key.partition("/")[0] not in (layout.seen, layout.after)]
        usual = [key for key in layout.actions if key in others]
        if not usual and not draft.config.actions:
            raise PeerPLError(
                f"it has no '{layout.actions[0]}'; name their keys with --actions. It has: {listing(others)}"
            )
        self._outcomes = outcomes = Outcomes([*others, *first.attrs], draft, actions=usual)
        outcomes.report([*offered, *others], self.chosen.roles())
        self.acted = [Entry(key, dataset_at(first, key).shape[1:]) for key in outcomes.roles["actions"]]

    def _offers(self, offered: dict[str, h5py.Dataset]) -> tuple[Offer, Offer]:
        shapes = {key: None if _is_compressed(leaf) else leaf.shape[1:] for key, leaf in offered.items()}
        images = [key for key, shape in shapes.items() if shape is None or is_image_sized(shape)]
        vectors = [key for key in offered if key not in images]
        usual = [key for key in vectors if offered[key].ndim <= 2 and self._layout.vectors(key)]
        colours = [key for key in images if is_colour(key, shapes[key])]
        camera_names = (colours if self._layout.cameras else []) if usual else colours or images
        return Offer(vectors, usual), Offer(images, camera_names)

    def read(self, group: h5py.Group, where: str) -> RawEpisode:
        draft, chosen, after = self._draft, self.chosen, self._layout.after
        later = leaves(group[after]) if after and isinstance(group.get(after), h5py.Group) else {}
        has_final = all(name in later for own in chosen.roles().values() for name in own)

        def datasets(name: str) -> list[h5py.Dataset]:
            return [
                dataset_at(group, key) for key in (self._prefix + name, f"{after}/{name}")[: 1 + has_final]
            ]

        def vector(name: str) -> Array:
            whole, *others = datasets(name)
            return np.concatenate([whole[()], *(other[-1:] for other in others)])

        def frames(name: str) -> tuple[range, Callable[[range], Iterator[Array]]]:
            own = datasets(name)
            read = partial(_frames, Path(group.file.filename), [one.name for one in own])
            return range(len(own[0]) + has_final), read

        def value(key: str) -> Any:
            if (
                key not in group
                and key not in group.attrs
                and [key] != self._outcomes.roles.get("demonstrator")
            ):
                raise PeerPLError(f"{where} has no '{key}', as the first episode has")
            return dataset_at(group, key)[()] if key in group else group.attrs.get(key)

        parts = observed(chosen, vector, frames, where, draft)
        if not self._prefix and chosen.vectors:
            parts["observations"] = parts["observations"][self._layout.seen]
        keys = self._outcomes.roles["actions"]
        actions = stacked([dataset_at(group, key)[()] for key in keys], keys, where)
        return RawEpisode(
            **parts,
            **self._outcomes.of(value, len(actions), where),
            actions=actions,
            name=group.name.rpartition("/")[2],
            place=steps_of(where),
        )
