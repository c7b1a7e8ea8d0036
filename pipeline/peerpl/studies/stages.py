"""The stages that a study can run. A new stage needs one entry here."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from peerpl.config.bc import BCConfig
from peerpl.config.compare import TrialConfig
from peerpl.config.cotrain import CotrainConfig
from peerpl.config.evaluate import EvaluateConfig
from peerpl.config.ppo import ExpertConfig
from peerpl.config.record import RecordConfig
from peerpl.config.rl import RLConfig
from peerpl.runtime.formats import Kind
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.records import Settings


class Stage(NamedTuple):
    """How to call a stage.

    Attributes:
        function: takes `out`, `config`, `runtime` and its input by name.
        reads: for each kind of input that it takes, the name of that argument.
        writes: the name and kind of the file that is `out`, or a config's files in the folder `out`.
        needs_input: whether it cannot do without one.
        plays: whether it runs the environment.
        together: a function that trains several runs at once, and tells which runs it can take together.
    """

    module: str
    function: str
    config: type[Settings]
    reads: Mapping[Kind, str]
    writes: tuple[str, OutputKind] | Callable[[Any], dict[str, OutputKind]]
    needs_input: bool = True
    plays: bool = True
    together: tuple[str, Callable[[Any], object]] | None = None


_POLICY: tuple[str, OutputKind] = "policy.safetensors", "checkpoint"
_STARTS: Mapping[Kind, str] = {"demonstrations": "demos", "checkpoint": "init"}

STAGES = {
    "train-expert": Stage(
        "peerpl.online.expert", "train_expert", ExpertConfig, {}, _POLICY, needs_input=False
    ),
    "record": Stage(
        "peerpl.evaluation.record",
        "record",
        RecordConfig,
        {"checkpoint": "policy"},
        ("demos.h5", "demonstration file"),
    ),
    "train-bc": Stage(
        "peerpl.selection.train_bc", "train_bc", BCConfig, {"demonstrations": "demos"}, _POLICY, plays=False
    ),
    "evaluate": Stage(
        "peerpl.evaluation.evaluate",
        "evaluate",
        EvaluateConfig,
        {"checkpoint": "policy"},
        ("scores.json", "scores"),
    ),
    "cotrain": Stage(
        "peerpl.online.cotrain", "cotrain", CotrainConfig, _STARTS, CotrainConfig.files, needs_input=False
    ),
    "trial": Stage(
        "peerpl.selection.trial", "trial", TrialConfig, {"demonstrations": "demos"}, TrialConfig.files
    ),
    "train-rl": Stage(
        "peerpl.online.rl.train_rl",
        "train_rl",
        RLConfig,
        _STARTS,
        RLConfig.files,
        needs_input=False,
        together=("train_together", RLConfig.population),
    ),
}
