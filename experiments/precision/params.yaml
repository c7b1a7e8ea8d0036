# The runs stop short of a perfect score, where a loss of precision could not show.
seeds: 5
episodes: 200
ppo: {env: Catch-v0, steps: 5120, rollout_steps: 32, batch_size: 64, epochs: 2, lr: 0.001, gamma: 0.9}
clone: {steps: 60, batch_size: 32, lr: 0.001, xi: 0.5}
