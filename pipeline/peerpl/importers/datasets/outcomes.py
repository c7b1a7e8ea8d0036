"""A dataset's keys besides its observations and actions: rewards, success, who acted and in which task."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.importers.batches import steps_of
from peerpl.importers.columns.cells import Cells
from peerpl.importers.columns.computed import computed_roles
from peerpl.importers.columns.reading import numbers_for
from peerpl.importers.columns.text import as_cells
from peerpl.importers.draft import Draft
from peerpl.importers.infer.demonstrators import main_label
from peerpl.importers.infer.names import Roles
from peerpl.importers.infer.roles import OF_DATASETS, one_of_each

KEY_SETTINGS = (*OF_DATASETS, "where", "observations", "cameras")
_LABELS = ("demonstrator", "task")


class Outcomes:
    """Gives roles to the keys that a format leaves open. `actions` are its own, if it has any.

    Attributes:
        keys: all that it reads.
    """

    def __init__(self, names: Sequence[str], draft: Draft, actions: Sequence[str] = ()) -> None:
        self.roles, self._draft, self._numbers = one_of_each(names, draft, actions), draft, numbers_for(draft)
        self._computed = computed_roles(names, self._numbers, draft)
        self._read = {role: own.columns for role, own in self._computed.items()}
        self.keys = list(dict.fromkeys(key for own in (self.roles | self._read).values() for key in own))

    def report(self, names: Sequence[str], observed: Roles) -> None:
        among = [role for role in OF_DATASETS if role != "demonstrator"]  # robomimic's masks may name those
        self._draft.assign(names, observed | self.roles, among, self._read)

    def of(self, read: Callable[[str], Any], steps: int, where: str) -> dict[str, Any]:
        """Attributes of a RawEpisode. `read` gives a key's values for each step, or one for them all."""

        def by_step(key: str) -> Array:
            values = np.asarray(read(key))
            return np.repeat(values.ravel(), steps) if values.size == 1 else values

        place, others, found = steps_of(where), {}, {}
        for role, (key, *_) in self.roles.items():
            if role in _LABELS:
                found[role] = (
                    None if (cells := read(key)) is None else main_label(role, cells, where, self._draft)
                )
            elif role != "actions":
                others[role] = np.asarray(read(key)) if role == "rewards" else by_step(key)
        for role, compute in self._computed.items():
            cells = compute.expression(
                compute.operands(lambda key: as_cells(by_step(key), slice(None)), ",", place)
            )
            others[role] = Cells(role, self._numbers)(cells, self._draft.stated(role), ",", place)
        return {**found, "rewards": others.pop("rewards", None), "others": others}
