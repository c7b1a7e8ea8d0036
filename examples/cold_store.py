"""A cold store under a thermostat that ignores the price of power. Run it to write cold_store.csv."""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

HOURS, LOGGER_DOWN = 3000, range(1400, 1430)


def rows():
    rng, weather, air = np.random.default_rng(0), 0.0, 3.0
    yield "timestamp", "hour", "price", "outside", "air", "power"
    for step in range(HOURS):
        hour = step % 24
        price = 3 if 8 <= hour < 20 else 1
        weather = 0.97 * weather + rng.normal(0, 0.5)
        outside = 15 + weather + 3 * np.sin((hour - 9) * np.pi / 12)
        # Without this scatter, no log could show what another setting would have done.
        power = np.clip(0.4 + 0.15 * (air - 3.4) + rng.normal(0, 0.2), 0, 1)
        if step not in LOGGER_DOWN:
            stamp = datetime(2026, 3, 1) + timedelta(hours=step)
            yield stamp.isoformat(timespec="minutes"), hour, price, *np.round([outside, air, power], 2)
        air += 0.06 * (outside - air) - 1.8 * power + rng.normal(0, 0.1)


if __name__ == "__main__":
    with Path("cold_store.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows())
