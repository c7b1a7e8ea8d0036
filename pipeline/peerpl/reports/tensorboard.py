"""Learning curves for TensorBoard."""

import io
import time
from pathlib import Path

from peerpl.policies.header import Curve
from peerpl.runtime.files import write_bytes, writing


def write_events(folder: Path, curve: Curve) -> None:
    """One run, with the tags train/NAME and validation/NAME. It hides any earlier curves in that folder."""
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.summary.writer.record_writer import RecordWriter

    now = time.time()
    events = [
        Event(wall_time=now, file_version="brain.Event:2"),
        Event(wall_time=now, step=0, session_log=SessionLog(status=SessionLog.START)),
    ]
    for point in curve:
        for name, value in point.items():
            if name != "step" and value is not None:
                tag = f"validation/{name[4:]}" if name.startswith("val_") else f"train/{name}"
                events.append(event := Event(wall_time=now, step=int(point["step"] or 0)))
                event.summary.value.add(tag=tag, simple_value=value)
    # In memory, as SummaryWriter's thread meets a full disk with a traceback and half a file.
    records = RecordWriter(content := io.BytesIO())
    for event in events:
        records.write(event.SerializeToString())
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    write_bytes(folder / f"events.out.tfevents.{now:.6f}.peerpl", content.getvalue())
