"""The functions that make_tables.py calls. Each one marked `@shown` gives the text of one table."""

from result_tables import paper, product, speed
from result_tables.common import REPO, TABLES

__all__ = ["REPO", "TABLES", "paper", "product", "speed"]
