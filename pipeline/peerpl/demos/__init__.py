"""Demonstrations: episodes, their HDF5 store and training batches."""
