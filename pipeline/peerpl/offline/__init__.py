"""Cloning a file: the trainer, its losses and its weighers."""
