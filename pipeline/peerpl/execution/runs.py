"""A run, its steps, and the receipts that let a rerun skip them."""

import functools
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import JsonValue

from peerpl.envs.user_modules import Digests, first_difference
from peerpl.runtime.files import write_json
from peerpl.runtime.fingerprint import fingerprint, work_key
from peerpl.runtime.inputs import Stamp, changed, sha256, stamp
from peerpl.runtime.outputs import check_replaceable
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.records import Record, Settings


class Code(NamedTuple):
    """What a step runs, each part as `module:name`. One of the two functions is enough.

    Attributes:
        config: the class of its settings.
        alone: takes `out`, `config`, `runtime` and its inputs by name.
        together: takes a list of `Call` and the runtime, and gives a result or a PeerPLError for each.
    """

    config: str
    alone: str | None = None
    together: str | None = None


class Input(NamedTuple):
    """A step's input, by the name of the argument that takes it, and a key for its content.

    The key of one that `exists` already is its SHA-256. Any further paths were made from it by other runs.
    """

    paths: dict[str, Path]
    key: str | None
    exists: bool = True


@functools.lru_cache(maxsize=16)
def _digest(path: Path, version: Stamp | None) -> str | None:
    return version and sha256(path)


class Step(Record):
    """One call of a stage. `key` stands for its settings, its input and its code.

    Attributes:
        kinds: of each of `files`.
        input_sha256: of its input as it was planned, unless an earlier step writes that.
        modules: the user's own that it needs, as they were then.
    """

    code: Code
    inputs: dict[str, Path]
    out: Path
    files: list[Path]
    settings: dict[str, JsonValue]
    key: str
    kinds: list[OutputKind]
    input_sha256: str | None
    modules: Digests

    def check_as_planned(self) -> None:
        path = next(iter(self.inputs.values()), None)
        if path and self.input_sha256 not in (None, _digest(path, stamp(path))):
            raise changed(path)
        if name := first_difference(self.modules):
            raise changed(f"the module {name}")

    def check_replaceable(self, *, force: bool) -> None:
        """A receipt shows that whatever is there now, damaged or not, began as our own."""
        for file, kind in zip(self.files, self.kinds, strict=True):
            check_replaceable(file, kind, force=force or self.receipt.exists())

    @property
    def receipt(self) -> Path:
        return self.files[-1].with_suffix(".done")

    def _proof(self) -> dict[str, object]:
        return {"key": self.key, "sha256": [sha256(file) for file in self.files]}

    def mark_done(self) -> None:
        write_json(self.receipt, self._proof())

    def is_done(self) -> bool:
        try:
            return bool(json.loads(self.receipt.read_bytes()) == self._proof())
        except (OSError, ValueError):
            return False


def plan_step(
    code: Code, source: Input, config: Settings, out: Path, files: dict[Path, OutputKind], modules: Digests
) -> Step:
    settings = config.with_secrets()
    return Step(
        code=code,
        inputs=source.paths,
        out=out,
        files=list(files),
        kinds=list(files.values()),
        settings=settings,
        key=work_key(code, settings, source.key, modules),
        input_sha256=source.key if source.exists else None,
        modules=modules,
    )


class Run(Record):
    """Steps to take in order. One worker takes all the runs of a `population`, unless it `may_be_split`."""

    name: str
    steps: list[Step]
    population: str | None = None
    may_be_split: bool = False

    def pending(self) -> list[Step]:
        """The first step that is not done, and all after it."""
        first = next((i for i, step in enumerate(self.steps) if not step.is_done()), len(self.steps))
        return self.steps[first:]


def in_populations(runs: Sequence[tuple[Run, tuple[object, int] | None]]) -> list[Run]:
    """Each run comes with what it shares with those that it can join, and how many may, or with None.

    The populations follow from that alone, never from the number of workers, so neither do the results.
    """
    alike: dict[tuple[str, int], list[str]] = defaultdict(list)
    for run, shared in runs:
        if shared:
            alike[fingerprint(run.steps[0].input_sha256, shared[0]), shared[1]].append(run.name)
    populations: dict[str, str] = {}
    for (key, most), names in alike.items():
        count = math.ceil(len(names) / most)
        count += count % 2 if 2 * len(names) > most else 0  # an even number, as cores come in pairs
        populations.update({name: f"{key}-{place % count}" for place, name in enumerate(names)})
    return [run.model_copy(update={"population": populations.get(run.name)}) for run, _ in runs]
