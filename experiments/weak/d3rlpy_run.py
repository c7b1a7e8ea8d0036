"""Train one of d3rlpy's algorithms with its defaults, and play it: python d3rlpy_run.py FILE ENV ALGORITHM.

This runs in d3rlpy's own environment, so it reads the file with plain h5py, and prints its result as JSON.
"""

import json
import sys
import time

import d3rlpy
import gymnasium
import h5py
import numpy as np
import torch

STEPS, EPISODES = 10_000, 100
path, env_id, name = sys.argv[1:]
torch.set_num_threads(1)
d3rlpy.seed(0)
with h5py.File(path) as file:
    actions, rewards = file["actions"][:], file["rewards"][:]
    ends, rows, endings = (file["episodes"][key][:] for key in ("end", "observations_end", "ending"))
    observations = np.delete(file["observations"][:], rows[np.diff(rows - ends, prepend=0) == 1] - 1, axis=0)
    terminals, timeouts = np.zeros((2, len(actions)))
    terminals[ends - 1], timeouts[ends - 1] = endings == 1, endings != 1
env = gymnasium.make(env_id)
# Its continuous policies act between -1 and 1, so its manual asks for this scaler.
scaled = {"action_scaler": d3rlpy.preprocessing.MinMaxActionScaler()} if env.action_space.shape else {}
algorithm = getattr(d3rlpy.algos, f"{name}Config")(**scaled).create()
start = time.process_time()
algorithm.fit(
    d3rlpy.dataset.MDPDataset(observations, actions, rewards, terminals, timeouts),
    n_steps=STEPS,
    n_steps_per_epoch=STEPS,
    show_progress=False,
    logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
)
seconds, returns = time.process_time() - start, np.zeros(EPISODES)
for episode in range(EPISODES):
    observation, ends = env.reset(seed=episode)[0], ()
    while not any(ends):
        observation, reward, *ends, _ = env.step(algorithm.predict(observation[None])[0])
        returns[episode] += reward
print(json.dumps({"returns": returns.tolist(), "cpu_seconds": seconds}))
