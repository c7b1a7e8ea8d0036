"""Train one of d3rlpy's algorithms with its defaults, and play it: python d3rlpy_run.py FILE ENV ALGORITHM.

This runs in d3rlpy's own environment, and prints its result as JSON.
"""

import json
import sys
import time

import d3rlpy
import gymnasium
import torch

from d3rlpy_files import dataset, returns_of

STEPS, EPISODES = 10_000, 100
path, env_id, name = sys.argv[1:]
torch.set_num_threads(1)
d3rlpy.seed(0)
env = gymnasium.make(env_id)
# Its continuous policies act between -1 and 1, so its manual asks for this scaler.
scaled = {"action_scaler": d3rlpy.preprocessing.MinMaxActionScaler()} if env.action_space.shape else {}
algorithm = getattr(d3rlpy.algos, f"{name}Config")(**scaled).create()
start = time.process_time()
algorithm.fit(
    dataset(path),
    n_steps=STEPS,
    n_steps_per_epoch=STEPS,
    show_progress=False,
    logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
)
seconds = time.process_time() - start
print(json.dumps({"returns": returns_of(algorithm, env, range(EPISODES)), "cpu_seconds": seconds}))
