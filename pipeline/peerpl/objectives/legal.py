"""Keeping choices to legal actions. A mask is true at each, and None stands for one that allows all."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]

# The logit or the value of an illegal action. It is finite, as 0 log 0 would otherwise be NaN.
ILLEGAL = -1e30


def restricted(values: Values, masks: Values | None) -> Values:
    return values if masks is None else np.where(masks, values, ILLEGAL)


def legal_noise(rows: Values, clean: Values, masks: Values) -> Values:
    """A confusion matrix's `rows` for the `clean` labels, with the same chance of a wrong label, but legal.

    Where the noise can reach no legal label, the clean one stays.
    """
    is_clean = np.arange(rows.shape[1]) == clean[:, None]
    wrong, rates = rows * (masks & ~is_clean), (rows * ~is_clean).sum(axis=1, keepdims=True)
    totals = wrong.sum(axis=1, keepdims=True)
    moved = wrong * rates / np.where(totals, totals, 1)
    return np.where(is_clean, np.where(totals, rows, 1), moved)
