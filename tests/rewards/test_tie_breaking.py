import json

import numpy as np

TABLE_A1 = [
    (3.4, -5.3, 1.9),
    (2.0, -4.8, 2.8),
    (6.2, -12.6, 6.4),
    (11.7, -23.1, 11.4),
    (10.2, -20.8, 10.6),
    (10.5, -21.2, 10.7),
    (0, 0, 0),
    (0, 0, 0),
]


def rows(cli, flags=""):
    table = json.loads(cli(f"tie-breaking --json {flags}").out)
    return [(row["correct"], row["tie"], row["incorrect"]) for row in table]


def test_every_row_is_within_one_and_a_half_points_of_table_a1(cli):
    np.testing.assert_allclose(rows(cli), TABLE_A1, atol=1.5)


def test_without_the_peer_term_nothing_changes(cli):
    assert rows(cli, "--xi 0 --trials 500") == [(0, 0, 0)] * 8
