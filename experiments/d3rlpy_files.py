"""What runs in d3rlpy's own environment: reading a demonstration file with plain h5py, and playing."""

import d3rlpy
import h5py
import numpy as np


def dataset(path):
    with h5py.File(path) as file:
        actions, rewards = file["actions"][:], file["rewards"][:]
        ends, rows, endings = (file["episodes"][key][:] for key in ("end", "observations_end", "ending"))
        observations = np.delete(
            file["observations"][:], rows[np.diff(rows - ends, prepend=0) == 1] - 1, axis=0
        )
        terminals, timeouts = np.zeros((2, len(actions)))
        terminals[ends - 1], timeouts[ends - 1] = endings == 1, endings != 1
    return d3rlpy.dataset.MDPDataset(observations, actions, rewards, terminals, timeouts)


def returns_of(algorithm, env, seeds):
    returns = np.zeros(len(seeds))
    for episode, seed in enumerate(seeds):
        observation, ends = env.reset(seed=seed)[0], ()
        while not any(ends):
            observation, reward, *ends, _ = env.step(algorithm.predict(observation[None])[0])
            returns[episode] += reward
    return returns.tolist()
