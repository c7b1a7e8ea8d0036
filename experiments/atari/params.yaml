# The paper's protocol for cloning on Atari (D.2, D.4, D.5). What is left out is the default, which for images is
# the paper's setting.
experts_steps: {Pong: 1400000, Boxing: 2000000, Enduro: 2000000, Freeway: 2000000}
games: [Pong, Boxing, Enduro, Freeway]
xis: [0, 0.2, 0.5, 1.0]
pong_only: [0.1, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9, 1.1, 1.2, sqil]  # Figure A4, and D.4
seeds: [0, 1, 2]

ppo:  # the weak expert stops early on this schedule, and the converged one runs to its end
  schedule_steps: 10000000
  seed: 0

record:
  episodes: 100

clone:
  steps: 20000

sqil:
  method: sqil
  steps: 250000
  batch_size: 32

selection: {checkpoints: 10, last: 5, episodes: 10}
reported: {sampled: 34, greedy: 34}  # episodes for each seed
