"""Names in a user's tables match files in either Unicode normal form, and with either path separator."""

import unicodedata

import numpy as np
import pytest

from custom_nets.cases.datasets import find_labelled_cases
from custom_nets.cases.discovery import find_cases
from custom_nets.cases.splits import get_subset
from custom_nets.errors import InputError
from custom_nets.io.raster_images import write_palette_mask
from custom_nets.modality_registry import CaseOverrides

NAME = "contr\N{LATIN SMALL LETTER O WITH CIRCUMFLEX}le"
DECOMPOSED_NAME = unicodedata.normalize("NFD", NAME)


@pytest.fixture
def dataset(tmp_path):
    """Two images of one name, in different directories."""
    for directory in ("a", "b"):
        for suffix in (".png", "_mask.png"):
            write_palette_mask(tmp_path / "images" / directory / f"{DECOMPOSED_NAME}{suffix}", np.zeros((4, 4)))
    return tmp_path


@pytest.mark.parametrize("separator", ["/", "\\"])
@pytest.mark.parametrize(("file_name", "column"), [("cases.csv", "case"), ("index.csv", "file")])
def test_rows_match_by_relative_path(dataset, separator, file_name, column):
    rows = [f"images/a/{NAME}.png,P1", f"./images/b/{NAME}.png,P2"]
    (dataset / file_name).write_text("\n".join([f"{column},patient", *rows]).replace("/", separator), encoding="utf-8")
    cases = find_labelled_cases([dataset], CaseOverrides(modality="ct"))
    assert {case.files[0].parent.name: case.patient for case in cases} == {"a": "P1", "b": "P2"}


def test_row_with_another_directory_matches_no_case(dataset):
    (dataset / "cases.csv").write_text(f"case,patient\nb/{NAME}.png,P2\n", encoding="utf-8")
    with pytest.raises(InputError, match="not among the inputs"):
        find_cases([dataset / "images/a"], CaseOverrides(), dataset / "cases.csv")


def test_conflicting_index_rows_are_refused(dataset):
    (dataset / "index.csv").write_text(f"file,patient\n{NAME}.png,P1\n{NAME}.png,P2\n", encoding="utf-8")
    with pytest.raises(InputError, match="several different rows"):
        find_labelled_cases([dataset], CaseOverrides(modality="ct"))


def test_split_matches_a_patient_in_either_normal_form():
    assert get_subset(DECOMPOSED_NAME, {NAME: "test"}) == "test"


def test_invalid_index_value_names_its_file_and_row(dataset):
    (dataset / "index.csv").write_text(f"file,pixel_mm\n{NAME}.png,wide\n", encoding="utf-8")
    with pytest.raises(InputError, match=f"index.csv, file {NAME}.png: pixel_mm is 'wide'"):
        find_labelled_cases([dataset], CaseOverrides(modality="ct"))
