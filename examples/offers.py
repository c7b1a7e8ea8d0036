"""Offers to customers, and the rule that picks them. `python offers.py` writes week1.csv and week2.csv."""

import csv
from pathlib import Path

import numpy as np

REGIONS, MARGINS = ("east", "north", "south", "west"), {"bundle": 30, "cashback": 18, "nothing": 24}
CUSTOMERS, EXPLORING = 3000, 0.45


def rule(row):
    """The rule in service: a bundle in the north, and cashback anywhere else."""
    return "bundle" if row["region"] == "north" else "cashback"


def chance_of_buying(region, age, offer):
    """The truth, which the rule does not know: the young like bundles, and only the south wants cashback."""
    likes = {"bundle": age < 40, "cashback": region == "south", "nothing": False}[offer]
    return 0.6 if likes else 0.1 if offer == "bundle" else 0.2


def rows(week):
    rng = np.random.default_rng(week)
    yield "customer_id", "region", "age", "offer", "propensity", "bought", "margin"
    for number in range(CUSTOMERS):
        region, age = rng.choice(REGIONS), rng.integers(18, 81)
        usual = rule({"region": region})
        offer = rng.choice(list(MARGINS)) if rng.random() < EXPLORING else usual
        propensity = round(EXPLORING / len(MARGINS) + (1 - EXPLORING) * (offer == usual), 2)
        bought = int(rng.random() < chance_of_buying(region, age, offer))
        told_age = age if rng.random() < 0.95 else ""
        yield f"C{week}{number:04}", region, told_age, offer, propensity, bought, MARGINS[offer]


if __name__ == "__main__":
    for week in (1, 2):
        with Path(f"week{week}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows(week))
