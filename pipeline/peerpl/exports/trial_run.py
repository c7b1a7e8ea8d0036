"""What a checkpoint does at some made-up observations, which its export must do too before it is written."""

import numpy as np
import torch

from peerpl.envs.actions import ActionCoding
from peerpl.envs.masks import MASK_KEY, flags_of, mask_part, mask_size
from peerpl.envs.spaces import ActionSpace, Array, BoxSpace, DictSpace, DiscreteSpace, are_choices, is_mixed
from peerpl.errors import PeerPLError
from peerpl.objectives.exploration import EpsilonGreedy
from peerpl.policies.actor import Actor, outputs_of
from peerpl.policies.checkpoint import Checkpoint
from peerpl.policies.header import Header
from peerpl.policies.heads import ContinuousHead
from peerpl.policies.memory import chunks_of

_VECTORS, _IMAGES, _MOST_VALUES, _NUDGES = 256, 4, 2**22, 4


def _usual(header: Header, parts: list[BoxSpace]) -> tuple[Array, Array]:
    """The centre and the spread of each number outside the images."""
    if scale := header.architecture.standardisation:
        return np.array(scale.mean), np.array(scale.std)
    ends = (
        np.transpose(header.ranges)
        if header.ranges
        else np.hstack([np.reshape(part.limits(), (2, -1)) for part in parts])
    )
    low, high = np.where((np.abs(ends) < 1e6).all(axis=0) | bool(header.ranges), ends, [[-2], [2]])
    return (low + high) / 2, (high - low) / 4


def _within(values: Array, part: BoxSpace) -> Array:
    """As the environment could give them."""
    values = np.clip(values.reshape(-1, *part.shape), *part.limits())
    if part.dtype.startswith("float"):
        return values.astype(part.dtype)
    least, most = (0, 1) if part.dtype == "bool" else (np.iinfo(part.dtype).min, np.iinfo(part.dtype).max)
    return values.round().clip(least, most).astype(part.dtype)


def _observations(header: Header, count: int, rng: np.random.Generator) -> Array:
    """With listed, unseen and missing values in the fields that have those."""
    rows = _numbers(header, count, rng)
    for field, column in zip(header.env.fields, header.env.state(rows).T, strict=False):
        if field.values:
            column[:] = rng.integers(len(field.values) + 1, size=count)
            column[1::9] = len(field.values)
        elif field.type == "flag":
            column[:] = rng.integers(2, size=count)
        if field.may_be_missing:
            column[rng.random(count) < 0.2] = np.nan
    return rows


def _numbers(header: Header, count: int, rng: np.random.Generator) -> Array:
    env, space = header.env, header.env.observation_space
    if isinstance(space, DiscreteSpace):
        return space.start + rng.permutation(max(count, space.n))[:count] % space.n
    if not isinstance(space, DictSpace):
        centre, spread = _usual(header, [space])
        return _within(rng.normal(centre, spread, (count, len(centre))), space)
    frames = (part for part in space.parts if part not in space.vectors)
    keyed: dict[str, Array] = {
        part.key: rng.integers(0, 256, (count, *part.shape), np.uint8) for part in frames
    }
    if space.vectors:
        state = rng.normal(*_usual(header, list(space.vectors)), (count, env.state_size))
        pieces = np.split(state, np.cumsum([np.prod(part.shape, dtype=int) for part in space.vectors]), 1)
        keyed |= {part.key: _within(own, part) for part, own in zip(space.vectors, pieces, strict=False)}
    return space.join(keyed)


def _masks(space: ActionSpace, count: int, rng: np.random.Generator) -> Array:
    coding = ActionCoding(space)
    one_each = flags_of(coding.actions(rng.integers(coding.sizes, size=(count, len(coding.sizes)))), space)
    return np.asarray(one_each | (rng.random((count, mask_size(space))) < 0.5))


