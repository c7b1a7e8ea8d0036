"""The steps around the policy. They scale nothing, as the export does that itself."""

from typing import Any

from lerobot.processor import (
    AddBatchDimensionProcessorStep,
    DeviceProcessorStep,
    PolicyProcessorPipeline,
    RenameObservationsProcessorStep,
)
from lerobot.processor.converters import policy_action_to_transition, transition_to_policy_action
from lerobot.utils.constants import POLICY_POSTPROCESSOR_DEFAULT_NAME, POLICY_PREPROCESSOR_DEFAULT_NAME

from lerobot_policy_peerpl.configuration_peerpl import PeerPLConfig


def make_peerpl_pre_post_processors(config: PeerPLConfig, **_: Any) -> tuple[Any, Any]:
    """LeRobot's commands set the renaming and the device, and fail without those steps."""
    before = [
        RenameObservationsProcessorStep(rename_map={}),
        AddBatchDimensionProcessorStep(),
        DeviceProcessorStep(device=config.device),
    ]
    return PolicyProcessorPipeline(
        steps=before, name=POLICY_PREPROCESSOR_DEFAULT_NAME
    ), PolicyProcessorPipeline(
        steps=[DeviceProcessorStep(device="cpu")],
        name=POLICY_POSTPROCESSOR_DEFAULT_NAME,
        to_transition=policy_action_to_transition,
        to_output=transition_to_policy_action,
    )
