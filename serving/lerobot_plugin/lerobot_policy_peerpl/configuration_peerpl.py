"""The settings in a policy folder's config.json. Each is also a flag, as `--policy.threads=2`."""

from dataclasses import dataclass

from lerobot.configs.policies import PreTrainedConfig

from peerpl_serve import PeerPLError

MODEL_FILE = "policy.onnx"
NO_TRAINING = "LeRobot can only run this policy; train it further with 'peerpl train-bc --init'"


@PreTrainedConfig.register_subclass("peerpl")
@dataclass
class PeerPLConfig(PreTrainedConfig):
    device: str | None = "cpu"
    push_to_hub: bool = False
    # Whether to take the likeliest action. By default, the policy acts in the mode that it was exported in.
    deterministic: bool | None = None
    # For onnxruntime, which by default takes one for each core.
    threads: int | None = None
    # The joints in the order of training, into which lerobot-rollout puts a robot's.
    action_feature_names: list[str] | None = None

    # These tell LeRobot's training which other steps to load.
    observation_delta_indices = action_delta_indices = reward_delta_indices = None

    def get_optimizer_preset(self) -> None:
        raise PeerPLError(NO_TRAINING)

    def get_scheduler_preset(self) -> None:
        raise PeerPLError(NO_TRAINING)

    def validate_features(self) -> None:
        """`predict` checks each observation, and names what does not fit."""
