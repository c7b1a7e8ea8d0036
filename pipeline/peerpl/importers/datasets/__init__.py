"""Other libraries' datasets, whose formats say what their arrays mean."""
