"""Reading stable-baselines3's models, and our networks as its policies."""
