import pytest

from peerpl.reports.wording import number, with_interval


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.004, "0.00400"),
        (-3.2e-8, "-3.20e-08"),
        (1.174, "1.17"),
        (-26.44, "-26.4"),
        (2996, "2996.0"),
        (0, "0.0"),
    ],
)
def test_a_figure_keeps_its_significant_digits(value, text):
    assert number(value) == text


def test_a_small_gain_shows_beside_a_wide_interval_but_a_rounding_error_does_not():
    assert with_interval(0.004, (-12.0, 12.0), "+") == "+0.0040 (-12.0 to +12.0)"
    assert with_interval(1e-16, (-12.0, 12.0), "+") == "+0.0 (-12.0 to +12.0)"
