# Human demonstrations of PushT by Chi et al. (2023), "Diffusion Policy", under the MIT licence. The folder is in
# https://diffusion-policy.cs.columbia.edu/data/training/pusht.zip. Unpack it here, or give its path.
source: pusht/pusht_cchi_v7_replay.zarr
# The preset was tuned on the training seed 100, and on starts for selection. Neither is used here.
state:
  seeds: [0, 1, 2]
  train: {preset: human}
  evaluate: {episodes: 50, score: max}
camera:
  seeds: [0]
  train: {preset: human, steps: 10000, batch_size: 64}
  evaluate: {episodes: 50, score: max}
