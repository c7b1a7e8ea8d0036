"""The policy that LeRobot's commands call."""

from pathlib import Path
from typing import Any, NoReturn

import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies.pretrained import PreTrainedPolicy

import peerpl_serve
from lerobot_policy_peerpl.configuration_peerpl import MODEL_FILE, NO_TRAINING, PeerPLConfig
from lerobot_policy_peerpl.features import observation_of
from peerpl_serve import PeerPLError
from peerpl_serve.memory import Memory


class PeerPLPolicy(PreTrainedPolicy):
    config_class = PeerPLConfig
    name = "peerpl"

    def __init__(self, config: PeerPLConfig, folder: Path | None = None, **_: Any) -> None:
        super().__init__(config)
        if folder is None:
            raise PeerPLError("give --policy.path the folder that 'python -m lerobot_policy_peerpl' writes")
        seed = int(torch.randint(2**62, ()))  # so that LeRobot's --seed fixes the sampled actions too
        self._policy = peerpl_serve.load(folder / MODEL_FILE, seed=seed, threads=config.threads)
        self._state: Memory | None = None

    @classmethod
    def from_pretrained(
        cls, pretrained_name_or_path: str | Path, *, config: PeerPLConfig | None = None, **_: Any
    ) -> "PeerPLPolicy":
        folder = Path(pretrained_name_or_path)
        return cls(config or PreTrainedConfig.from_pretrained(folder), folder)

    def reset(self) -> None:
        self._state = None

    def drop_queued_actions(self) -> None:
        if self._state is not None:
            self._state.drop_queued()

    def select_action(self, batch: dict[str, Any], **_: Any) -> torch.Tensor:
        """(batch, dimensions), in the units of the demonstrations."""
        observation = observation_of(batch, self._policy.spec)
        actions, self._state = self._policy.predict(
            observation, self._state, self._state is None, self.config.deterministic
        )
        found = torch.from_numpy(actions).reshape(-1, len(self._policy.spec.actions.names))
        return found.float() if found.is_floating_point() else found

    def predict_action_chunk(self, *_: Any, **__: Any) -> NoReturn:
        raise PeerPLError("this policy plays its own chunks, a step at a time; use synchronous inference")

    def forward(self, *_: Any, **__: Any) -> NoReturn:
        raise PeerPLError(NO_TRAINING)

    def get_optim_params(self) -> NoReturn:
        raise PeerPLError(NO_TRAINING)
