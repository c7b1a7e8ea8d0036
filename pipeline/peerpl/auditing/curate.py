"""The `curate` stage: a copy of a file without its weak episodes and idle steps."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from peerpl.auditing.ranking import rankings
from peerpl.config.curate import CurateConfig
from peerpl.demos.episode import Episode
from peerpl.demos.layout import Executed
from peerpl.demos.reader import DemosReader
from peerpl.demos.store import Store, read_store
from peerpl.demos.writer import write_demos
from peerpl.errors import PeerPLError
from peerpl.evidence.subjects import dropped_digests, untrimmed_digests
from peerpl.offline.demonstrators import ranking_of
from peerpl.offline.ranking.episodes import LEAST_EPISODES
from peerpl.offline.ranking.idling import Idle, trimmed
from peerpl.reports.rankings import Curation, RankedEpisode, TrimmedEpisode
from peerpl.runtime.files import StrPath, write_json
from peerpl.runtime.outputs import claim
from peerpl.runtime.progress import Progress
from peerpl.runtime.results import Result
from peerpl.runtime.settings import Runtime


def listing_of(out: StrPath, listing: StrPath | None) -> Path:
    return Path(listing) if listing else Path(out).parent / f"{Path(out).stem}.curation.json"


def _dropped(ranked: list[RankedEpisode], keep: float | None, corrected: int) -> list[RankedEpisode]:
    """Worst first. The `corrected` ones lead the ranking, and stay whatever the share."""
    count = math.ceil(round(keep * len(ranked), 9)) if keep else sum(one.reason is None for one in ranked)
    return [
        one.model_copy(update={"reason": one.reason or "outside the share to keep"})
        for one in reversed(ranked[max(count, corrected) :])
    ]


def _curation(store: Store, config: CurateConfig, runtime: Runtime) -> Curation:
    ranking = ranking_of(store, np.arange(store.reader.steps, dtype=np.int32), runtime)
    found, count = rankings(store, ranking), len(store.lengths)
    if (config.keep or 1) < 1 and not found.tells_episodes_apart:
        raise PeerPLError(
            f"--keep has nothing to rank {store.reader.path} by: it takes {LEAST_EPISODES} episodes, or "
            "returns that differ"
        )
    dropped = _dropped(found.episodes, config.keep, corrected := int(ranking.is_corrected.sum()))
    gone, notes = {one.episode for one in dropped}, [store.blocks.note] if store.blocks else []
    cut = [
        TrimmedEpisode(
            episode=episode,
            name=store.reader.name_of(episode),
            episode_index=store.episode_indices[episode],
            idle_start=own.start,
            idle_end=own.end,
        )
        for episode, own in ranking.idle.items()
        if config.trim and not store.blocks and episode not in gone and (own.start or own.end)
    ]
    if corrected:
        notes.append(f"Every episode with a supervisor's corrections is kept: {corrected:,} of {count:,}.")
    if all(one.deviation is None for one in found.episodes):
        notes.append(f"Episodes were not compared with one another: that takes {LEAST_EPISODES} sound ones.")
    is_one_dataset = len(set(store.episode_indices) - {None}) == count
    if not is_one_dataset and any(index is not None for index in store.episode_indices):
        notes.append("The episodes come from several sources, so there is no one list for LeRobot's tool.")
    lost = sum(one.steps for one in dropped) + sum(one.idle_start + one.idle_end for one in cut)
    return Curation(
        source_sha256=store.reader.sha256,
        episodes=count,
        steps=store.reader.steps,
        kept_episodes=count - len(dropped),
        kept_steps=store.reader.steps - lost,
        dropped=dropped,
        trimmed=cut,
        episode_indices=sorted(one.episode_index or 0 for one in dropped) if is_one_dataset else None,
        ranked_by=found.ranked_by,
        demonstrators=found.demonstrators,
        notes=notes,
    )


def _untrimmed(store: Store, curation: Curation) -> dict[int, int]:
    """By their new numbers, the digests that episodes had before any trim, so none passes as held out."""
    now = {one.episode: int(store.digests[one.episode]) for one in curation.trimmed}
    digests, gone = (
        now | untrimmed_digests(store.reader.provenance),
        {one.episode for one in curation.dropped},
    )
    kept = (episode for episode in range(curation.episodes) if episode not in gone)
    return {number: digests[episode] for number, episode in enumerate(kept) if episode in digests}


def _kept(reader: DemosReader, curation: Curation, runtime: Runtime) -> Iterator[Episode]:
    gone = {one.episode for one in curation.dropped}
    idle = {one.episode: Idle(one.idle_start, one.idle_end) for one in curation.trimmed}
    with Progress("curate", len(reader), "episodes", quiet=runtime.quiet, minor=True) as progress:
        for episode in range(len(reader)):
            if episode not in gone:
                yield trimmed(reader[episode], idle.get(episode, Idle()))
            progress.update(episode + 1)


def write_curation(
    demos: StrPath, out: StrPath, config: CurateConfig, listing: StrPath | None, runtime: Runtime
) -> Curation:
    listing = listing_of(out, listing)
    with (
        DemosReader(demos) as reader,
        claim([(out, "demonstration file"), (listing, "curation list")], [demos], force=runtime.force),
    ):
        curation = _curation(store := read_store(reader, runtime), config, runtime)
        made = {
            "source_sha256": reader.sha256,
            "config": config.model_dump(mode="json"),
            "untrimmed": _untrimmed(store, curation),
            "dropped": dropped_digests(reader.provenance)
            + [int(store.digests[one.episode]) for one in curation.dropped],
        }
        write_demos(
            Path(out),
            # A series stays whole unless it loses a block.
            _kept(store.reader if curation.dropped else reader, curation, runtime),
            reader.env,
            {**reader.provenance, "curation": made},
            cast(Executed, reader.executed),
            schema=reader.schema,
            kept=reader.kept,
        )
        write_json(listing, curation.model_dump(mode="json"))
    return curation


if TYPE_CHECKING:

    class CurateResult(Result, Curation): ...  # type: ignore[misc]

else:
    CurateResult = Result


def curate(
    demos: StrPath,
    out: StrPath,
    config: CurateConfig | None = None,
    *,
    listing: StrPath | None = None,
    runtime: Runtime | None = None,
) -> CurateResult:
    """Write a better demonstration file, and return what was dropped and why, as JSON data.

    Args:
        demos: the demonstration file, which is never changed.
        out: the file to write.
        config: how much to keep.
        listing: where that data goes too. For better.h5, by default better.curation.json.
        runtime: how to run.
    """
    curation = write_curation(demos, out, config or CurateConfig(), listing, runtime or Runtime())
    return CurateResult.of(curation)
