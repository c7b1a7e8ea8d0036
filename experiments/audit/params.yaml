experts:  # PPO on CartPole, by the training return at which it stops
  weak: 80
  good: 400
episodes: 100
rates: [0, 0.1, 0.2, 0.3, 0.4]
