samples: 2
xi: 0.1
trials: 1000000
seed: 0
