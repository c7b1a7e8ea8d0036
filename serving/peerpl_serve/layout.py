"""A dictionary of vectors and images, as the one row that files and networks hold."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, Literal, Protocol, TypeVar

import numpy as np

from peerpl_serve.cameras import Camera, is_image_sized
from peerpl_serve.errors import PeerPLError
from peerpl_serve.fields import Array


class Entry(Protocol):
    """One key's value. `resized_from` is the shape that a camera recorded, if an import resized it."""

    @property
    def key(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def resized_from(self) -> tuple[int, ...] | None: ...


EntryT = TypeVar("EntryT", bound=Entry)


def _frames(array: Array, part: Entry) -> Array:
    """At the stored size, if they show what the recorded ones did."""
    if array.dtype != np.uint8 and (array.dtype.kind not in "iu" or (array >> 8).any()):
        raise PeerPLError(f"the observation's '{part.key}' must hold integers from 0 to 255, as uint8 does")
    given, recorded = array.shape[-len(part.shape) :], part.resized_from or part.shape
    if given == part.shape or len(given) < len(part.shape):
        return array
    camera = Camera.of(part.key, part.shape, 0)
    if given == recorded or camera.can_shrink(
        Camera.of(part.key, given, 0), Camera.of(part.key, recorded, 0)
    ):
        return camera.fitted(array.astype(np.uint8, copy=False), given)
    raise PeerPLError(
        f"the observation's '{part.key}' has the shape {array.shape}, and its camera recorded {recorded}; "
        "a frame of another size must have the same proportions and channels, and be no smaller than "
        f"{part.shape}"
    )


def _entry(values: Mapping[str, Any], part: Entry) -> Array:
    found: Any = values
    try:
        for name in [part.key] if part.key in values else part.key.split("/"):
            found = found[name]
    except (KeyError, TypeError, IndexError):
        offered = ", ".join(f"'{key}'" for key in list(values)[:8]) if isinstance(values, Mapping) else ""
        raise PeerPLError(f"the observation has no key '{part.key}'; it has {offered or 'none'}") from None
    return _frames(np.asarray(found), part) if is_image_sized(part.shape) else np.asarray(found)


class Layout(Generic[EntryT]):
    """Without images, the row is the parts, flattened, in order.

    With them it is bytes: the other parts in that form as float32, which is called the state, and then each
    camera's frame. The keys of nested dictionaries are joined by a slash.
    """

    def __init__(self, parts: Sequence[EntryT]) -> None:
        self.parts = parts

    @cached_property
    def vectors(self) -> tuple[EntryT, ...]:
        return tuple(part for part in self.parts if not is_image_sized(part.shape))

    @cached_property
    def state_size(self) -> int:
        return sum(math.prod(part.shape) for part in self.vectors)

    @cached_property
    def cameras(self) -> tuple[Camera, ...]:
        found: list[Camera] = []
        for part in self.parts:
            if is_image_sized(part.shape):
                found.append(
                    Camera.of(part.key, part.shape, found[-1].stop if found else 4 * self.state_size)
                )
        return tuple(found)

    @property
    def shape(self) -> tuple[int, ...]:
        return (cameras[-1].stop if (cameras := self.cameras) else self.state_size,)

    @property
    def dtype(self) -> Literal["uint8", "float32", "float64"]:
        if self.cameras:
            return "uint8"
        return "float32" if all(np.can_cast(part.dtype, "float32") for part in self.parts) else "float64"

    def state(self, rows: Array) -> Array:
        """A (..., state_size) view of the rows."""
        return rows[..., : 4 * self.state_size].view(np.float32) if self.cameras else rows

    def join(self, values: Mapping[str, Any]) -> Array:
        """The row for one dictionary, or the rows for a dictionary of batches."""
        arrays = {part.key: _entry(values, part) for part in self.parts}
        first = arrays[self.parts[0].key]
        batch = first.shape[: first.ndim - len(self.parts[0].shape)]
        rows = np.empty((*batch, *self.shape), self.dtype)
        for part, view in self.views(rows):
            if (array := arrays[part.key]).shape != view.shape:
                why = f", as '{self.parts[0].key}' is a batch" if batch and array is not first else ""
                raise PeerPLError(
                    f"the observation's '{part.key}' has the shape {array.shape}, not {view.shape}{why}"
                )
            view[...] = array
        return rows

    def split(self, rows: Array) -> dict[str, Array]:
        """The inverse of `join`, with a key for each part."""
        return {part.key: view.astype(part.dtype) for part, view in self.views(rows)}

    def entry(self, rows: Array, key: str) -> Array:
        """A view of one part."""
        return next(view for part, view in self.views(rows) if part.key == key)

    def views(self, rows: Array) -> Iterator[tuple[EntryT, Array]]:
        state, cameras, end = self.state(rows), iter(self.cameras), 0
        for part in self.parts:
            if is_image_sized(part.shape):
                view = next(cameras).as_given(rows)
            else:
                view = state[..., end : (end := end + math.prod(part.shape))]
            yield part, view.reshape((*rows.shape[:-1], *part.shape))

    def __str__(self) -> str:
        return f"Dict({', '.join(f'{part.key}: {part.shape}' for part in self.parts)})"
