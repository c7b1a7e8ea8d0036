"""Writing frames as a GIF or an MP4."""

import importlib.util
import itertools
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from PIL import Image

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.runtime.files import replacing
from peerpl.runtime.own_files import MARK
from peerpl.runtime.records import given

MAX_GIF_FRAMES = 2000  # Pillow holds all of a GIF's frames in memory


def check_video(path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix not in (".gif", ".mp4"):
        raise PeerPLError(f"the video {path} should end in .gif or .mp4")
    if suffix == ".mp4" and importlib.util.find_spec("imageio_ffmpeg") is None:
        raise PeerPLError("an MP4 needs the 'video' extra (pip install imageio-ffmpeg); a .gif needs nothing")


def write_video(path: Path, frames: Iterator[Array], frames_per_second: float) -> None:
    write = _write_gif if path.suffix.lower() == ".gif" else _write_mp4
    with replacing(path) as temporary:
        write(temporary, next(frames), frames, frames_per_second)


def _write_gif(path: Path, first: Array, rest: Iterator[Array], frames_per_second: float) -> None:
    def paletted(frame: Array) -> Image.Image:
        return Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE)

    kept, stride = [paletted(first)], 1
    for number, frame in enumerate(rest, 1):
        if number == MAX_GIF_FRAMES * stride:  # so a long episode is shown whole, with fewer frames a second
            kept, stride = kept[::2], 2 * stride
        if number % stride == 0:
            kept.append(paletted(frame))
    # Browsers slow a GIF down if its frames last less than 20 ms.
    milliseconds = max(20, round(1000 * stride / frames_per_second, -1))
    kept[0].save(
        path, "GIF", save_all=True, append_images=kept[1:], duration=milliseconds, loop=0, comment=MARK
    )


def _write_mp4(path: Path, first: Array, rest: Iterator[Array], frames_per_second: float) -> None:
    import imageio_ffmpeg

    height, width, _ = first.shape
    command = [
        imageio_ffmpeg.get_ffmpeg_exe(),
        *f"-v error -xerror -f rawvideo -pix_fmt rgb24 -s {width}x{height}".split(),
        *("-r", str(frames_per_second), "-i", "-"),
        *f"-vf scale={width + width % 2}:{height + height % 2} -c:v libx264 -pix_fmt yuv420p -crf 25".split(),
        *("-metadata", f"comment={MARK}", "-f", "mp4", str(path.absolute())),
    ]
    # imageio's own writer ignores how FFmpeg ends, so a full disk would give half a video and no error.
    pipe, log = subprocess.PIPE, path.with_name("log")
    with (
        log.open("wb") as errors,
        suppress(BrokenPipeError),
        subprocess.Popen(command, stdin=pipe, stderr=errors, restore_signals=False) as encoder,
    ):
        given(encoder.stdin).writelines(frame.tobytes() for frame in itertools.chain([first], rest))
    if status := encoder.wait():
        raise OSError(f"FFmpeg ended with status {status}. {log.read_text(errors='replace')[-200:]}")
