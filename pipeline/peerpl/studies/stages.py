"""The stages that a study can run. A new stage needs one line here."""

from typing import NamedTuple

from peerpl.config.base import Settings
from peerpl.config.bc import BCConfig
from peerpl.config.evaluate import EvaluateConfig
from peerpl.config.ppo import ExpertConfig
from peerpl.config.record import RecordConfig
from peerpl.runtime.formats import Kind

POLICY, DEMOS, SCORES = "policy.safetensors", "demos.h5", "scores.json"


class Stage(NamedTuple):
    """`function` takes its input, if it reads one, and then `out`, `config` and `runtime` by name."""

    module: str
    function: str
    config: type[Settings]
    reads: Kind | None
    writes: str


STAGES = {
    "train-expert": Stage("peerpl.learners.expert", "train_expert", ExpertConfig, None, POLICY),
    "record": Stage("peerpl.evaluation.record", "record", RecordConfig, "checkpoint", DEMOS),
    "train-bc": Stage("peerpl.learners.train_bc", "train_bc", BCConfig, "demonstrations", POLICY),
    "evaluate": Stage("peerpl.evaluation.evaluate", "evaluate", EvaluateConfig, "checkpoint", SCORES),
}
