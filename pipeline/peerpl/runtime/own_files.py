"""Recognising each kind of file that PeerPL writes, by its content."""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Literal

OutputKind = Literal[
    "demonstration file", "checkpoint", "learning curve", "scores", "video", "ONNX export", "SB3 export",
    "report page", "audit page", "comparison page", "report metrics", "report records", "comparison metrics",
    "train-rl metrics", "cotrain metrics", "tie-breaking table", "study index", "trial", "fitted arrays",
    "curation list", "held-out scores", "headline figures", "ranked scores", "features",
    "unedited schema", "promotion",
]  # fmt: skip
DEMOS_FORMAT = "peerpl-demonstrations"
MARK = "Written by PeerPL"  # the comment of a video or a zip
FEATURES_MARK = b"PeerPL features\n"  # which float32 numbers follow
_WINDOW = 2**16
_MOST_BYTES = 64 * 2**20
_CURVE_COLUMNS = rb"step,(return,entropy|loss,return|xi,loss(,\w+)*)\n"


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_WINDOW)


def _ends(path: Path, size: int = _WINDOW) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return _head(path) + file.read()


def _is_demos(path: Path) -> bool:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        return file.attrs.get("format") in (DEMOS_FORMAT, DEMOS_FORMAT.encode())


def _is_sb3_export(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return archive.comment == MARK.encode()


def _document(path: Path) -> object:
    return json.loads(path.read_bytes()) if path.stat().st_size <= _MOST_BYTES else None


def _has_keys(*keys: str) -> Callable[[Path], bool]:
    return lambda path: isinstance(found := _document(path), dict) and found.keys() >= set(keys)


def _rows_have(*keys: str) -> Callable[[Path], bool]:
    return lambda path: isinstance(rows := _document(path), list) and all(r.keys() >= set(keys) for r in rows)


def _is_report_metrics(path: Path) -> bool:
    """Sections, which hold the recorded return and figures for each action mode."""

    def is_figure(name: str, value: object) -> bool:
        shapes = ({"bc", "best", "best_xi"}, {"sampled", "greedy"})
        return name == "recorded" or (isinstance(value, dict) and set(value) in shapes)

    found = _document(path)
    return isinstance(found, dict) and all(is_figure(*item) for one in found.values() for item in one.items())


def with_checksum(text: bytes) -> bytes:
    """YAML that a person may edit, after which it is theirs and no output replaces it."""
    return b"%s\n# %s (%08x)\n" % (text, MARK.encode(), zlib.crc32(text))


def _is_unedited(path: Path) -> bool:
    whole = path.read_bytes() if path.stat().st_size <= _MOST_BYTES else b""
    return whole == with_checksum(whole.rpartition(b"\n# ")[0])


def _titled(title: str) -> Callable[[Path], bool]:
    return lambda path: f"<title>PeerPL {title}</title>".encode() in _head(path)


_TESTS: dict[OutputKind, Callable[[Path], object]] = {
    "demonstration file": _is_demos,
    "checkpoint": lambda path: _head(path).startswith(b'{"__metadata__":{"peerpl":', 8),
    "learning curve": lambda path: re.match(_CURVE_COLUMNS, _head(path)),
    "scores": _has_keys("kind", "sampled", "greedy", "policy_sha256"),
    "video": lambda path: MARK.encode() in _ends(path),
    "ONNX export": lambda path: b"\n\npeerpl_env\x12" in _ends(path, _MOST_BYTES),
    "SB3 export": _is_sb3_export,
    "report page": _titled("report"),
    "audit page": _titled("audit"),
    "comparison page": _titled("comparison"),
    "report metrics": _is_report_metrics,
    "report records": _rows_have("section", "policy", "mode", "xi"),
    "comparison metrics": _has_keys("verdict", "selected", "greedy_bc"),
    "train-rl metrics": _has_keys("algo", "reward", "r_avg", "n_epi"),
    "cotrain metrics": _has_keys("env", "method", "steps", "a", "b"),
    "tie-breaking table": _rows_have("correct", "tie", "incorrect", "baseline"),
    "curation list": _has_keys("dropped", "trimmed", "kept_episodes"),
    "held-out scores": _has_keys("by_episode", "by_dimension"),
    "headline figures": lambda path: (
        _has_keys("score", "reading")(path)
        or _has_keys("score", "score_low")(path)
        or _has_keys("score", "repeat")(path)
    ),
    "ranked scores": _rows_have("rank", "score"),
    "promotion": _has_keys("promoted", "gates", "served_sha256"),
    "study index": _has_keys("stage", "runs"),
    "fitted arrays": lambda path: _head(path).startswith(b'{"__metadata__":{"peerpl_fitted":', 8),
    "features": lambda path: _head(path).startswith(FEATURES_MARK),
    "unedited schema": _is_unedited,
    "trial": lambda path: _has_keys("picks")(path) or _has_keys("checkpoints")(path),
}


def is_own(path: Path, kind: OutputKind) -> bool:
    """A file that cannot be read cannot be shown to be ours."""
    try:
        return bool(_TESTS[kind](path))
    except (OSError, ValueError, AttributeError, RuntimeError, zipfile.BadZipFile):
        return False
