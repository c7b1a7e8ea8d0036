"""The stages that a study can run. A new stage needs one entry here."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from peerpl.config.bc import BCConfig
from peerpl.config.cotrain import CotrainConfig
from peerpl.config.rl import RLConfig
from peerpl.demos.reader import DemosReader
from peerpl.execution.runs import Code
from peerpl.runtime.formats import Kind
from peerpl.runtime.own_files import OutputKind

_MOST_RL_POLICIES = 200  # a larger population is no faster, and holds more replay memories at once


class Stage(NamedTuple):
    """How to call a stage.

    Attributes:
        reads: for each kind of input that it takes, the name of that argument.
        writes: the name and kind of the file that is `out`, or a config's files in the folder `out`.
        needs_input: whether it cannot do without one.
        plays: whether a run with these settings may use the environment.
        population: from a run's settings and inputs, what `in_populations` takes.
        may_be_split: whether its members' results are the same to the bit in any population.
    """

    code: Code
    reads: Mapping[Kind, str]
    writes: tuple[str, OutputKind] | Callable[[Any], dict[str, OutputKind]]
    needs_input: bool = True
    plays: Callable[[Any], bool] = lambda _: True
    population: Callable[[Any, dict[str, Path]], tuple[object, int] | None] = lambda *_: None
    may_be_split: bool = False


def _clones(config: BCConfig, inputs: dict[str, Path]) -> tuple[object, int] | None:
    with DemosReader(inputs["demos"]) as reader:
        return config.for_file(reader.env).for_data(reader.env, reader.steps).population(reader.env)


def _learners(config: RLConfig, _: dict[str, Path]) -> tuple[object, int] | None:
    shared = config.population()
    return None if shared is None else (shared, max(1, _MOST_RL_POLICIES // config.seeds))


_POLICY: tuple[str, OutputKind] = "policy.safetensors", "checkpoint"
_STARTS: Mapping[Kind, str] = {"demonstrations": "demos", "checkpoint": "init"}
STAGES = {
    "train-expert": Stage(
        Code("peerpl.config.ppo:ExpertConfig", "peerpl.online.expert:train_expert"),
        {},
        _POLICY,
        needs_input=False,
    ),
    "record": Stage(
        Code("peerpl.config.record:RecordConfig", "peerpl.evaluation.record:record"),
        {"checkpoint": "policy"},
        ("demos.h5", "demonstration file"),
    ),
    "train-bc": Stage(
        Code(
            "peerpl.config.bc:BCConfig",
            "peerpl.selection.train_bc:train_bc",
            "peerpl.selection.train_bc:train_together",
        ),
        {"demonstrations": "demos"},
        _POLICY,
        plays=lambda config: config.may_play,
        population=_clones,
    ),
    "evaluate": Stage(
        Code(
            "peerpl.config.evaluate:EvaluateConfig",
            "peerpl.evaluation.evaluate:evaluate",
            "peerpl.evaluation.evaluate:evaluate_together",
        ),
        {"checkpoint": "policy"},
        ("scores.json", "scores"),
    ),
    "cotrain": Stage(
        Code("peerpl.config.cotrain:CotrainConfig", "peerpl.online.cotrain:cotrain"),
        _STARTS,
        CotrainConfig.files,
        needs_input=False,
    ),
    "train-rl": Stage(
        Code("peerpl.config.rl:RLConfig", together="peerpl.online.rl.train_rl:train_together"),
        _STARTS,
        RLConfig.files,
        needs_input=False,
        population=_learners,
        may_be_split=True,
    ),
}
