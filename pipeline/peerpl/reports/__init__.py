"""Summaries of files and results, for people and for DVC."""
