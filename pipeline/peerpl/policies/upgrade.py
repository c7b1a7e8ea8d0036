"""Checkpoints of earlier format versions, brought to the present one as they are read."""

from typing import Any


def sb3_names(hidden_layers: int) -> dict[str, str]:
    """The start of each of our weights' names, by what stable-baselines3's policy calls it."""
    return {
        "features_extractor.": "encoder.",
        "mlp_extractor.policy_net.": "actor.",
        "action_net.": f"actor.{2 * hidden_layers}.",
        "mlp_extractor.value_net.": "critic.",
        "value_net.": f"critic.{2 * hidden_layers}.",
    }


def renamed(name: str, starts: dict[str, str]) -> str:
    return next((new + name.removeprefix(old) for old, new in starts.items() if name.startswith(old)), name)


def upgrade(header: dict[str, Any], weights: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Before version 3, every network was an SB3 policy with a critic, and until 4 `image_shift` was `shift`.

    What else they lack has a default.
    """
    training, architecture = header.get("training"), header.get("architecture")
    if isinstance(training, dict) and isinstance(config := training.get("config"), dict):
        config = {"image_shift" if name == "shift" else name: value for name, value in config.items()}
        header = {**header, "training": {**training, "config": config}}
    if header["format_version"] >= 3 or not isinstance(architecture, dict):
        return header, weights
    hidden = architecture.get("hidden")
    names = sb3_names(len(hidden) if isinstance(hidden, list) else 0)
    header = {**header, "architecture": {**architecture, "critic": True}}
    return header, {renamed(name, names): weight for name, weight in weights.items()}
