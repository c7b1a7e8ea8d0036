"""Frames of an MP4 file, by their time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.readers.files import refuse_pointer


class Video:
    """`ticks` has the time of each frame, ascending, in units of `tick` seconds."""

    def __init__(self, path: Path, folder: Path) -> None:
        refuse_pointer(path, folder)
        self._path, self.name = path, path.relative_to(folder).as_posix()
        with self._opened() as (container, stream):
            packets = (one for one in container.demux(stream) if one.pts is not None and not one.is_discard)
            self.ticks = np.sort(np.fromiter((one.pts for one in packets), np.int64))
            self.tick = float(stream.time_base)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        import av

        try:
            # Left to guess, FFmpeg would follow a playlist to other files and hosts.
            with self._path.open("rb") as file, av.open(file, "r", format="mp4") as container:
                if not container.streams.video:
                    raise PeerPLError(f"{self.name} has no video")
                yield container, container.streams.video[0]
        except (av.FFmpegError, OSError) as error:
            raise PeerPLError(f"{self.name} is damaged or unfinished: {error.strerror}") from None

    def _from(self, container: Any, stream: Any, tick: int) -> Iterator[Any]:
        """Frames from one at or before this time. A seek may land late among reordered frames."""
        for start in (tick, int(self.ticks[0])):
            container.seek(start, stream=stream)
            frames = container.decode(stream)
            if (first := next(frames, None)) and first.pts <= tick:
                yield first
                yield from frames
                return

    def frames(self, numbers: Array) -> Iterator[Array]:
        """As RGB. `numbers` ascend."""
        from av.video.reformatter import VideoReformatter

        converter = VideoReformatter()
        with self._opened() as (container, stream):
            decoded = self._from(container, stream, int(self.ticks[numbers[0]]))
            for number in numbers:
                frame = next((one for one in decoded if one.pts >= self.ticks[number]), None)
                if frame is None or frame.pts != self.ticks[number] or frame.is_corrupt:
                    raise PeerPLError(f"frame {number:,} of {self.name} cannot be decoded")
                if len(parts := frame.format.components) == 1 and parts[0].bits > 8:
                    raise PeerPLError(
                        f"{self.name} holds depth or another measurement of {parts[0].bits} bits, and PeerPL "
                        "reads only images of 8 bits; leave it out with --cameras"
                    )
                yield converter.reformat(frame, format="rgb24").to_ndarray()
