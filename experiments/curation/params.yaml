# Human demonstrations of PushT by Chi et al. (2023), under the MIT licence. ../pusht/params.yaml says where they are.
source: ../pusht/pusht/pusht_cchi_v7_replay.zarr
spoil:
  seed: 1  # the ranking was developed on other draws
  jitter: 20  # pixels, of 512
  lag: 5  # steps, at 10 a second
  wandering: 50  # pixels
  wandering_steps: 6  # the width of the Gaussian that smooths it
clone: {preset: human, steps: 4000, chunk: 16}  # the same short budget for every row
xi: 0.5
seeds: 1
episodes: 50
operators:  # on Acrobot, which the ranking was not developed on
  files: 3
  episodes: 15  # of each
  scored: 50
