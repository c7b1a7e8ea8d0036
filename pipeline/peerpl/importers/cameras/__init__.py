"""Frames, from arrays, image files and videos."""
