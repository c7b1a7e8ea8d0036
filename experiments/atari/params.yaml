# The paper's protocol for cloning on Atari (D.2, D.4, D.5). It needs a GPU. What is left out is the default,
# which for images is the paper's setting.
games:
  Pong:
    steps: 1400000
    xis: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2]  # Figure A4
  Boxing:
    steps: 2000000
    xis: [0, 0.2, 0.5, 1.0]
  Enduro:
    steps: 2000000
    xis: [0, 0.2, 0.5, 1.0]
  Freeway:
    steps: 2000000
    xis: [0, 0.2, 0.5, 1.0]

ppo:  # the weak expert stops early on this schedule, and the converged one runs to its end
  schedule_steps: 10000000
  seed: 0

record:
  episodes: 100

clone:
  steps: 20000

sqil:  # on Pong only (D.4)
  method: sqil
  steps: 250000
  batch_size: 32

seeds: [0, 1, 2]

evaluate:
  episodes: 30
