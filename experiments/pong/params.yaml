# The paper's Pong experiment, cut down to what two cores do in an afternoon. ../atari has the whole protocol.
expert:
  env: Pong
  steps: 3000000
  target_return: 12
  schedule_steps: 0
  num_envs: 16
  epochs: 3
  lr: 4.0e-4
  clip_range: 0.2
  value_weight: 0.25
  seed: 0

record:
  episodes: 100
  seed: 0

clone:
  stage: train-bc
  threads: 1
  memory_budget: 2400  # enough to read the file once
  settings: {steps: 8000, lr: 2.5e-4}
  grid:
    seed: [0, 1, 2]
    xi: [0, 0.5]
  evaluate:  # for every clone, and for the expert
    episodes: 16
    seed: 0