class TrialRun:
    """`tolerance` is how far rounding may move a probability, or an action in units of its spread.

    Attributes:
        rows: a batch, with any history, as files hold them.
        observations: the same as the environment gives them. Dictionaries have one level.
        draws: the uniform noise that `check_actions` takes an export to have sampled with.
        masks: of the legal actions, if the export is to be `masked`.
        spread: the most by which two outputs differ at one observation.
    """

    def __init__(self, checkpoint: Checkpoint, tolerance: float, *, masked: bool = False) -> None:
        header, self._actor, self._tolerance = checkpoint.header, Actor.of(checkpoint), tolerance
        self._rng, head, history = np.random.default_rng(0), self._actor.head, self._actor.history
        env, space = header.env, header.env.observation_space
        widest = max(history * header.architecture.features(env), head.chunk * head.width)
        count = _IMAGES if env.has_images else min(_VECTORS, max(2, _MOST_VALUES // widest))
        rows = _observations(header, count * history, self._rng).reshape(count, history, *space.shape)
        self.masks = _masks(head.space, count, self._rng) if masked else None
        if masked and mask_part(env) and isinstance(space, DictSpace):
            space.entry(rows, MASK_KEY)[:, -1] = self.masks
        self.rows = rows = rows if history > 1 else rows[:, 0]
        self.observations = space.split(rows) if isinstance(space, DictSpace) else rows
        self.draws = self._rng.random((count, head.chunk * head.dimensions), np.float32)
        outputs = outputs_of(checkpoint.network, rows, checkpoint.network.device)
        self.spread = float((outputs.amax(dim=1) - outputs.amin(dim=1)).max())
        self._outputs = head.restricted(outputs, self.masks)
        self._has_jumps = isinstance(header.architecture.exploration, EpsilonGreedy)

    def _chunks(self, *, sampled: bool) -> tuple[Array, Array]:
        """Its actions, and which of them are too near a tie to expect another runtime to round alike."""
        draws, head = self.draws.astype(float) if sampled else None, self._actor.head
        chunks = chunks_of(self._actor, self._outputs, draws)
        is_tied = np.zeros(chunks.shape, bool)
        if head.coding or chunks.dtype.kind != "f" or head.space.levels:
            nudges = self._tolerance * self._rng.normal(size=(_NUDGES, *self._outputs.shape))
            for nudge in (*nudges, *-nudges):
                moved = chunks_of(self._actor, self._outputs + torch.from_numpy(nudge), draws) != chunks
                if is_mixed(head.space) and not head.coding:  # the numbers go with the choices
                    moved = moved[..., are_choices(head.space).reshape(head.space.shape)].any(axis=-1)
                    moved = moved.reshape(*moved.shape, *[1] * len(head.space.shape))
                is_tied |= moved
        return chunks, is_tied

    def _require(
        self, what: str, found: Array, expected: Array, allowed: Array | float, exempt: Array
    ) -> None:
        found = found.reshape(expected.shape).astype(float)
        if (wrong := ~((np.abs(found - expected) <= allowed) | exempt)).any():
            raise PeerPLError(
                f"the export's {what} differ from the checkpoint's at "
                f"{wrong.reshape(len(wrong), -1).any(axis=1).sum()} of {len(wrong)} trial observations "
                f"({found[wrong][0]:.6g} for {expected[wrong][0]:.6g}), so nothing was written"
            )

    def check_actions(self, found: Array, *, sampled: bool, steps: int | None = None) -> None:
        """The first `steps` of each chunk, or all."""
        (chunks, is_tied), head = self._chunks(sampled=sampled), self._actor.head
        allowed: Array | float = 0.0
        if chunks.dtype.kind == "f":
            rounding = max(1e-6, 2 * float(np.finfo(chunks.dtype).eps))
            spread = head.std.numpy().reshape(head.space.shape) if isinstance(head, ContinuousHead) else 0
            allowed = self._tolerance * spread + rounding * np.abs(chunks[:, :steps])
        self._require("actions", found, chunks[:, :steps], allowed, is_tied[:, :steps])

    def check_probabilities(self, found: Array) -> None:
        """Of the next action, as (observations, dimensions, labels)."""
        head = self._actor.head
        expected = head.probabilities(head.by_step(self._outputs)[:, 0]).numpy()
        exempt = self._chunks(sampled=False)[1][:, 0].reshape(len(expected), -1, 1) & self._has_jumps
        self._require("probabilities", found, expected, self._tolerance, exempt)
