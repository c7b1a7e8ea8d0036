"""An observation as a program hands it over, made into the checked array that a network takes."""

from typing import Any

import numpy as np

from peerpl_serve.errors import PeerPLError
from peerpl_serve.fields import Array, fault_in_fields, fault_in_numbers
from peerpl_serve.records import rows_of
from peerpl_serve.spec import Spec


def _in_type(values: Array, dtype: str, what: str) -> Array:
    """Rounded as training's were. A number that the type would change by more than that is refused."""
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        held = values.astype(dtype)
    is_float = held.dtype.kind == "f"
    if (changed := np.isinf(held) if is_float else (held != values) & ~np.isnan(values)).any():
        raise PeerPLError(
            f"{what} holds {values[changed][0]:g}, and the policy was trained on "
            f"{'numbers' if is_float else 'whole numbers'} of the type {dtype}"
        )
    return held


def _check_numbers(batch: Array, spec: Spec) -> None:
    state = spec.state(batch)
    if spec.fields:
        if fault := fault_in_fields(state, spec.fields):
            raise PeerPLError(f"the observation holds {fault}")
    elif fault := fault_in_numbers(state):
        parts = [(part.key, view) for part, view in spec.layout.views(batch)] if spec.layout else []
        pieces = [*zip(spec.names, state.T, strict=False), *parts]
        name = next((f"'s '{name}'" for name, piece in pieces if fault_in_numbers(piece)), "")
        raise PeerPLError(f"the observation{name} holds {fault}")
    if (states := spec.states) and (outside := batch[(batch < states[0]) | (batch > states[-1])]).size:
        raise PeerPLError(
            f"the observation holds the value {outside[0]}, out of the range {states[0]} to {states[-1]}"
        )


def as_batch(observation: Any, spec: Spec) -> tuple[Array, bool]:
    """A checked batch in the type that training had, and whether that was a single observation."""
    try:
        with np.errstate(over="ignore"):  # what overflows is infinite, and is refused by name
            array = np.array(rows_of(observation, spec), order="C")
        if array.dtype.kind in "cmM":
            raise TypeError(f"it has the type {array.dtype}")
        array = array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        shape = spec.layout or spec.shape
        raise PeerPLError(f"the observation is not made of numbers in the shape {shape}: {error}") from None
    single = array.shape == spec.shape
    if not single and (not array.ndim or array.shape[1:] != spec.shape):
        raise PeerPLError(f"an observation of {spec.name} has the shape {spec.shape}, not {array.shape}")
    batch = array[None] if single else array
    _check_numbers(batch, spec)
    batch = _in_type(batch, spec.dtype, "the observation")
    for part, view in spec.layout.views(batch) if spec.layout else ():
        held = _in_type(view, part.dtype, f"the observation's '{part.key}'")
        if held.dtype.kind == "f":
            view[...] = held
    return batch, single
