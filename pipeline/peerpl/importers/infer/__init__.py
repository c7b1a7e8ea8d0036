"""Proposals for the entries of a schema that nobody has declared."""
