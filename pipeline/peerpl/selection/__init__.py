"""Choosing a policy: `compare`, and `train-bc` with its choice of xi."""
