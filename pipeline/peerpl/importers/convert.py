"""The last pass over a source: episodes take the shapes and types that the schema states, or are refused."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import fields

import numpy as np

from peerpl.demos.episode import Episode, Episodes, StreamedEpisode
from peerpl.demos.schema import Schema
from peerpl.envs.names import MAX_NAME_LENGTH
from peerpl.envs.spaces import Array, BoxSpace, DictSpace, DiscreteSpace, Space, fits
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError, printable
from peerpl.importers.batches import Batch
from peerpl.importers.checks.masks import Legality
from peerpl.importers.columns.arrays import as_matrix, side_by_side
from peerpl.importers.columns.kept import KEPT
from peerpl.importers.columns.reading import numbers_for
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import flag
from peerpl.importers.infer.survey import is_one_hot
from peerpl.importers.source import Source
from peerpl.importers.spaces import with_fields
from peerpl.importers.steps import column_of

_ROUNDING = 1e-6


def _texts(names: Array) -> Sequence[str | None] | None:
    found = [
        own and (own if own.isprintable() else printable(own))[:MAX_NAME_LENGTH] for own in names.tolist()
    ]
    return found if any(found) else None


class Converter:
    """`logged` is the environment without any task, as the source's rows have it, and `env` the file's."""

    def __init__(self, source: Source, schema: Schema, logged: EnvSpec, draft: Draft) -> None:
        self._source, self._logged, self._draft = source, logged, draft
        self.env = with_fields(logged, schema.observations or (), numbers_for(draft).marks, source)
        self.legality = Legality(logged, draft)
        self._owner = "the schema" if logged.inferred else logged.name
        self._tasks = {
            task: at for at, task in enumerate(self.env.fields[-1].values if self.env.task else ())
        }
        self._may_miss = np.array([one.may_be_missing for one in self.env.fields[: logged.state_size]], bool)

    def _refuse(self, role: str, is_wrong: Array, values: Array, batch: Batch, cause: str) -> None:
        if is_wrong.any():
            row, at = np.argwhere(as_matrix(is_wrong))[0]
            value, where = as_matrix(values)[row, at], column_of(role, at, batch, self._source)
            what = "a missing value" if np.isnan(value) else f"{value:g}"
            raise PeerPLError(f"{batch.place(role, row)} has {what} in {where}, {cause}")

    def _shaped(self, values: Array, space: Space, role: str, batch: Batch) -> Array:
        found, wanted = values.shape[1:], space.shape
        if found != wanted and len(found) == 3:
            for source, target in ((3, 1), (1, 3)):
                if (moved := np.moveaxis(values, source, target)).shape[1:] == wanted:
                    self._draft.decide(f"images: channels moved from {found} to {wanted}")
                    return moved
        # Axes of one entry come and go, and a flat row has only one reading.
        same_sides = [side for side in found if side > 1] == [side for side in wanted if side > 1]
        if same_sides or (len(found) == 1 and math.prod(found) == math.prod(wanted)):
            return values.reshape(len(values), *wanted)
        if isinstance(space, DiscreteSpace) and found == (space.n,) and is_one_hot(values[:1]):
            is_odd = ~np.isin(values, (0, 1)) | (values.sum(axis=1, keepdims=True) != 1)
            self._refuse(role, is_odd, values, batch, "and a one-hot row has one 1 among zeros")
            self._draft.decide(f"{role}: one-hot")
            return np.asarray(values.argmax(axis=1) + space.start)
        raise PeerPLError(
            f"its {role} have the shape {found}, and {self._owner} has {space}; check --env, "
            f"or in a table name their columns with --{role}"
        )

    def _fitted(self, values: Array, space: Space, role: str, batch: Batch) -> Array:
        values = self._shaped(values, space, role, batch)
        with np.errstate(invalid="ignore", over="ignore"):
            converted = values.astype(space.dtype, copy=False)
        if not isinstance(space, DictSpace) and (space.levels or not isinstance(space, BoxSpace)):
            is_wrong = ~fits(values, space)
        elif converted is values:
            return values
        else:
            is_wrong = np.isinf(converted) if converted.dtype.kind == "f" else converted != values
        self._refuse(role, is_wrong, values, batch, f"and {self._owner} has {space}")
        return converted

    def _observations(self, batch: Batch) -> Array:
        parts, env, space = batch.observations, self._logged, self._logged.observation_space
        if (seen := batch.matrices["observations"]).dtype.kind == "f" and np.isnan(seen.sum()):
            is_wrong = np.isnan(seen) & ~(self._may_miss if self._may_miss.size else np.False_)
            cause = "and the schema does not allow that; add 'missing: true' there, or give --drop-missing"
            self._refuse("observations", is_wrong, seen, batch, cause)
        if "" not in parts and isinstance(space, DictSpace):
            vectors = [self._fitted(parts[part.key], part, "observations", batch) for part in space.vectors]
            seen = np.hstack([as_matrix(values) for values in vectors or parts.values()])
        elif seen.size:
            seen = self._fitted(side_by_side(list(parts.values())), space, "observations", batch)
        elif not self._tasks:
            seen = np.zeros((len(seen), 1))
        if self._tasks:
            codes = [
                self._tasks.get(task, len(self._tasks)) if task else np.nan for task in batch.about["task"]
            ]
            seen = np.column_stack([as_matrix(seen), np.repeat(codes, batch.lengths + batch.has_final)])
        seen = seen.astype(np.float32 if env.cameras else self.env.observation_space.dtype, copy=False)
        return seen[:, -1] if env.frame_stack else seen

    def _checked(self, role: str, batch: Batch) -> Array | None:
        """Flags, or chances. For continuous actions a chance is a density, which may be above 1."""
        if (values := batch.steps.get(role)) is None:
            return None
        remedy = f"; {flag(role)} names another column, or none"
        if role != "propensity":
            is_wrong = (values != 0) & (values != 1) & ~np.isnan(values)
            self._refuse(role, is_wrong, values, batch, f"which should be 0 or 1{remedy}")
            return np.asarray(values == 1)
        most = np.inf if isinstance(self.env.action_space, BoxSpace) else 1
        cause = f"and the chance of an action that was taken is above 0 and at most 1{remedy}"
        self._refuse(role, (values <= 0) | (values > most + _ROUNDING), values, batch, cause)
        return np.asarray(np.minimum(values, most), float)

    def __call__(self, batch: Batch) -> Iterator[Episodes | Episode]:
        stored, rewards, about = self._observations(batch), batch.steps.get("rewards"), batch.about
        actions = self._fitted(batch.steps["actions"], self.env.action_space, "actions", batch)
        episodes = Episodes(
            lengths=batch.lengths,
            has_final=batch.has_final,
            endings=batch.endings,
            stored=stored,
            actions=actions,
            rewards=None if rewards is None else rewards.astype(np.float64, copy=False),
            action_masks=self.legality.masks(batch, actions),
            propensities=self._checked("propensity", batch),
            interventions=self._checked("intervention", batch),
            kept=batch.steps.get(KEPT),
            successes=None if self._checked("success", batch) is None else about["success"].astype(bool),
            names=_texts(about["name"]),
            sources=_texts(about["file"]),
            demonstrators=_texts(about["demonstrator"]),
            tasks=_texts(about["task"]),
            episode_indices=None if about["episode_index"][0] is None else about["episode_index"].tolist(),
        )
        if not batch.cameras:
            yield episodes
            return
        (only,) = episodes
        yield StreamedEpisode(
            frames=batch.cameras, **{one.name: getattr(only, one.name) for one in fields(only)}
        )
