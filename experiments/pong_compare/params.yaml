# A second Pong expert, made as that of ../pong is but for the seed.
expert:
  env: Pong
  steps: 1400000
  seed: 1

record:
  episodes: 100
  seed: 0

ablation:
  scale: 2  # of a sharpened policy's logits
  episodes: {sampled: 40, greedy: 20}
