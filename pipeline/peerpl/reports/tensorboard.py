"""Learning curves for TensorBoard."""

from pathlib import Path

from peerpl.policies.header import Curve
from peerpl.runtime.files import writing


def write_events(folder: Path, curve: Curve) -> None:
    """One run, with the tags train/NAME and validation/NAME. It hides any earlier curves in that folder."""
    from torch.utils.tensorboard import SummaryWriter  # a text report needs no torch

    with writing(folder), SummaryWriter(str(folder), purge_step=0) as writer:
        for point in curve:
            for name, value in point.items():
                if name != "step" and value is not None:
                    tag = f"validation/{name[4:]}" if name.startswith("val_") else f"train/{name}"
                    writer.add_scalar(tag, value, int(point["step"] or 0))
