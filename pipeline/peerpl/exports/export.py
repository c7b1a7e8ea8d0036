"""The `export` stage."""

from pathlib import Path
from typing import Literal

from peerpl.errors import PeerPLError
from peerpl.runtime.extras import require_extra
from peerpl.runtime.files import StrPath
from peerpl.runtime.formats import require_kind
from peerpl.runtime.outputs import claim
from peerpl.runtime.own_files import OutputKind

Target = Literal["onnx", "sb3", "minari"]


def export(file: StrPath, out: StrPath, *, to: Target, soft: bool = False, force: bool = False) -> Path:
    """Write a checkpoint as an ONNX model or an SB3 zip, or demonstrations as a Minari dataset's folder.

    A model acts in the checkpoint's mode. With `soft`, an SB3 zip samples even where that is greedy, as
    further training needs. A model is run before it is written, and must do what the checkpoint does.
    """
    file, out = Path(file), Path(out)
    if to not in ("onnx", "sb3", "minari"):
        raise PeerPLError(f"to should be onnx, sb3 or minari (got {to!r:.40})")
    if soft and to != "sb3":
        raise PeerPLError("--soft is for --to sb3")
    require_kind(file, "demonstrations" if to == "minari" else "checkpoint")
    if to == "minari":
        require_extra("minari", "minari")
        from peerpl.exports.minari_dataset import write_minari

        write_minari(file, out, force=force)
        return out
    if to == "onnx":
        require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    kind: OutputKind = "ONNX export" if to == "onnx" else "SB3 export"
    with claim([(out, kind)], [file], force=force, size=file.stat().st_size):
        if to == "onnx":
            from peerpl.exports.onnx_model import write_onnx

            write_onnx(file, out)
        else:
            from peerpl.exports.sb3_model import write_sb3

            write_sb3(file, out, soft=soft)
    return out
