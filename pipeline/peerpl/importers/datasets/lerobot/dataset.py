"""LeRobot's datasets of versions 2.0, 2.1 and 3.0, read without the library."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from peerpl.envs.names import MAX_NAME_LENGTH, Names
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.batches import RawEpisode, steps_of
from peerpl.importers.cameras.video import Video
from peerpl.importers.columns.arrays import cells_of
from peerpl.importers.datasets.lerobot.metadata import Metadata, not_whole
from peerpl.importers.datasets.lerobot.rows import Rows, holds_images, holds_numbers, schema_of
from peerpl.importers.datasets.lerobot.videos import Recordings, recordings
from peerpl.importers.datasets.outcomes import KEY_SETTINGS, Outcomes
from peerpl.importers.datasets.parts import observed, stacked
from peerpl.importers.draft import Draft
from peerpl.importers.infer.parts import Chosen, Offer, choose, is_colour
from peerpl.importers.source import Entry, Source
from peerpl.runtime.extras import require_extra
from peerpl_serve.cameras import is_image_sized

_BOOKKEEPING = ("episode_index", "frame_index", "index", "timestamp", "task_index")


def _chosen(
    meta: Metadata, schema: Any, images: list[str], videos: dict[str, Recordings], draft: Draft
) -> Chosen:
    vectors = [field.name for field in schema if holds_numbers(field.type)]
    seen = [key for key in vectors if key.startswith("observation") or key in ("state", "states")]
    colours = [key for key in (*images, *videos) if is_colour(key, None) and not meta.is_depth(key)]
    absent = [key for key, own in videos.items() if not own.files]
    chosen = choose(
        Offer(vectors, [key for key in seen if not is_image_sized(meta.shape(key))]),
        Offer([*images, *videos], [key for key in colours if key not in absent]),
        draft,
    )
    if asked := [key for key in chosen.cameras.values() if key in absent]:
        raise PeerPLError(f"meta/info.json declares the camera '{asked[0]}', and videos/ has no files for it")
    if not (draft.config.cameras or draft.config.observations or draft.env):
        declared = (key for key in meta.features if key.startswith("observation") and key not in videos)
        is_blind = not chosen.cameras and any(key in colours for key in absent)
        for key in (*absent, *(key for key in declared if key not in schema.names)):
            fault = f"meta/info.json declares '{key}', and no file holds it"
            if key in absent and key in colours and (is_blind or meta.was_recorded(key)):
                raise PeerPLError(f"{fault}. Get the whole dataset, or say with --cameras which to read")
            draft.warn(f"{fault}, so it is not read")
    return chosen


class _Dataset:
    def __init__(self, folder: Path, draft: Draft) -> None:
        self.meta, self._draft = (meta := Metadata(folder, draft)), draft
        schema = schema_of(meta)
        images = [field.name for field in schema if holds_images(field.type)]
        videos = {key: own for key, own in recordings(meta, draft).items() if key not in images}
        if "episode_index" not in schema.names:
            raise PeerPLError("its Parquet files have no column episode_index")
        self.chosen = _chosen(meta, schema, images, videos, draft)
        listed = [key for key in next(iter(meta.episodes.values()), ()) if key not in schema.names]
        self._tasks = meta.tasks() if "task_index" in schema.names else {}
        told = ["task"] * ("task_index" in schema.names)
        keys = list(dict.fromkeys([*schema.names, *(key for key in listed if "/" not in key), *told]))
        self.outcomes = outcomes = Outcomes(keys, draft)
        outcomes.report(
            [key for key in (*schema.names, *videos) if key not in _BOOKKEEPING], self.chosen.roles()
        )
        cameras = self.chosen.cameras.values()
        self._videos = {key: videos[key] for key in cameras if key in videos}
        if self._videos:
            require_extra("lerobot", "av")
        measured = [
            *self.chosen.vectors.values(),
            *outcomes.roles["actions"],
            *outcomes.roles.get("rewards", ()),
        ]
        others = [field for field in schema if field.name in (*outcomes.keys, *_BOOKKEEPING)]
        self.rows = Rows(
            meta,
            numbers=[*measured, *(field.name for field in others if holds_numbers(field.type))],
            images=[key for key in cameras if key in images],
            words=[
                field.name for field in others if not holds_numbers(field.type) and field.name not in measured
            ],
            draft=draft,
        )
        self._frames: dict[int, dict[str, tuple[Video, Array]]] = {}
        self._find_episodes()
        for key in measured if self._frames else ():
            meta.check_shape(key, self.rows.columns[key].shape[1:])

    def _find_episodes(self) -> None:
        """Every fault shows here, before a frame is decoded."""
        meta, draft, first = self.meta, self._draft, 0
        for index in sorted({*meta.episodes, *self.rows.episodes}):
            try:
                if index not in self.rows.episodes:
                    raise PeerPLError(
                        f"meta/episodes lists episode {index}, and no file in data/ has its rows"
                    )
                rows = self.rows.rows_of(index)
                self._check_entry(index, first, first + len(rows))
                first += len(rows)
                self._check_gaps(index, rows)
                times = self._column("timestamp", rows, np.arange(len(rows)) / meta.fps)
                self._frames[index] = {key: own.find(index, times) for key, own in self._videos.items()}
            except PeerPLError as error:
                not_whole(str(error), draft)
        meta.check_totals(len(self.rows.episodes), first)

    def _check_entry(self, index: int, first: int, last: int) -> None:
        if (entry := self.meta.episodes.get(index)) is None:
            fault = f"meta/episodes does not list episode {index}"
            is_counted = self.meta.info.get("total_episodes") == len(self.rows.episodes)
            if self.meta.episodes and not is_counted:
                raise PeerPLError(f"{fault}, and total_episodes does not count it, as if it had been deleted")
            self._draft.warn_once("does not list", f"{fault}, which is read")
            return
        start, stop = entry.get("dataset_from_index", first), entry.get("dataset_to_index", last)
        if (length := entry.get("length", last - first)) != last - first:
            fault = f"meta/episodes gives episode {index} the length {length!r}, not {last - first:,}"
        elif stop - start != length or (start != first and not self._draft.left_out):
            fault = f"meta/episodes has episode {index} in rows {start} to {stop}, not {first} to {last}"
        else:
            return
        self._draft.warn_once("by episode_index", f"{fault}; rows are grouped by episode_index")

    def _check_gaps(self, index: int, rows: Array) -> None:
        """The rows on both sides of a gap would make a false transition."""
        if len(stretches := self.rows.stretches(rows)) == 1:
            return
        if self._draft.config.drop_missing != "rows":
            raise PeerPLError(
                f"episode {index} skips frames after its row {stretches[0].stop - 1}; "
                "--drop-missing rows cuts it there"
            )
        self._draft.decide("episodes are cut where they skip frames")

    def _column(self, key: str, rows: Array, otherwise: Array) -> Array:
        return self.rows.read(key, rows).ravel() if key in self.rows.columns else otherwise

    def _values(self, index: int, rows: Array, key: str) -> Any:
        """From a column, or else from the episode's entry in meta. `task` is the text of `task_index`."""
        if key in self.rows.columns:
            return self.rows.read(key, rows)
        if key == "task" and "task_index" in self.rows.columns:
            return cells_of(
                [self._tasks.get(own, own) for own in self._column("task_index", rows, rows).tolist()]
            )
        return self.meta.episodes.get(index, {}).get(key)

    def _episode(self, index: int, whole: Array, stretch: slice) -> RawEpisode:
        rows, where, actions = whole[stretch], f"episode {index}", self.outcomes.roles["actions"]

        def frames(key: str) -> tuple[range, Callable[[range], Iterator[Array]]]:
            def read(steps: range) -> Iterator[Array]:
                if key not in self._videos:
                    return self.rows.frames(key, rows[steps])
                video, numbers = self._frames[index][key]
                return video.frames(numbers[stretch][steps])

            return range(len(rows)), read

        def vector(key: str) -> Array:
            values = self.rows.read(key, rows)
            return values[:, None] if values.ndim == 1 else values  # LeRobot declares these as (1,)

        return RawEpisode(
            **observed(self.chosen, vector, frames, where, self._draft),
            actions=stacked([self.rows.read(key, rows) for key in actions], actions, where),
            **self.outcomes.of(partial(self._values, index, rows), len(rows), where),
            name=f"episode_{index}",
            episode_index=index,
            place=lambda step: steps_of(where)(stretch.start + step),
        )

    def episodes(self) -> Iterator[RawEpisode]:
        for index in self._frames:
            rows = self.rows.rows_of(index)
            yield from (self._episode(index, rows, stretch) for stretch in self.rows.stretches(rows))
            for key, name in self.chosen.cameras.items():
                part = self._draft.frame_converters[key].part
                self.meta.check_shape(name, part.resized_from or part.shape)

    def names(self, keys: list[str]) -> tuple[str, ...]:
        """Of the entries of these features, if they tell all of them apart."""
        sizes = {key: math.prod(self.rows.columns[key].shape[1:]) for key in keys if key in self.rows.columns}
        names = [name[:MAX_NAME_LENGTH] for key, size in sizes.items() for name in self.meta.names(key, size)]
        return tuple(names) if len(set(names)) == sum(sizes.values()) > 1 else ()


def read_lerobot(folder: Path, draft: Draft) -> Source:
    dataset = _Dataset(folder, draft)
    actions, columns = dataset.outcomes.roles["actions"], dataset.rows.columns
    return Source(
        format=f"LeRobot {dataset.meta.version}",
        episodes=dataset.episodes,
        settings=(*KEY_SETTINGS, "partial"),
        continuous=all(key in columns and columns[key].dtype.kind == "f" for key in actions) or None,
        names=Names(
            observations=dataset.names(list(dataset.chosen.vectors.values())), actions=dataset.names(actions)
        ),
        acted=[Entry(key, columns[key].shape[1:]) for key in actions if key in columns],
        teleoperated=True,
        fps=dataset.meta.fps,
    )
