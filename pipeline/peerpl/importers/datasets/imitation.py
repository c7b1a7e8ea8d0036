"""imitation's folders of Arrow streams, with a row for each episode. Their `infos` are never unpickled."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow.ipc

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.batches import RawEpisode, steps_of
from peerpl.importers.datasets.infos import masks_in_infos, saved_mask
from peerpl.importers.draft import Draft
from peerpl.importers.readers.arrow import to_array
from peerpl.importers.source import Source


def _masks(row: pyarrow.RecordBatch, draft: Draft) -> Array | None:
    if not (key := draft.mask_key) or "infos" not in row.schema.names:
        return None
    masks = [saved_mask(info, key) for info in row["infos"][0].as_py() or ()]
    return masks_in_infos(masks, len(row["acts"][0]), draft)


def read_imitation(folder: Path, draft: Draft) -> Source:
    state = json.loads((folder / "state.json").read_bytes())
    files = [folder / Path(entry["filename"]).name for entry in state["_data_files"]]

    def rows() -> Iterator[pyarrow.RecordBatch]:
        for file in files:
            with pyarrow.OSFile(str(file)) as handle, pyarrow.ipc.open_stream(handle) as stream:
                if not {"obs", "acts"} <= set(stream.schema.names):
                    raise PeerPLError("it is a Hugging Face dataset without imitation's columns obs and acts")
                for batch in stream:
                    yield from (batch.slice(row, 1) for row in range(len(batch)))

    def episodes() -> Iterator[RawEpisode]:
        for index, row in enumerate(rows()):
            # `terminal` is true wherever an episode ended, for any reason.
            yield RawEpisode(
                observations=to_array(row["obs"], "obs")[0],
                actions=to_array(row["acts"], "acts")[0],
                rewards=to_array(row["rews"], "rews")[0] if "rews" in row.schema.names else None,
                action_masks=_masks(row, draft),
                place=steps_of(f"episode {index}"),
            )

    return Source(format="imitation Arrow", episodes=episodes, settings=("action_mask",))
