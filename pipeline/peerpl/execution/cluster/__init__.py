"""Running jobs on a Ray cluster whose machines share no disk. Imported only when an address is given."""
