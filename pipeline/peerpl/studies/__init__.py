"""Grids of runs on local processes."""
