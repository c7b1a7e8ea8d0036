"""The `promote` stage: a folder holds the policy in service, until a clearly better one takes its place."""

from pathlib import Path
from typing import Any

from peerpl.config.promote import PromoteConfig
from peerpl.errors import PeerPLError
from peerpl.evaluation.controllers import PolicySource
from peerpl.evaluation.evaluate import evaluate
from peerpl.evaluation.scores import Advice, Against
from peerpl.evaluation.statistics import Interval
from peerpl.evidence.held_out import held_out_scores
from peerpl.evidence.verdict import Estimate
from peerpl.exports.export import export
from peerpl.policies.files import read_header
from peerpl.reports.wording import with_interval
from peerpl.runtime.extras import require_extra
from peerpl.runtime.files import StrPath, together, write_bytes, write_json
from peerpl.runtime.inputs import sha256, unchanged
from peerpl.runtime.outputs import claim_folder
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.progress import warn
from peerpl.runtime.records import Record, given
from peerpl.runtime.settings import Runtime

SERVED, PREVIOUS, EXPORTED, DECISION = (
    "policy.safetensors",
    "previous.safetensors",
    "policy.onnx",
    "decision.json",
)
_FILES: dict[str, OutputKind] = {SERVED: "checkpoint", PREVIOUS: "checkpoint", DECISION: "promotion"}


class Gate(Record):
    """The new policy against one `rival`. Without a simulator, its figures are null if they are unknown."""

    rival: str
    gain: float | None
    ci95: Interval | None
    reading: str
    advice: Advice
    passed: bool

    @classmethod
    def of(cls, rival: str, found: Against | Estimate, *, passed: bool) -> "Gate":
        figures = {name: getattr(found, name) for name in ("gain", "ci95", "reading", "advice")}
        return cls(rival=rival, passed=passed, **figures)

    def __str__(self) -> str:
        gain = "is unknown" if self.gain is None else f"is {with_interval(self.gain, self.ci95, '+')}"
        hint = " It is only an estimate, which --accept-estimate lets pass."
        return f"Its gain over {self.rival} {gain}.{hint * (self.reading == 'gain' and not self.passed)}"


class Promotion(Record):
    """Whether the new policy went into service, with a gate for each policy that it had to beat."""

    promoted: bool
    gates: list[Gate]
    policy_sha256: str
    served_sha256: str | None

    def __str__(self) -> str:
        outcome = "It is promoted." if self.promoted else "It is not promoted."
        if not self.gates:
            outcome = "It is promoted, as the first." if self.promoted else "It is in service already."
        return " ".join([*map(str, self.gates), outcome])


def _gates(
    policy: Path,
    rivals: dict[str, PolicySource],
    demos: StrPath | None,
    config: PromoteConfig,
    runtime: Runtime,
) -> list[Gate]:
    if demos is not None and not rivals:  # a log may be people's, so the first need only not be ruled out
        over_log = held_out_scores(policy, demos, None, runtime).against_log
        return [Gate.of("the log", over_log, passed=over_log.advice != "keep")]
    gates, enough = [], ("switch", "trial") if config.accept_estimate else ("switch",)
    for name, rival in rivals.items():
        found: Against | Estimate
        if demos is None:
            found = given(evaluate(policy, config.play(), against=rival, runtime=runtime).against)
        else:
            found = given(held_out_scores(policy, demos, None, runtime, rival).against)
        gates.append(Gate.of(name, found, passed=found.reading == "gain" and found.advice in enough))
    return gates


def _export(policy: Path, out: Path, runtime: Runtime) -> None:
    """A folder may do without the model, but must never keep that of an earlier policy."""
    try:
        require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    except PeerPLError as error:
        if out.exists():
            raise
        warn(f"{out} is not written, as {error}")
    else:
        export(policy, out, to="onnx", force=runtime.force)


def write_promotion(
    policy: Path,
    folder: Path,
    config: PromoteConfig,
    against: PolicySource | None,
    demos: StrPath | None,
    runtime: Runtime,
) -> Promotion:
    if demos is not None and config.replace(accept_estimate=False) != PromoteConfig():
        raise PeerPLError("--demos plays no episodes, so it takes no settings of play")
    read_header(policy)
    served, inputs = folder / SERVED, [policy, demos, None if callable(against) else against]
    with (
        together(folder / name for name in (*_FILES, EXPORTED)),
        claim_folder(folder, _FILES, inputs, force=runtime.force),
        unchanged([policy]),
    ):
        ours, theirs = sha256(policy), sha256(served) if served.exists() else None
        rivals: dict[str, PolicySource] = {"the policy in service": served} if theirs else {}
        rivals |= {} if against is None else {"the baseline": against}
        gates = [] if ours == theirs else _gates(policy, rivals, demos, config, runtime)
        if is_promoted := ours != theirs and all(gate.passed for gate in gates):
            _export(policy, folder / EXPORTED, runtime)
            if theirs:
                write_bytes(folder / PREVIOUS, served.read_bytes())
            write_bytes(served, policy.read_bytes())
        elif theirs and not (folder / EXPORTED).exists():
            _export(served, folder / EXPORTED, runtime)
        found = Promotion(
            promoted=is_promoted,
            gates=gates,
            policy_sha256=ours,
            served_sha256=ours if is_promoted else theirs,
        )
        write_json(folder / DECISION, found.model_dump(mode="json"))
    return found


def promote(
    policy: StrPath,
    folder: StrPath,
    config: PromoteConfig | None = None,
    *,
    against: PolicySource | None = None,
    demos: StrPath | None = None,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """Put a policy in service if it clearly beats the one that is. Returns the decision, as JSON data.

    Args:
        policy: the new checkpoint.
        folder: holds the policy in service, as a checkpoint and as ONNX, and the one before it.
        config: how the two are set against each other.
        against: a further policy that it must beat, as in `evaluate`.
        demos: judge them by this file's held-out episodes, and play none.
        runtime: how to run.
    """
    config, runtime = config or PromoteConfig(), runtime or Runtime()
    return write_promotion(Path(policy), Path(folder), config, against, demos, runtime).model_dump(
        mode="json"
    )
