"""Independent random streams from one seed."""

import enum

import numpy as np


class Stream(enum.IntEnum):
    """What a stream is for. The numbers decide published results: add to them, never change them."""

    RECORD = 1
    EVALUATE = 2
    SPLIT = 3
    BATCHES = 4
    RESTART = 5
    REWARDS = 6
    PEERS = 7
    ACTING = 8
    WEIGHTS = 9
    DEMOS = 10
    AGENTS = 11
    SELECT = 12
    REPORT = 13
    EVIDENCE = 14


def generator(seed: int, stream: Stream, *index: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *index)))


def draw_seed(rng: np.random.Generator) -> int:
    """A seed for an environment. ALE takes only non-negative int32."""
    return int(rng.integers(2**31))
