"""Pure mathematics: the peer loss, xi schedules and noise models."""
