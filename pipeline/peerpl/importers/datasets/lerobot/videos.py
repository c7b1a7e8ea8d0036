"""Which frames of which video go with the rows of a LeRobot episode."""

import re
from pathlib import Path

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.cameras.video import Video
from peerpl.importers.datasets.lerobot.metadata import Metadata, files_below
from peerpl.importers.draft import Draft


class Recordings:
    """One camera's videos. They are found by looking, as path templates are often wrong."""

    def __init__(self, key: str, files: list[Path], meta: Metadata, draft: Draft) -> None:
        self._key, self._meta, self._draft = key, meta, draft
        pattern = r"chunk-(\d+)/file[-_](\d+)\.mp4$" if meta.is_shared else r"episode_(\d+)\.mp4$"
        self.files = {
            tuple(map(int, match.groups())): path
            for path in files
            if f"/{key}/" in (name := path.relative_to(meta.folder).as_posix())
            and (match := re.search(pattern, name.replace(f"/{key}/", "/")))
        }
        self._videos: dict[Path, Video] = {}
        self._owners: dict[Path, Array] = {}  # the episode that each frame went to

    def _video(self, index: int, numbers: tuple[int, ...]) -> tuple[Path, Video]:
        if (path := self.files.get(numbers)) is None:
            name = "chunk-{:03d}/file-{:03d}" if self._meta.is_shared else "episode_{:06d}"
            raise PeerPLError(
                f"the video {name.format(*numbers)}.mp4 of '{self._key}', for episode {index}, is missing"
            )
        if path not in self._videos:
            self._videos[path] = Video(path, self._meta.folder)
        return path, self._videos[path]

    def _place(self, index: int) -> tuple[tuple[int, ...], float, float]:
        """The numbers of the episode's file, and the seconds at which the episode starts and ends in it."""
        if not self._meta.is_shared:
            return (index,), -np.inf, np.inf
        entry = self._meta.episodes.get(index, {})
        fields = ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
        chunk, file, start, end = (entry.get(f"videos/{self._key}/{field}") for field in fields)
        if chunk is None or file is None or start is None:
            raise PeerPLError(
                f"meta/episodes does not say where episode {index} is in the videos of '{self._key}'"
            )
        return (int(chunk), int(file)), start, np.inf if end is None else end

    def find(self, index: int, times: Array) -> tuple[Video, Array]:
        """The video, and the number of the frame for each row. `times` count from the episode's start.

        An episode with as many frames as rows has one for each, however its timestamps drift. In any other,
        each row takes the frame that its time rounds to.
        """
        numbers, start, end = self._place(index)
        path, video = self._video(index, numbers)
        half, seconds = 0.5 / self._meta.fps, video.ticks * video.tick
        first, last = np.searchsorted(seconds, [start - half, end - half])
        where = (
            f"episode {index} has {len(times):,} rows, and {video.name} has {last - first:,} frames for it"
        )
        frames = np.arange(first, last)
        if len(frames) != len(times):
            wanted = times + (start if self._meta.is_shared else seconds[:1].sum())
            frames = np.searchsorted(seconds, wanted - half)
            if (
                frames.max() >= last
                or (np.diff(frames) <= 0).any()
                or (seconds[frames] > wanted + half).any()
            ):
                raise PeerPLError(where)
            if np.isfinite(end) or not self._meta.is_shared:
                self._draft.warn_once("its timestamp", f"{where}; each row takes the frame at its timestamp")
        elif np.abs(times - times[0] - (seconds[frames] - seconds[first])).max() > half:
            self._draft.warn_once(
                "drift",
                f"the timestamps of episode {index} drift from those of {video.name}; "
                "its rows take the frames in order",
            )
        if self._meta.is_shared:
            owners = self._owners.setdefault(path, np.full(len(seconds), -1))
            if (other := owners[frames].max()) >= 0:
                raise PeerPLError(
                    f"meta/episodes gives episodes {other} and {index} the same frames of {video.name}"
                )
            owners[frames] = index
        return video, frames


def recordings(meta: Metadata, draft: Draft) -> dict[str, Recordings]:
    """For each camera that is declared as video."""
    files = files_below(meta.folder / "videos", "*.mp4")
    keys = [key for key, feature in meta.features.items() if feature.get("dtype") == "video"]
    return {key: Recordings(key, files, meta, draft) for key in keys}
