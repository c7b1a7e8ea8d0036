"""PeerPL: policy learning from weak supervision.

The names in `__all__` are the public API. The modules below this one are not, and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from peerpl.compat import explaining_the_stack
from peerpl.version import __version__

if TYPE_CHECKING:
    from peerpl.auditing.audit import audit
    from peerpl.config.audit import AuditConfig
    from peerpl.config.bc import BCConfig
    from peerpl.config.compare import CompareConfig
    from peerpl.config.cotrain import CotrainConfig
    from peerpl.config.evaluate import EvaluateConfig
    from peerpl.config.importing import ImportConfig
    from peerpl.config.ppo import ExpertConfig
    from peerpl.config.record import RecordConfig
    from peerpl.config.rl import RLConfig
    from peerpl.config.study import StudyConfig
    from peerpl.config.tie_breaking import TieBreakingConfig
    from peerpl.demos.importers.importing import import_demos
    from peerpl.demos.reader import open_demos
    from peerpl.errors import PeerPLError
    from peerpl.evaluation.evaluate import evaluate
    from peerpl.evaluation.record import record
    from peerpl.exports.export import export
    from peerpl.exports.trajectories import to_trajectories
    from peerpl.online.cotrain import cotrain
    from peerpl.online.expert import train_expert
    from peerpl.online.rl.train_rl import train_rl
    from peerpl.policies.policy import load_policy
    from peerpl.reports.inspection import inspect
    from peerpl.reports.report import report
    from peerpl.rewards.tie_breaking import tie_breaking
    from peerpl.rewards.wrappers import NoisyReward, PeerReward
    from peerpl.runtime.settings import Runtime
    from peerpl.scaffold.project import init_project
    from peerpl.selection.compare import compare
    from peerpl.selection.train_bc import select_xi, train_bc
    from peerpl.studies.study import study

__all__ = [
    "AuditConfig",
    "BCConfig",
    "CompareConfig",
    "CotrainConfig",
    "EvaluateConfig",
    "ExpertConfig",
    "ImportConfig",
    "NoisyReward",
    "PeerPLError",
    "PeerReward",
    "RLConfig",
    "RecordConfig",
    "Runtime",
    "StudyConfig",
    "TieBreakingConfig",
    "__version__",
    "audit",
    "compare",
    "cotrain",
    "evaluate",
    "export",
    "import_demos",
    "init_project",
    "inspect",
    "load_policy",
    "open_demos",
    "record",
    "report",
    "select_xi",
    "study",
    "tie_breaking",
    "to_trajectories",
    "train_bc",
    "train_expert",
    "train_rl",
]

# Imported on first use: torch takes seconds, and most of these do not need it.
_MODULES = {
    "BCConfig": "config.bc",
    "CotrainConfig": "config.cotrain",
    "EvaluateConfig": "config.evaluate",
    "ExpertConfig": "config.ppo",
    "NoisyReward": "rewards.wrappers",
    "PeerPLError": "errors",
    "PeerReward": "rewards.wrappers",
    "RLConfig": "config.rl",
    "RecordConfig": "config.record",
    "Runtime": "config.runtime",
    "StudyConfig": "config.study",
    "TieBreakingConfig": "config.tie_breaking",
    "cotrain": "learners.cotrain",
    "evaluate": "evaluation.evaluate",
    "ImportConfig": "config.importing",
    "import_demos": "demos.importers.importing",
    "export": "exports.export",
    "to_trajectories": "exports.trajectories",
    "audit": "studies.audit",
    "AuditConfig": "config.audit",
    "compare": "studies.compare",
    "CompareConfig": "config.compare",
    "select_xi": "learners.train_bc",
    "init_project": "studies.project",
    "inspect": "reports.inspection",
    "load_policy": "policies.policy",
    "open_demos": "demos.reader",
    "record": "evaluation.record",
    "report": "reports.report",
    "study": "studies.study",
    "tie_breaking": "rewards.tie_breaking",
    "train_bc": "learners.train_bc",
    "train_expert": "learners.expert",
    "train_rl": "learners.rl.train_rl",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'peerpl' has no attribute '{name}'")
    with explaining_the_stack():
        return getattr(importlib.import_module(f"peerpl.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
