env_kwargs: {states: 10, actions: 3, seed: 0}  # RandomMDP-v0
gamma: 0.7
phases: 15
tolerance: 0.15  # epsilon: the largest error allowed in any state's value
confidence: 0.9  # 1 - delta: the share of seeds that must be within it
seeds: 100
noise: [0, 0.1, 0.2, 0.25, 0.3, 0.35, 0.4]  # e- = e+
