"""Grids of runs over one stage."""
