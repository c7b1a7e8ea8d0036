"""The settings of each stage. Nothing here imports torch, so help and validation are quick."""
