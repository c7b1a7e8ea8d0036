"""Getting runs done, on local processes or a Ray cluster. Nothing here knows a stage."""
