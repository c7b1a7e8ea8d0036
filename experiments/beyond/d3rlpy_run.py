"""Train one of d3rlpy's algorithms for so many CPU seconds: python d3rlpy_run.py FILE ENV ALGORITHM SECONDS.

It has its defaults, standardised observations, and for ReBRAC that paper's networks. As `compare` may use the
simulator to select, so may this: it keeps the best of 30 checkpoints, and that play costs it no time.
"""

import json
import sys
import tempfile
import time
from statistics import fmean

import d3rlpy
import gymnasium
import torch

from d3rlpy_files import dataset, returns_of

CHECKPOINTS, SELECTION, REPORTED = 30, range(1000, 1003), range(30)
path, env_id, name, seconds = *sys.argv[1:4], float(sys.argv[4])
torch.set_num_threads(1)
d3rlpy.seed(0)
env, settings = gymnasium.make(env_id), {}
if name == "ReBRAC":
    layers = d3rlpy.models.VectorEncoderFactory
    settings["actor_encoder_factory"] = layers([256] * 3)
    settings["critic_encoder_factory"] = layers([256] * 3, use_layer_norm=True)
    settings["batch_size"] = 256  # its default of 1,024 would leave it a quarter of the steps
scaler = d3rlpy.preprocessing.StandardObservationScaler()
algorithm = getattr(d3rlpy.algos, f"{name}Config")(observation_scaler=scaler, **settings).create()
epochs = algorithm.fitter(
    dataset(path),
    n_steps=10**8,
    n_steps_per_epoch=100,
    show_progress=False,
    logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
)
with tempfile.TemporaryDirectory() as folder:
    scores = []
    for number in range(CHECKPOINTS):
        end = time.process_time() + seconds / CHECKPOINTS
        while time.process_time() < end:
            next(epochs)
        scores.append(fmean(returns_of(algorithm, env, SELECTION)))
        algorithm.save_model(f"{folder}/{number}.pt")
    algorithm.load_model(f"{folder}/{scores.index(max(scores))}.pt")
print(json.dumps({"policy": fmean(returns_of(algorithm, env, REPORTED)), "steps": algorithm.grad_step}))
