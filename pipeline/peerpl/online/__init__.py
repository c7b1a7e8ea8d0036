"""The stages that learn in a simulator: PPO experts, SQIL, co-training and PeerRL."""
