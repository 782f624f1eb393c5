import pytest

from custom_nets.jobs.compare_reference import parse_reference_number


@pytest.mark.parametrize(
    ("text", "expected"),
    [("48,5 %", 48.5), ("4.85E+01", 48.5), ("\N{MINUS SIGN}15", -15), ("\N{FULLWIDTH DIGIT SEVEN}.5", 7.5)],
)
def test_number_is_parsed_as_spreadsheets_write_it(text, expected):
    assert parse_reference_number(text, "left") == expected
